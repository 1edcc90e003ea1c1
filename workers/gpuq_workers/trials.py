"""Drawing a trial's parameters when a GPU is ready for it, from the results of its sweep so far."""

from dataclasses import replace

from gpuq.model import Row, StoredRun
from gpuq.store import Store
from gpuq.sweeps import tpe
from gpuq.views import ReasonCode, State

MAX_HISTORY = 2000  # the latest trials


def drawn(store: Store, run: StoredRun) -> StoredRun:
    search = run.submission.search
    assert search
    assert run.sweep
    scope = store.runs.sweep_scope(run.sweep).only(State.RUNNING, State.COMPLETED, State.FAILED, State.CANCELLED)
    earlier = store.runs.read(reversed(store.runs.first_ids(scope, MAX_HISTORY, newest_first=True)))
    trials = tuple(trial for each in earlier if (trial := _trial(each, run)))
    params = tpe.draw(tpe.Question(search.space, search.seed + run.id - run.siblings[0], trials))
    return replace(run, row=store.runs.draw(run.id, Row(params, replaces=run.row.replaces)))


def _trial(earlier: StoredRun, run: StoredRun) -> tpe.Trial | None:
    """None of a run that says nothing about its parameters."""
    was_cancelled = earlier.reason is not None and earlier.reason.code is not ReasonCode.STOPPED_EARLY
    if earlier.row.is_undrawn or (earlier.state is State.CANCELLED and was_cancelled):
        return None
    score = earlier.metrics.score if earlier.metrics else None
    if score and score.name != run.submission.options.ranking_metric:
        return None
    loss = None if score is None or score.best is None else -score.best if score.maximize else score.best
    return tpe.Trial(earlier.row.params, loss, earlier.state is State.RUNNING)
