"""A curve: what one place has reported, put together across a run's attempts, files and folds."""

import functools
import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gpuq.metrics import names
from gpuq.metrics.curves import mixtures
from gpuq.metrics.curves.trace import Point, Stretch, Trace, finite, is_cross_validation, points_before, position_gap
from gpuq.metrics.names import Split
from gpuq.metrics.reports import Place

__all__ = ["Curve", "Point", "curves_of"]

# So many restarts of a counter with no epoch are those of batches, and not of folds.
MAX_INFERRED_FOLDS = 20


class Fold(NamedTuple):
    """One training of a run. Most runs have one."""

    label: str | None
    points: list[Point]


@dataclass(frozen=True)
class Curve:
    place: Place
    folds: list[Fold]
    is_whole: bool = True  # false: a limit has left some of its folds out

    @functools.cached_property
    def points(self) -> list[Point]:
        """The points of all folds, one after the other, and numbered through."""
        points = self.folds[0].points
        for index, fold in enumerate(self.folds[1:], 1):
            count = points[-1].number
            points = points + [point._replace(number=count + point.number, fold=index) for point in fold.points]
        return points

    @property
    def count(self) -> int:
        return sum(fold.points[-1].number for fold in self.folds)

    @functools.cached_property
    def split(self) -> Split | None:
        return names.split_of(self.place.name) or names.split_of(self.place.split or self.place.heading)

    @property
    def is_held_out(self) -> bool:
        return self.split not in (None, Split.TRAIN)

    @property
    def are_folds_inferred(self) -> bool:
        """Whether only its starting over shows that the run trains several times."""
        return len({fold.label for fold in self.folds}) < len(self.folds)

    def pairs(self) -> list[tuple[float, float]]:
        """Each point's step and value. The epoch, or else the report's number, stands in for steps that don't rise."""
        points = self.points
        if is_increasing([point.step for point in points]):
            return [(point.step or 0, point.value) for point in points]
        if is_increasing([point.epoch for point in points]):
            return [(point.epoch or 0, point.value) for point in points]
        return [(point.number, point.value) for point in points]


def is_increasing(positions: list[float | None]) -> bool:
    known = [position for position in positions if position is not None]
    return len(known) == len(positions) and all(earlier < later for earlier, later in itertools.pairwise(known))


def curves_of(trace: Trace) -> list[Curve]:
    """The curves in what a place has reported: one, unless it has reported several things."""
    folds: list[Fold] = []
    for stretches in _attempts(trace.stretches):
        folds = _after_retry(folds, _folds_of_attempt(stretches))
    if not folds:
        return []
    points = folds[0].points
    is_line_for_each_fold = "CV" in trace.place.labels and position_gap(points[0], points[-1]) is None
    if is_line_for_each_fold and len(folds) == 1:
        folds = [Fold(f"cv {point.number}", [point._replace(number=1)]) for point in points]
    curve = Curve(trace.place, folds, not trace.has_too_many_stretches)
    if len(folds) == 1:
        points = mixtures.without_placeholders(points) if "loss" in trace.place.name.lower() else points
        parts = mixtures.separate(points, may_alternate=not trace.place.counts_batches)
        return [Curve(trace.place, [Fold(folds[0].label, part)]) for part in parts]
    is_of_several_files = len({stretch.provenance.file for stretch in trace.stretches}) > 1
    if curve.are_folds_inferred and ((trace.place.is_shared and is_of_several_files) or not _are_alike(folds)):
        return [Curve(trace.place, [fold]) for fold in folds]
    return [curve]


def _attempts(stretches: list[Stretch]) -> Iterator[list[Stretch]]:
    starts = [index for index, stretch in enumerate(stretches) if stretch.is_retry or not index]
    for start, end in itertools.pairwise([*starts, len(stretches)]):
        yield stretches[start:end]


def _folds_of_attempt(stretches: list[Stretch]) -> list[Fold]:
    """Splits an attempt into folds where its steps start again, unless the values carry on."""
    by_label: dict[str | None, list[list[Point]]] = {}
    for stretch in stretches:
        by_label.setdefault(stretch.fold, []).append(stretch.points)
    folds = []
    for label, laps in by_label.items():
        laps = _in_order(_without_recaps(laps))
        if len(laps) > 1 and _are_one_training(laps):
            laps = [functools.reduce(_continued, laps)]
        folds += [Fold(label, points) for points in laps]
    return folds


def _are_one_training(laps: list[list[Point]]) -> bool:
    carrying_on = sum(_carries_on(laps[0][:1] + earlier, later) for earlier, later in itertools.pairwise(laps))
    if laps[0][0].epoch is None:
        return 2 * carrying_on >= len(laps) - 1 or len(laps) > MAX_INFERRED_FOLDS
    # Each stage of one training goes further the way that it began. Folds only lie at different levels.
    first_gain = laps[0][1 % len(laps[0])].value - laps[0][0].value
    levels = [statistics.median(point.value for point in points) for points in laps]
    goes_further = len(laps) < 3 or (levels[-1] - levels[0]) * first_gain > 0
    return goes_further and 2 * carrying_on >= len(laps) - 1


