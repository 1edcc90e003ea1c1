"""The mean curve of a group of runs, and the spread around it."""

import bisect
from dataclasses import dataclass

from gpuq.metrics.results.means import spread_of
from gpuq.views import RunCurve


@dataclass(frozen=True)
class Band:
    """A mean is None where some run's value is not finite. One run has no deviation."""

    steps: list[float]
    means: list[float | None]
    deviations: list[float | None]


def band_of(curves: list[RunCurve]) -> Band:
    """Averages over the steps that all curves span, so that the mean does not jump where one of them ends."""
    first, last = max(curve.steps[0] for curve in curves), min(curve.steps[-1] for curve in curves)
    longest = max(curves, key=lambda curve: len(curve.steps))
    steps = [step for step in longest.steps if first <= step <= last]
    spreads = [spread_of([_value_at(curve, step) for curve in curves]) for step in steps]
    return Band(steps, [each.mean for each in spreads], [each.std for each in spreads])


def _value_at(curve: RunCurve, step: float) -> float | None:
    """Interpolates, since runs may report at other steps, and each curve is thinned by itself."""
    after = min(bisect.bisect_left(curve.steps, step), len(curve.steps) - 1)
    if after == 0 or curve.steps[after] <= step:
        return curve.values[after]
    (start, end), (left, right) = curve.steps[after - 1 : after + 1], curve.values[after - 1 : after + 1]
    if left is None or right is None:
        return None
    share = (step - start) / (end - start)
    return left * (1 - share) + right * share
