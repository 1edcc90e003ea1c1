"""Changing a large sweep in place, while other runs are served."""

import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import hand_over_times, harness_of, sleep_commands
from benchmarks.measures.sampling import SETTLE_S, Size
from benchmarks.results import Row, Target
from benchmarks.systems import Gpuq


def in_place(size: Size) -> Iterator[Row]:
    count = size.backlog // 10
    with harness_of(Gpuq) as harness:
        system, ledger = harness.system, harness.new_path()
        work = system.queue.work
        (work / "train.py").write_text("print('old')")
        sweep = system.add_backlog(count, cwd=str(work), snapshot=True, env=system.queue.env, gpus=2, hold=True)
        (work / "train.py").write_text("print('new')")
        change = {"sweep": sweep, "params": {"seed": -1}, "env": {"A": "b"}, "gpus": 1, "current_code": True}
        bytes_before, blobs_before = _stored(system, count, sweep)
        with harness.running(sleep_commands(ledger, size.hand_overs * (size.rounds + 1), 0)):
            time.sleep(SETTLE_S)
            began = time.time()
            system.post("/v1/actions/set", change)
            ended = time.time()
        bytes_after, blobs_after = _stored(system, count, sweep)
        hand_overs = hand_over_times(ledger)
    yield Row(f"`set -p --env --gpus --current-code` of {count:,} runs, s", {Gpuq.name: ended - began})
    yield Row("The blobs that it adds", {Gpuq.name: blobs_after - blobs_before}, [Target(4)])
    yield Row("Redis memory that it adds for each run, bytes", {Gpuq.name: bytes_after - bytes_before})
    if waits := [1e3 * (start - end) for end, start in hand_overs if start > began and end < ended]:
        figures = {"longest": max(waits), "median": statistics.median(waits)}
        yield Row(f"The {len(waits)} hand-overs during that change, ms", figures, [Target(1000)])


def _stored(system: Gpuq, count: int, sweep: int) -> tuple[int, int]:
    """The bytes of one of the sweep's runs, and the number of blobs."""
    system.await_count("held", count, sweep=sweep)
    return system.redis.memory_usage("gpuq:run:1"), system.redis.hlen("gpuq:blob_users")
