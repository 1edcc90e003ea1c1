"""Drawing a trial's parameters when a GPU is ready for it, from the results of its sweep so far."""

from dataclasses import replace

from gpuq.errors import InvalidRequest
from gpuq.model import StoredRun
from gpuq.model.search import SearchSpace
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.sweeps import run_directory, search, tpe
from gpuq.views import Cause, ReasonCode, State

MAX_HISTORY = 2000  # the latest trials
_NOT_THE_TRIALS_FAULT = (Cause.LOST, Cause.NOT_STARTED, Cause.DEVICE_ERROR)


def with_parameters(store: Store, run: StoredRun) -> StoredRun:
    """The trial with its parameters and its directory. Raises InvalidRequest if it can't have them."""
    was_refused = any(attempt.outcome and attempt.outcome.cause is Cause.NOT_STARTED for attempt in run.attempts)
    if run.row.is_undrawn or was_refused:
        run = _drawn(store, run) if run.row.is_undrawn else run
        _take_directory(store, run)
        store.staging.stages.pass_down([run.id])
    return run


def _drawn(store: Store, run: StoredRun) -> StoredRun:
    """The run with a point that no other run of its sweep has. Raises InvalidRequest if there is none."""
    assert run.submission.search
    assert run.sweep
    space, params = run.submission.search.space, None
    while True:
        # Other workers draw meanwhile. The store takes a point only from one who has seen all of theirs.
        revision = store.runs.sweep_revision(run.sweep)
        scope = store.runs.sweep_scope(run.sweep)
        tried = _tried(store, scope, space)
        if params is None or tried & search.settings_of(space, [params]):
            if not (params := tpe.draw(_question(store, run, scope, tried))):
                raise InvalidRequest("its sweep has every point of the search already")
        elif row := store.runs.draw(run.id, replace(run.row, params=params, is_undrawn=None), run.sweep, revision):
            return replace(run, row=row)


def _take_directory(store: Store, run: StoredRun) -> None:
    """Assigns the directory that the drawn parameters name. Raises InvalidRequest if that is another run's."""
    if path := run_directory.recurring_path(run.submission.options, run.row, run.sweep):
        directories, member = store.staging.directories, run.submission.member
        directories.assign(member, {path: run.id}, only_if_free=True)
        holder = directories.holders(member, [path]).get(path, run.id)
        if holder != run.id:
            raise InvalidRequest(f"its directory {path} is that of run {holder}: add {{gpuq.id}} to --run-dir")


def _tried(store: Store, scope: Scope, space: SearchSpace) -> set[search.Setting]:
    return search.settings_of(space, (each.row.params for each in store.runs.texts(store.runs.ids(scope))))


def _question(store: Store, run: StoredRun, scope: Scope, tried: set[search.Setting]) -> tpe.Question:
    assert run.submission.search
    started = scope.only(State.RUNNING, State.COMPLETED, State.FAILED, State.CANCELLED)
    earlier = store.runs.read(reversed(store.runs.first_ids(started, MAX_HISTORY, newest_first=True)))
    trials = tuple(trial for each in earlier if (trial := as_trial(each, run.submission.options.ranking_metric)))
    # Counted through the whole sweep, so that an extension with the same seed gets other numbers.
    position = sum(last - first + 1 for first, last in scope.between(1, run.id - 1).ranges)
    return tpe.Question(run.submission.search.space, run.submission.search.seed + position, trials, tuple(tried))


def as_trial(earlier: StoredRun, metric: str | None) -> tpe.Trial | None:
    """What the search learns from a run. None if the run says nothing about its parameters."""
    was_cancelled = earlier.reason is not None and earlier.reason.code is not ReasonCode.STOPPED_EARLY
    if earlier.row.is_undrawn or (earlier.state is State.CANCELLED and was_cancelled):
        return None
    if earlier.state is State.FAILED:
        outcome = earlier.attempts[-1].outcome if earlier.attempts else None
        is_own_failure = outcome is not None and outcome.cause not in _NOT_THE_TRIALS_FAULT
        return tpe.Trial(earlier.row.params, None) if is_own_failure else None
    score = earlier.metrics.score if earlier.metrics else None
    if score and score.name != metric:
        return None
    loss = None
    if score and score.best is not None and not score.diverged:
        loss = -score.best if score.maximize else score.best
    return tpe.Trial(earlier.row.params, loss, earlier.state is State.RUNNING)
