"""How far the runs that somebody waits for have got."""

from collections.abc import Iterator

from gpuq.model import StoredRun
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.views import State, Tally
from gpuq.views.codes import ENDED_STATES

MAX_ENDED = 1000


def wait_progress(store: Store, scope: Scope, lists_ended_runs: bool = False) -> Tally:
    ended = store.runs.first_ids(scope.only(*ENDED_STATES), MAX_ENDED) if lists_ended_runs else []
    counts = store.runs.counts(scope)
    is_stuck = bool(counts[State.STAGED]) and not counts[State.RUNNING] and _only_wait_for_held_runs(store, scope)
    is_stuck = is_stuck and counts == store.runs.counts(scope)
    cancelled = counts[State.CANCELLED]
    stopped_early = min(store.runs.count_stopped_early(scope), cancelled) if cancelled else 0
    return Tally(counts, [f"{first}-{last}" for first, last in scope.ranges], is_stuck, stopped_early, ended)


def _only_wait_for_held_runs(store: Store, scope: Scope) -> bool:
    """Whether none of the staged runs, and none of their ancestors, can get on without a release."""
    store.actions.finish_chores()
    if not store.runs.first_ids(Scope().only(State.HELD), 1):
        return False
    stages = store.staging.stages
    seen: set[Scope] = set()
    pending = [scope]
    while pending:
        staged = pending.pop().only(State.STAGED)
        for run in _one_of_each_submission(store, staged):
            own = staged.between(*run.siblings)
            if own in seen:
                continue
            seen.add(own)
            parents = store.runs.parents(run)
            of_sweeps = [span for sweep in parents.sweeps for span in stages.scope_with_reruns(sweep).ranges]
            of_children = stages.awaited_parents(own) if run.row.parent else None
            ancestors = Scope.of_spans([*Scope.of_ids([*parents.runs, *(of_children or ())]).ranges, *of_sweeps])
            counts = store.runs.counts(ancestors)
            if counts[State.RUNNING] or not (counts[State.STAGED] or counts[State.HELD]):
                return False
            pending.append(ancestors)
    return True


def _one_of_each_submission(store: Store, scope: Scope) -> Iterator[StoredRun]:
    """Yields one run of each submission, since all of its runs wait for the same parents."""
    while scope.ranges and (ids := store.runs.first_ids(scope, 1)):
        last = ids[0]
        for run in store.runs.read(ids):
            yield run
            last = run.siblings[1]
        scope = scope.between(last + 1)
