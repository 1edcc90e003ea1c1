"""Making a run's trace from its curve, so that it can be compared with runs that report at other times."""

import bisect
import itertools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from gpuq.model import Ranking
from gpuq.model.rungs import Trace

T = TypeVar("T")

KEPT_REPORTS = 64  # of a stored trace, besides those at rungs and folds


class Report(Protocol):
    """A point of the ranking metric's curve."""

    @property
    def number(self) -> int: ...
    @property
    def fold(self) -> int: ...
    @property
    def epoch(self) -> float | None: ...
    @property
    def step(self) -> float | None: ...
    @property
    def value(self) -> float: ...


def trace_of(reports: Sequence[Report], ranking: Ranking) -> Trace:
    """The run's objective at each report. Once a fold is finished, that is the mean of the finished folds."""
    folds: list[int] = []
    losses: list[float | None] = []
    finished: list[float] = []
    for _, of_fold in itertools.groupby(reports, lambda report: report.fold):
        so_far = math.inf
        mean_of_finished = statistics.mean(finished) if finished else None
        for report in of_fold:
            value = -report.value if ranking.maximize else report.value
            if math.isfinite(value):
                so_far = value if ranking.by_last else min(so_far, value)
            loss = so_far if mean_of_finished is None else mean_of_finished
            folds.append(len(finished))
            losses.append(loss if math.isfinite(value) and math.isfinite(loss) else None)
        finished.append(so_far)
    numbers, first_fold = [report.number for report in reports], reports[: folds.count(0)]
    epochs = _positions(numbers, [report.epoch for report in first_fold])
    steps = _positions(numbers, [report.step for report in first_fold])
    return Trace(numbers, folds, losses, epochs, steps)


def thinned(trace: Trace, rungs: Sequence[int]) -> Trace:
    """A shorter trace for the store: the reports at the rungs, each fold's first, and others at even ratios.

    Ratios keep more of the start, where a curve changes most.
    """
    if len(trace.numbers) <= KEPT_REPORTS:
        return trace
    last = trace.numbers[-1]
    wanted = [*rungs, *(round(last ** (index / (KEPT_REPORTS - 1))) for index in range(KEPT_REPORTS))]
    fold_starts = {bisect.bisect_left(trace.folds, fold) for fold in range(min(trace.folds[-1], KEPT_REPORTS) + 1)}
    indices = sorted(fold_starts | {bisect.bisect_left(trace.numbers, number) for number in wanted if number <= last})

    def kept(column: list[T]) -> list[T]:
        return [column[index] for index in indices]

    epochs, steps = trace.epochs and kept(trace.epochs), trace.steps and kept(trace.steps)
    return Trace(kept(trace.numbers), kept(trace.folds), kept(trace.losses), epochs, steps)


def _positions(numbers: list[int], printed: list[float | None]) -> list[float | None] | None:
    """How far the run had come at each report. None if most print no position, or if the positions go back."""
    known = [
        (number, position)
        for number, position in zip(numbers, printed, strict=False)
        if position is not None and math.isfinite(position)
    ]
    if 2 * len(known) < len(printed) or any(before[1] > after[1] for before, after in itertools.pairwise(known)):
        return None
    spread = dict(_spread_over_epochs(known))
    return [spread.get(number) for number in numbers]


def _spread_over_epochs(known: list[tuple[int, float]]) -> Iterable[tuple[int, float]]:
    """Spreads the reports that print one epoch evenly over it, so that the last of them stands at its end.

    The epoch that is under way is taken to have as many as the longest before it. In the first, that is not known.
    """
    epochs = [(end, [number for number, _ in group]) for end, group in itertools.groupby(known, lambda each: each[1])]
    if len(epochs) < 2:
        return
    start, number_before, longest = epochs[0][0] - min(1, epochs[1][0] - epochs[0][0]), known[0][0] - 1, 0
    for end, numbers in epochs:
        length = numbers[-1] - number_before
        if end == epochs[-1][0]:
            if len(numbers) > 1 and length > longest:
                return
            length = max(length, longest)
        for number in numbers:
            yield number, end - (end - start) * (1 - (number - number_before) / length)
        start, number_before, longest = end, numbers[-1], max(longest, length if len(numbers) > 1 else 1)
