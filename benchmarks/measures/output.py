"""What runs' output costs."""

import contextlib
import time
from collections.abc import Iterator

import psutil

from benchmarks.harness import Gate, Harness, harness_of
from benchmarks.measures.sampling import MB, SETTLE_S, Size, cpu_percent
from benchmarks.results import Row, Target
from benchmarks.systems import Gpuq

# Python's allocator takes memory from the system 1 MiB at a time.
NO_GROWTH_MB = 2


def followers(size: Size) -> Iterator[Row]:
    """Each follows the log of a running run that writes nothing."""
    with harness_of(Gpuq) as harness, contextlib.ExitStack() as stack:
        system = harness.system
        runs = [run["id"] for run in system.post("/v1/search", {"states": ["running"]})["runs"]]
        for number in range(size.followers):
            connection, headers = system.connect()
            stack.callback(connection.close)
            connection.request("GET", f"/v1/runs/{runs[number % len(runs)]}/logs?follow=true", headers=headers)
            if (response := stack.enter_context(connection.getresponse())).status != 200:
                raise RuntimeError(f"a follower was refused: {response.read()!r}")
        time.sleep(SETTLE_S)
        server = psutil.Process(system.redis.info()["process_id"])
        shares = cpu_percent({Gpuq.name: [system.service, server]}, size.idle_s)
    yield Row(f"The service and Redis with {size.followers} idle log followers, % of a core", shares)


def output(size: Size) -> Iterator[Row]:
    with harness_of(Gpuq) as harness:
        harness.unblock()
        _growth_mb(harness, size.output_bytes // 1000)  # loads the code that any run with output needs
        growth = _growth_mb(harness, size.output_bytes)
    title = f"Largest growth of a gpuq process while a run writes {size.output_bytes / 1e9:g} GB, resident MB"
    yield Row(title, dict(sorted(growth.items(), key=lambda item: -item[1])), [Target(NO_GROWTH_MB)])


def _growth_mb(harness: Harness[Gpuq], output_bytes: int) -> dict[str, float]:
    queue, gate = harness.system.queue, Gate(harness.new_path())
    # The pause lets the worker look at the full log at least once.
    run = queue.post(gate.command(f"yes 'a line of a log' | head -c {output_bytes}; sleep 1.5"), on=[0])
    gate.arrivals(1)
    roles = {"redis": "Redis", "shim": "shim", " worker ": "worker", " serve": "service"}
    watched = {}
    for process in queue.processes():
        with contextlib.suppress(psutil.NoSuchProcess, StopIteration):
            line = " ".join(process.cmdline())
            watched[process] = next(role for word, role in roles.items() if word in line), process.memory_info().rss
    growth = dict.fromkeys(roles.values(), 0.0)

    def look() -> None:
        for process, (role, before) in watched.items():
            with contextlib.suppress(psutil.NoSuchProcess):
                growth[role] = max(growth[role], (process.memory_info().rss - before) / MB)

    gate.open()
    while not (ended := queue.run(run))["ended_at"]:
        look()
        time.sleep(0.1)
    if ended["state"] != "completed":
        raise RuntimeError(f"the run that was to write the output {ended['reason']}")
    queue.cli("logs", run, "-n", 5)
    look()
    return growth