def _without_recaps(laps: list[list[Point]]) -> list[list[Point]]:
    """Drops a best step that is printed once more, as after early stopping."""
    kept: list[list[Point]] = []
    for points in laps:
        *earlier, last = points if len(points) > 1 else [*(kept[-1] if kept else []), *points]
        goes_back = bool(earlier) and (position_gap(earlier[-1], last) or 0) < 0
        is_recap = goes_back and any(point[1:4] == last[1:4] for point in earlier)  # epoch, step and value
        kept += [points] if not is_recap else [points[:-1]] if len(points) > 1 else []
    return kept


def _in_order(laps: list[list[Point]]) -> list[list[Point]]:
    """Joins files that were found out of order, if their steps don't overlap."""
    ordered = sorted(laps, key=lambda points: (points[0].epoch or 0, points[0].step or 0))
    if all((position_gap(earlier[-1], later[0]) or 0) > 0 for earlier, later in itertools.pairwise(ordered)):
        return [functools.reduce(_continued, ordered)]
    return laps


def _after_retry(folds: list[Fold], retried: list[Fold]) -> list[Fold]:
    """What is left of the earlier attempts' folds, followed by those of the next attempt."""
    if not folds:
        return retried
    label, points = retried[0]
    same = [index for index, fold in enumerate(folds) if fold.label == label]
    if not same and (len(folds) > 1 or is_cross_validation(label)):
        return folds + retried
    index = same[-1] if same else 0
    earlier = folds[index].points
    if (position_gap(earlier[0], points[0]) or 0) > 0:  # from a checkpoint
        resumed = _resumed(earlier, points)
    elif _carries_on(earlier, points):  # from a checkpoint, but it counts from the start again, or not at all
        resumed = _continued(earlier, points)
    else:
        index, resumed = same[0] if same else 0, points
    return [*folds[:index], Fold(label, resumed), *retried[1:]]


def _carries_on(earlier: list[Point], later: list[Point]) -> bool:
    """Whether the later points clearly begin where the earlier ones ended, and not where they began."""
    values = [point.value for point in finite(earlier)]
    if len(values) < 2:
        return False
    start, first = values[0], later[0].value
    level = statistics.median([value for value in values if value != start][-3:] or values)
    # A curve that has come back to about its start, or gone past it, shows nothing by its level.
    furthest = max(values[:-1] if len(values) > 2 else values, key=lambda value: abs(value - start))
    has_moved = (level - start) * (furthest - start) > 0.5 * (furthest - start) ** 2
    return has_moved and 2 * abs(first - level) <= abs(first - start)


def _are_alike(folds: list[Fold]) -> bool:
    """Whether they could be the same training several times, and not two stages with losses of their own."""
    values = [[point.value for point in finite(fold.points)] for fold in folds]
    if not all(values):
        return True
    starts = [each[0] for each in values]
    span = min(max(each) - min(each) for each in values[:-1])
    return max(starts) - min(starts) <= max(span, 0.5 * min(map(abs, starts)))


def _resumed(earlier: list[Point], later: list[Point]) -> list[Point]:
    kept = points_before(earlier, later[0])
    count = kept[-1].number
    if len(kept) < len(earlier):
        count += _count_thinned_before(later[0], kept[-1], earlier[len(kept)])
    return kept + [point._replace(number=count + point.number) for point in later]


def _count_thinned_before(point: Point, kept: Point, following: Point) -> int:
    """How many of the reports between two kept points came before this one, if they were evenly spaced."""
    gap = following.number - kept.number
    for start, place, end in (kept.step, point.step, following.step), (kept.epoch, point.epoch, following.epoch):
        if start is not None and place is not None and end is not None and start < place <= end:
            return max(0, math.ceil(round(gap * (place - start) / (end - start), 6)) - 1)
    return 0


def _continued(earlier: list[Point], later: list[Point]) -> list[Point]:
    """Appends the later points. Epochs that start again are counted on, and steps that do are dropped."""
    last, first = earlier[-1], later[0]
    if (gap := position_gap(last, first)) is None or gap > 0:
        return earlier + [point._replace(number=last.number + point.number) for point in later]
    shift = math.ceil(last.epoch - first.epoch) + 1 if last.epoch is not None and first.epoch is not None else 0
    return earlier + [
        point._replace(
            number=last.number + point.number, epoch=None if point.epoch is None else point.epoch + shift, step=None
        )
        for point in later
    ]
