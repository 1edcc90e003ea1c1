"""Which curves are plainly one: the variants of a line, and the same numbers in several places."""

import itertools
import math
from collections import Counter
from decimal import Decimal

from gpuq.metrics import names
from gpuq.metrics.curves.curve import Curve, Fold, Point
from gpuq.metrics.curves.trace import extremes
from gpuq.metrics.names import Split
from gpuq.metrics.reports import Source

COMPARED_POINTS = 30


def joined(curves: list[Curve]) -> list[Curve]:
    """Joins the curves of one measure that are the same. It takes evidence, and never their names alone."""
    kept: list[Curve] = []
    for curve in sorted(_with_variants_merged(curves), key=_exactness, reverse=True):
        originals = (i for i, other in enumerate(kept) if _has_same_name(curve, other) and is_copy(curve, other))
        index = next(originals, None)
        if index is None:
            if not any(_is_superseded(curve, other) for other in kept):
                kept.append(curve)
        elif curve.count > kept[index].count and _scale(curve, kept[index]) == 1 and _may_lag(kept[index]):
            kept[index] = Curve(kept[index].place, curve.folds)
    return kept


def is_copy(curve: Curve, other: Curve) -> bool:
    """Whether it shows the other's numbers again, perhaps rounded, in percent, or only some of them."""
    if curve.split and other.split and (curve.is_held_out != other.is_held_out):
        return False
    return _scale(curve, other) is not None


def _exactness(curve: Curve) -> tuple[bool, bool, int, int, int]:
    return curve.place.source is Source.METRICS_FILE, curve.count > 1, curve.place.source, -_rank(curve), curve.count


def _may_lag(curve: Curve) -> bool:
    """Whether a logger wrote it. Loggers write in batches, and a killed run's last batch never comes."""
    return curve.place.source > Source.LOG and curve.place.source is not Source.METRICS_FILE


def _has_same_name(curve: Curve, other: Curve) -> bool:
    return names.is_spelled_like(curve.place.name, other.place.name)


def _is_superseded(curve: Curve, other: Curve) -> bool:
    """Whether it is only a part of what a better source says in full."""
    if not _has_same_name(curve, other):
        return False
    if curve.place.source is other.place.source:
        return _rank(curve) > _rank(other) >= 0 and curve.split is other.split
    if curve.is_held_out != other.is_held_out:
        return False
    is_partial = curve.place.source is Source.SUMMARY or (curve.place.source is Source.BAR and other.count > 1)
    return is_partial or other.place.source is Source.METRICS_FILE


def _rank(curve: Curve) -> int:
    """The rank of the process that prints the curve, or -1. The lowest speaks for the training."""
    return next((int(names.words(label)[-1]) for label in curve.place.labels if names.is_rank(label)), -1)


def _scale(curve: Curve, other: Curve) -> float | None:
    """The factor from the other's values to this curve's, if they are the same numbers."""
    own, others = curve.points[:COMPARED_POINTS], other.points[: 10 * COMPARED_POINTS]
    if len(own) == 1:
        pairings = [[(own[0], point)] for fold in other.folds for point in extremes(fold.points)]
    else:
        # One of them may begin with an evaluation of the untrained model.
        by_number = {point.number: point for point in others}
        pairings = [
            [(point, by_number[point.number + shift]) for point in own if point.number + shift in by_number]
            for shift in (0, 1, -1)
        ]
        by_position = {(point.fold, point.epoch, point.step): point for point in others}
        pairings.append([(point, by_position[key]) for point in own if (key := _position(point)) in by_position])
    least = min(len(own), len(others), 3)
    for pairs, scale in itertools.product(pairings, (1, 100, 0.01)):
        if len(pairs) >= least and _agree(pairs, scale):
            return scale
    return None


def _position(point: Point) -> tuple[int, float | None, float | None]:
    return point.fold, point.epoch, point.step


