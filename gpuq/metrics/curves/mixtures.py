"""Points that came through one line and are not of one curve, as their positions and values show."""

import itertools
import math
import statistics

from gpuq.metrics.curves.trace import Point, position_gap

# After its training a script may evaluate on a few more sets of data.
MAX_FINAL_EVALUATIONS = 3
MAX_SERIES = 4
MIN_ROUNDS = 3
# How much further apart neighbours are than the points of one series, for the series to be distinct.
MIN_CONTRAST = 1.5
PLACEHOLDERS = (0, -1)


def separate(points: list[Point], *, may_alternate: bool) -> list[list[Point]]:
    """Separates the curves that are mixed in the points. Mostly there is one."""
    if points[-1].number != len(points):  # thinned
        return [points]
    parts = _split_final_evaluations(points) or (_split_series(points) if may_alternate else [])
    return [_renumbered(part) for part in parts] if parts else [points]


def without_placeholders(losses: list[Point]) -> list[Point]:
    """Drops the losses of 0 or -1 that scripts print before and between evaluations."""
    real = [point for point in losses if point.value not in PLACEHOLDERS]
    if len(real) in (0, len(losses)) or losses[-1].number != len(losses) or not all(each.value > 0 for each in real):
        return losses
    earlier = [point for point in losses if point.value in PLACEHOLDERS and point.number < real[-1].number]
    is_falling = min(point.value for point in real) < real[0].value or len(earlier) > 1
    return _renumbered(real) if losses[0].value in PLACEHOLDERS and is_falling else losses


def _renumbered(points: list[Point]) -> list[Point]:
    return [point._replace(number=number) for number, point in enumerate(points, 1)]


def _split_final_evaluations(points: list[Point]) -> list[list[Point]]:
    """Splits off the reports that repeat the last epoch, which are evaluations on other data."""
    end = len(points)
    while end > max(2, len(points) - MAX_FINAL_EVALUATIONS) and position_gap(points[end - 2], points[end - 1]) == 0:
        end -= 1
    if end == len(points) or not all((position_gap(*pair) or 0) > 0 for pair in itertools.pairwise(points[:end])):
        return []
    return [points[:end], *([point] for point in points[end:])]


def _split_series(points: list[Point]) -> list[list[Point]]:
    """Splits the few reports at each position into curves if they zigzag. Else they are evaluations of one."""
    if points[0].epoch is None and points[0].step is None:
        return []
    rounds = [list(group) for _, group in itertools.groupby(points, key=lambda point: (point.epoch, point.step))]
    width = len(rounds[0])
    whole = [each for each in rounds if len(each) == width]
    if not 1 < width <= MAX_SERIES or len(whole) < max(MIN_ROUNDS, len(rounds) - 1) or len(rounds[-1]) > width:
        return []
    values = [point.value for each in whole for point in each if math.isfinite(point.value)]
    if len(values) < width * len(whole) or not _zigzags(values, width):
        return []
    return [points[first::width] for first in range(width)]


def _zigzags(values: list[float], width: int) -> bool:
    """Whether one series stays on one side of the line between the reports before and after it, and well away."""
    to_neighbour = statistics.fmean(abs(one - other) for one, other in itertools.pairwise(values))
    within_series = statistics.fmean(abs(one - other) for one, other in zip(values, values[width:], strict=False))
    if to_neighbour <= MIN_CONTRAST * within_series:
        return False
    for first in range(1, width + 1):
        sides = [2 * values[at] > values[at - 1] + values[at + 1] for at in range(first, len(values) - 1, width)]
        if max(sides.count(True), sides.count(False)) >= 0.85 * len(sides):
            return True
    return False
