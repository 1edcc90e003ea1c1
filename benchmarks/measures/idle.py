"""What a worker costs while it has nothing to do."""

import time
from collections.abc import Iterator

from benchmarks.measures.sampling import MB, Size, cpu_percent, harnesses_of
from benchmarks.results import Row, Target
from benchmarks.systems import SLOTS, Gpuq, StockRq


def idle(size: Size) -> Iterator[Row]:
    """Four workers that have each done some work. Those of gpuq differ if one of them has a role besides."""
    with harnesses_of([Gpuq, StockRq]) as harnesses:
        for harness in harnesses.values():
            harness.drain_rate(size.drained // 10)
            harness.unblock()
        time.sleep(2)
        trees = {
            name: [[worker, *worker.children(recursive=True)] for worker in harness.system.workers()]
            for name, harness in harnesses.items()
        }
        processes = {name: [process for tree in workers for process in tree] for name, workers in trees.items()}
        shares = {name: share / SLOTS for name, share in cpu_percent(processes, size.idle_s).items()}
        resident = {
            name: [sum(process.memory_info().rss for process in tree) / MB for tree in workers]
            for name, workers in trees.items()
        }
        divided = {
            name: sum(process.memory_full_info().pss for process in group) / SLOTS / MB
            for name, group in processes.items()
        }
    yield Row("Idle worker with its children, mean % of a core", shares, [Target(1)])
    yield Row("The same, mean resident MB", {name: sum(each) / SLOTS for name, each in resident.items()}, [Target(60)])
    yield Row("The largest of the four, resident MB", {name: max(each) for name, each in resident.items()})
    yield Row("The mean, with shared pages divided (PSS)", divided)
