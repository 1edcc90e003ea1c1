"""Listings that read very many runs: their time, and the service's memory meanwhile."""

import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import harness_of
from benchmarks.measures.sampling import MB, Size
from benchmarks.results import Row
from benchmarks.systems import Gpuq

PAGE_OF_DASHBOARD = 50


def report(size: Size) -> Iterator[Row]:
    title = f"`gpuq report` of {size.backlog:,} ended runs"
    return _measure(title, size, size.backlog, _command("report"), are_ended=True)


def ls_all(size: Size) -> Iterator[Row]:
    title = f"`gpuq ls --all` of {size.backlog:,} runs"
    return _measure(title, size, size.backlog, _command("ls", "--all"))


def squeue(size: Size) -> Iterator[Row]:
    title = f"`gpuq squeue` of {size.squeue_runs:,} runs"
    return _measure(title, size, size.squeue_runs, _command("squeue"))


def text_filter(size: Size) -> Iterator[Row]:
    return _measure(f"Finding by text among {size.backlog:,} runs", size, size.backlog, _find_oldest)


def _command(*arguments: str) -> Callable[[Gpuq], object]:
    return lambda system: system.call(system.command(*arguments))


def _find_oldest(system: Gpuq) -> None:
    """The requests for a text that only the oldest run of the backlog has."""
    body, found = {"text": "seed=0", "limit": PAGE_OF_DASHBOARD, "cursor": None}, []
    while True:
        page = system.post("/v1/find", body)
        found += [run["params"] for run in page["runs"]]
        if page["next"] is None:
            break
        body["cursor"] = page["next"]
    if found != [{"seed": "0"}]:
        raise RuntimeError(f"the filter of {system.name} found {found}")


def _measure(
    title: str, size: Size, runs: int, listing: Callable[[Gpuq], object], *, are_ended: bool = False
) -> Iterator[Row]:
    """Each listing has a service of its own, which has done nothing else: a process keeps memory that it has freed."""
    with harness_of(Gpuq) as harness:
        system = harness.system
        sweep = system.add_backlog(runs)
        if are_ended:
            system.post("/v1/actions/cancel", {"sweep": sweep})
        system.await_count("cancelled" if are_ended else "staged", runs, sweep=sweep)
        system.await_rewrite()
        system.restart_service()
        before = _peak_mb(system)
        seconds = statistics.median(_seconds(listing, system) for _ in range(size.rounds))
        peak = _peak_mb(system)
    yield Row(f"{title}, median s", {Gpuq.name: seconds})
    yield Row("The service's peak meanwhile, resident MB", {Gpuq.name: peak})
    yield Row("Of which the listing added, MB", {Gpuq.name: peak - before})


def _seconds(listing: Callable[[Gpuq], object], system: Gpuq) -> float:
    began = time.perf_counter()
    listing(system)
    return time.perf_counter() - began


def _peak_mb(system: Gpuq) -> float:
    """The kernel's own high-water mark, which no short peak escapes."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{system.service.pid}/status").read_text())
    return int(kibibytes) * 1024 / MB
