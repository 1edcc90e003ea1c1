"""An attempt's time on its GPUs. `store/lua/lib/intervals.lua` is the same for the store's scripts."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Freeze:
    """A time for which an attempt gave up its GPUs. It has no end while the attempt is frozen."""

    frozen_at: float
    thawed_at: float | None = None


def intervals_on_gpus(started_at: float, freezes: Iterable[Freeze], until: float) -> list[tuple[float, float]]:
    """The start and the end of each interval in which an attempt held its GPUs, up to `until`."""
    intervals, start = [], started_at
    for freeze in freezes:
        intervals.append((start, max(start, freeze.frozen_at)))
        if freeze.thawed_at is None:
            return intervals
        start = freeze.thawed_at
    return [*intervals, (start, max(start, until))]


def active_s(started_at: float, freezes: Iterable[Freeze], until: float) -> float:
    """The seconds that count towards an attempt's time limit, usage and estimates."""
    return sum(end - start for start, end in intervals_on_gpus(started_at, freezes, until))