def _agree(pairs: list[tuple[Point, Point]], scale: float) -> bool:
    if not all(math.isfinite(one.value) == math.isfinite(other.value) for one, other in pairs):
        return False
    values = [(one.value, other.value) for one, other in pairs if math.isfinite(one.value)]
    if any(abs(one - other * scale) > 0.1 * abs(one) + 0.01 for one, other in values):
        return False
    own_digits, other_digits = (_Digits([pair[side] for pair in values]) for side in (0, 1))
    return all(
        abs(one - other * scale) <= max(own_digits.rounding(one), other_digits.rounding(other) * scale)
        for one, other in values
    )


class _Digits:
    """How finely some numbers were printed: to so many decimals, or to so many significant digits."""

    def __init__(self, values: list[float]) -> None:
        written = [Decimal(repr(value)) for value in values]
        self._last_place = min((int(each.as_tuple().exponent) for each in written), default=0)
        self._significant = max((len(each.as_tuple().digits) for each in written), default=1)

    def rounding(self, value: float) -> float:
        """By how much the printed value may be off. A file's 32-bit floats have seven digits."""
        last_place = max(self._last_place, Decimal(value).adjusted() + 1 - self._significant if value else -99)
        return max(0.51 * 10.0 ** min(last_place, 300), 2e-7 * abs(value))


def _with_variants_merged(curves: list[Curve]) -> list[Curve]:
    """Merges the variants of a line that has more words after some epochs. They fill each other's gaps."""
    groups: list[list[Curve]] = []
    for curve in sorted(curves, key=lambda each: -each.count):
        group = next((each for each in groups if all(_may_be_variants(curve, other) for other in each)), None)
        if group is None:
            groups.append([curve])
        else:
            group.append(curve)
    return [curve for group in groups for curve in _merged(group)]


def _may_be_variants(curve: Curve, other: Curve) -> bool:
    one, two = curve.place, other.place
    if one == two or one.source is not two.source or one.name.split()[-1:] != two.name.split()[-1:]:
        return False
    if _own_split(curve) is not _own_split(other) or curve.are_folds_inferred or other.are_folds_inferred:
        return False
    first, others_first = curve.points[0], other.points[0]
    kinds = {(point.epoch is None, point.step is None) for point in (first, others_first)}
    if len(kinds) > 1 or kinds == {(True, True)}:
        return False
    taken = {(fold.label, point.epoch, point.step) for fold in other.folds for point in fold.points}
    return not any((fold.label, point.epoch, point.step) in taken for fold in curve.folds for point in fold.points)


def _own_split(curve: Curve) -> Split | None:
    return names.split_of(curve.place.name) or names.split_of(curve.place.split)


def _merged(variants: list[Curve]) -> list[Curve]:
    """Merges the variants into one curve, if together they report at even intervals."""
    if len(variants) == 1:
        return variants
    by_label: dict[str | None, list[list[Point]]] = {}
    for fold in (fold for curve in variants for fold in curve.folds):
        by_label.setdefault(fold.label, []).append(fold.points)
    folds = [Fold(label, _interleaved(parts)) for label, parts in by_label.items()]
    if not all(_is_even(fold.points) for fold in folds):
        return variants
    plainest = min(variants, key=lambda each: (bool(each.place.heading), len(each.place.name), len(each.place.labels)))
    return [Curve(plainest.place, folds)]


def _interleaved(parts: list[list[Point]]) -> list[Point]:
    """Merges points by position. Each also counts for the reports that were thinned out before it."""
    weighted = [
        (point, point.number - earlier)
        for points in parts
        for earlier, point in zip([0, *(each.number for each in points)], points, strict=False)
    ]
    weighted.sort(key=lambda pair: (pair[0].epoch or 0, pair[0].step or 0))
    numbers = itertools.accumulate(weight for _, weight in weighted)
    return [point._replace(number=number) for (point, _), number in zip(weighted, numbers, strict=True)]


def _is_even(points: list[Point]) -> bool:
    """Whether no report comes sooner after the one before it than is usual, or much later."""
    gaps = Counter(
        round((later.epoch or 0) - (earlier.epoch or 0) if later.step is None else later.step - (earlier.step or 0), 6)
        for earlier, later in itertools.pairwise(points)
        if later.number == earlier.number + 1
    )
    forward = {gap: count for gap, count in gaps.items() if gap > 0}
    return not forward or (forward[min(forward)] == max(forward.values()) and max(forward) <= 3 * min(forward))
