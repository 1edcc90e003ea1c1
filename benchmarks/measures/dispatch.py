"""How soon runs start."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.harness import Harness, harness_of
from benchmarks.measures.sampling import SETTLE_S, Size, call_ms, hand_over_ms, harnesses_of, medians
from benchmarks.results import Row, Target
from benchmarks.systems import Gpuq


def hand_over(size: Size) -> Iterator[Row]:
    with harnesses_of() as harnesses:
        figures = hand_over_ms(harnesses, size)
    goals = [Target(0.4, "RQ", is_long_term=True), Target(2, "tsp", is_long_term=True)]
    yield Row(
        "Hand-over between runs on one GPU, median ms", figures, [Target(0.75, "RQ"), Target(0.15, "pueue"), *goals]
    )


def drain(size: Size) -> Iterator[Row]:
    def sample(harness: Harness[Any], _: int) -> list[float]:
        return [harness.drain_rate(int(size.drained * harness.system.drain_share))]

    with harnesses_of() as harnesses:
        rates = medians(harnesses, size.rounds, sample)
    yield Row("Drain of `true` on four workers, runs/s", rates, [Target(1, "RQ", is_floor=True)])


def start(size: Size) -> Iterator[Row]:
    def sample(harness: Harness[Any], _: int) -> list[float]:
        time.sleep(SETTLE_S)
        return [1e3 * harness.start_delay()]

    with harnesses_of() as harnesses:
        for harness in harnesses.values():
            harness.unblock()
        delays = medians(harnesses, size.samples, sample)
    yield Row("POST (or enqueue) to the first instruction, when idle, median ms", delays, [Target(2, "RQ")])


def distinct_time(size: Size) -> Iterator[Row]:
    return _distinct_values(size, "time", lambda number: 3600 + number)


def distinct_vram(size: Size) -> Iterator[Row]:
    """Each is over half of a card and under the whole, so that one runs at a time whatever their number."""
    return _distinct_values(size, "vram", lambda number: 13_000 + number)


def _distinct_values(size: Size, option: str, value_of: Callable[[int], int]) -> Iterator[Row]:
    """Two queues have as many waiting runs, with many values of an option and with one."""
    with contextlib.ExitStack() as stack:
        harnesses = {}
        for name, values in (("gpuq", size.distinct_values), ("gpuq-with-one", 1)):
            harnesses[name] = harness = stack.enter_context(harness_of(Gpuq))
            for number in range(size.distinct_values):
                body = {"command": ["true"], "priority": -1, "hold": True, option: value_of(number % values)}
                harness.system.post("/v1/runs", body)
            # They were held so that staging them is not slowed by what is to be measured.
            harness.system.post("/v1/actions/release", {"states": ["held"]})
            harness.system.await_count("staged", size.distinct_values)
            harness.system.await_rewrite()
        many, targets = f"{size.distinct_values:,} distinct `--{option}` values", [Target(1.5, "gpuq-with-one")]
        yield Row(f"Hand-over with {many}, median ms", hand_over_ms(harnesses, size), targets)
        posts = call_ms(harnesses, size, lambda system: system.add(["true"]))
        yield Row(f"Submit over HTTP with {many}, median ms", posts, targets)
