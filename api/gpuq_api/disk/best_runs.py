"""`gpuq rm --keep-best`: which runs stay."""

from dataclasses import dataclass

from gpuq.base.text import some
from gpuq.errors import Conflict
from gpuq.metrics.results.ranking import Entry, rank
from gpuq.model import StoredRun
from gpuq.views import State

_SET_RANKING = "`gpuq set RUNS --minimize NAME` or `--maximize NAME`"


@dataclass(frozen=True)
class Best:
    best: list[int]  # best first
    unranked: list[int]  # they have completed, so they may be better still


def best_of(runs: list[StoredRun], most: int) -> Best:
    """The best of runs that have ended, in the order of `gpuq compare`. Raises Conflict where there is no order."""
    rankings = {run.submission.options.ranking for run in runs} - {None}
    if len(rankings) != 1:
        problem = "the runs are ranked in different ways" if rankings else "no metric ranks these runs"
        raise Conflict(f"{problem}, so nothing was removed: choose one with {_SET_RANKING}")
    if any(run.metrics and run.metrics.score and not run.score for run in runs):
        raise Conflict("the runs are still being ranked anew, so nothing was removed: try again in a moment")
    order = rank([Entry(run.id, run.state, run.score, run.metrics.latest if run.metrics else {}) for run in runs])
    if not order.values:
        name = next(run.submission.options.ranking_metric for run in runs if run.submission.options.ranking)
        problem = f"{name} may mean {some(order.candidates)}" if order.candidates else f"no run has a value of {name}"
        raise Conflict(f"{problem}, so nothing was removed: choose the metric with {_SET_RANKING}")
    completed = (run for run in runs if run.state is State.COMPLETED and not (run.score and run.score.diverged))
    return Best(list(order.values)[:most], [run.id for run in completed if run.id not in order.values])
