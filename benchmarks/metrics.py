"""What reading a run's metrics costs in time and memory: `python -m benchmarks.metrics`."""

import itertools
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import psutil

from benchmarks.results import Row, Target, hardware
from gpuq.metrics.reading.collector import Collector
from gpuq.metrics.reading.discovery import Sources
from tests.support.event_files import scalar_record

GB, MILLION = 10**9, 10**6


def _chatter(line: int) -> bytes:
    if line % 1000 == 0:
        return b"step %d loss=0.31\n" % line
    return b"2026-01-01 12:00:00,123 INFO loader: fetched shard %d of the training set from the cache\n" % line


# By title: the file, its header, its nth line, and how many lines it has; None for 1 GB of them.
CASES: dict[str, tuple[str, bytes, Callable[[int], bytes], int | None]] = {
    "1 GB of output with no numbers": ("log", b"", lambda line: b"x" * 999 + b"\n", None),
    "1 GB of output with no newline": ("log", b"", lambda line: b"x1" * 500, None),
    "1 GB of log messages, a metric in every 1,000th": ("log", b"", _chatter, None),
    "A million printed points": ("log", b"", lambda line: b"step %d loss=%f\n" % (line, 1 / line), MILLION),
    "A million points in GPUQ_METRICS": ("jsonl", b"", lambda line: b'{"step": %d, "loss": 0.3}\n' % line, MILLION),
    "A million points in CSV": ("out/m.csv", b"step,loss\n", lambda line: b"%d,0.31\n" % line, MILLION),
    "A million points in an event file": ("out/tfevents", b"", lambda line: scalar_record("loss", line, 0.3), MILLION),
    "10,000 names, 100 times each": ("log", b"", lambda line: b"loss_%d=%f\n" % (line % 10_000, 1 / line), MILLION),
}


def _collector(directory: Path) -> Collector:
    sources = Sources((directory / "log",), directory / "jsonl", directory / "out")
    return Collector(directory / "state", sources, "loss")


def _peak_mb() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def _read_all(directory: Path) -> dict[str, float]:
    before = psutil.Process().memory_info().rss / 1e6
    collector, calls, is_done = _collector(directory), [], False
    while not is_done:
        began = time.process_time()
        is_done = collector.finish()
        calls.append(time.process_time() - began)
    state = directory / "state"
    return {
        "growth, MB": _peak_mb() - before,
        "CPU s": sum(calls),
        "longest call, CPU ms": max(calls) * 1000,
        "state, kB": state.stat().st_size / 1000 if state.exists() else 0,
    }


def _large(title: str) -> Row:
    name, header, line, count = CASES[title]
    with tempfile.TemporaryDirectory(prefix="gpuq-bench-") as directory:
        Path(directory, "out").mkdir()
        with Path(directory, name).open("wb") as file:
            size = file.write(header)
            for number in itertools.islice(itertools.count(1), count):
                size += file.write(line(number))
                if size >= GB:
                    break
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            return Row(title, fresh.submit(_read_all, Path(directory)).result(), [Target(20)])


def _short(title: str, output: str) -> Row:
    times = []
    for _ in range(500):
        with tempfile.TemporaryDirectory(prefix="gpuq-bench-") as directory:
            Path(directory, "log").write_text(output)
            began = time.perf_counter()
            _collector(Path(directory)).finish()
            times.append(time.perf_counter() - began)
    return Row(title, {"ms from a new collector to its end": statistics.median(times) * 1000}, [Target(1)])


@click.command()
@click.option("--only", default="", metavar="TEXT", help="Of the large cases, those with this in their title.")
def main(only: str) -> None:
    click.echo(hardware())
    click.echo(_short("A run with no metrics", "hello\n"))
    click.echo(_short("A run with ten points", "".join(f"epoch {epoch} loss=0.31\n" for epoch in range(10))))
    for title in CASES:
        if only in title:
            click.echo(_large(title))


if __name__ == "__main__":
    main()
