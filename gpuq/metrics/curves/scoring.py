"""What a run's curves come to: its objective, and its other metrics at that step."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gpuq.metrics.curves.choice import choose
from gpuq.metrics.curves.curve import Curve, Point
from gpuq.metrics.curves.run_metrics import RunMetrics
from gpuq.metrics.curves.trace import VALUE, finite, position_gap
from gpuq.model import MetricSummary, Ranking, Score

MAX_CANDIDATES = 12


def summary_of(metrics: RunMetrics, ranking: Ranking | None, *, is_behind: bool = False) -> MetricSummary:
    curves = metrics.named()
    latest = {name: _finite_or_none(curve.folds[-1].points[-1].value) for name, curve in curves.items()}
    left_out = tuple(metrics.left_out.values())
    if ranking is None:
        return MetricSummary(latest, None, is_behind, left_out=left_out)
    name, candidates = choose(ranking.name, curves)
    score = Score(ranking.name, ranking.maximize, by_last=ranking.by_last, candidates=candidates[:MAX_CANDIDATES])
    if name is None:
        return MetricSummary(latest, score, is_behind, left_out=left_out)
    curve = curves[name]
    bests = [_best(fold.points, maximize=ranking.maximize) for fold in curve.folds]
    lasts = [fold.points[-1] for fold in curve.folds]
    objective = _mean([point.value for point in (lasts if ranking.by_last else bests)]) if curve.is_whole else None
    score = replace(
        score,
        best=objective,
        reports=curve.count,
        curve=None if name == ranking.name else name,
        diverged=len(finite(lasts)) < len(lasts),
        is_held_out=curve.is_held_out,
        folds=len(curve.folds),
        are_folds_inferred=curve.are_folds_inferred,
    )
    return MetricSummary(latest, score, is_behind, _at(curve, bests, curves), left_out)


def summary_without_curves(summary: MetricSummary, ranking: Ranking | None) -> MetricSummary:
    """The summary under another ranking, for a run whose curves are lost. Only its last value is known."""
    if ranking is None:
        return summary
    score = Score(ranking.name, ranking.maximize, by_last=ranking.by_last)
    if ranking.name in summary.latest:
        last = summary.latest[ranking.name]
        score = replace(score, best=last if ranking.by_last else None, reports=1, diverged=last is None)
    return replace(summary, score=score, at_best={})


def _best(points: list[Point], *, maximize: bool) -> Point:
    return (max if maximize else min)(finite(points) or points[-1:], key=VALUE)


def _at(ranked: Curve, chosen: list[Point], curves: Mapping[str, Curve]) -> dict[str, float | None]:
    """Each curve's value beside the chosen points, as a mean over the folds. One that has none there is absent."""
    found = {}
    for name, curve in curves.items():
        if curve is ranked:
            values = [point.value for point in chosen]
        elif curve.count == 1:  # a result of the whole run, such as a test's
            values = [curve.points[0].value]
        elif len(curve.folds) == len(ranked.folds):
            pairs = zip(ranked.folds, curve.folds, chosen, strict=True)
            beside = [_beside(point, own.points, other.points) for own, other, point in pairs]
            values = [point.value for point in beside if point] if all(beside) else []
        else:
            continue
        if values:
            found[name] = _mean(values)
    return found


def _beside(point: Point, own: list[Point], others: list[Point]) -> Point | None:
    """The other curve's last point since the ranked curve's report before this one."""
    if len(others) == 1 and others[0].number == 1 and position_gap(point, others[0]) != 0:
        return others[0] if (position_gap(own[-1], others[0]) or 0) >= 0 else None
    if position_gap(own[0], others[0]) is None or position_gap(own[-1], others[-1]) is None:
        per_report, rest = divmod(others[-1].number, own[-1].number)
        is_in_step = abs(others[-1].number - own[-1].number) <= 1
        wanted = point.number if is_in_step else point.number * per_report if not rest else None
        return next((other for other in others if other.number == wanted), None)
    if others[-1].number == own[-1].number:  # several to an epoch, with no step to tell them apart
        twin = next((other for other in others if other.number == point.number), None)
        if twin and position_gap(point, twin) == 0:
            return twin
    reached = [other for other in others if (gap := position_gap(point, other)) is not None and gap <= 0]
    earlier = [each for each in own if (position_gap(point, each) or 0) < 0]
    return reached[-1] if reached and (not earlier or (position_gap(earlier[-1], reached[-1]) or 0) > 0) else None


def _mean(values: Sequence[float]) -> float | None:
    return _finite_or_none(sum(value / len(values) for value in values))


def _finite_or_none(value: float) -> float | None:
    return value if math.isfinite(value) else None
