"""The bounded listing of `gpuq ls`, whose cost does not grow with the number of runs."""

import itertools
from collections import Counter, defaultdict

from gpuq.errors import NotFound
from gpuq.model import Board, StoredRun, Waiting
from gpuq.scheduling.fairness import FairOrder
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.views import Overview, State, SweepCounts
from gpuq_api.queries.presenter import Presenter

# A listing of up to this many runs is whole.
WHOLE = 50
NEXT = LATEST = 15
LAST_SUBMISSIONS = 8
MAX_RUNNING = 500
PER_LARGE_SWEEP = 5
OWN = 5

_ENDED = tuple(state for state in State if state.has_ended)


def overview(store: Store, presenter: Presenter, scope: Scope) -> Overview:
    counts, board, caller = store.runs.counts(scope), presenter.board, presenter.caller
    is_whole = sum(counts.values()) <= WHOLE
    ids = store.runs.first_ids(scope, WHOLE) if is_whole else _chosen(store, board, scope)
    if caller.member and not is_whole and scope.owner is None:  # however much the others have
        own = scope.of(caller.member)
        ids += store.runs.first_ids(own.only(State.STAGED, State.HELD), OWN)
        ids += store.runs.first_ids(own.only(*_ENDED), OWN, newest_first=True)
    stored = list(store.runs.read(dict.fromkeys(ids)))
    sweeps = {run.sweep: run for run in stored if run.sweep is not None}
    varying: dict[int | None, dict[str, None]] = {}
    for run in stored:  # each time that a sweep is extended, others may vary
        names = run.submission.varying if caller.may_see(run.submission.member) else ()
        varying.setdefault(run.sweep, {}).update(dict.fromkeys(names))
    sweep_counts = []
    for sweep, run in sorted(sweeps.items()):
        whole = _scope_of(store, run)
        own = scope.within(whole)
        of_own = store.runs.counts(own)
        end = presenter.end_of_sweep(sweep, of_own if own == whole else store.runs.counts(whole))
        sweep_counts.append(SweepCounts(sweep, of_own, list(varying[sweep]), store.runs.count_stopped_early(own), end))

    large = {sweep.id for sweep in sweep_counts if sum(sweep.counts.values()) > WHOLE and len(sweeps) > 1}
    shown, kept = Counter[tuple[int | None, bool]](), []
    for run in stored:
        shown[run.sweep, run.state.has_ended] += run.state is not State.RUNNING
        if (
            run.state is State.RUNNING
            or run.sweep not in large
            or shown[run.sweep, run.state.has_ended] <= PER_LARGE_SWEEP
        ):
            kept.append(run)
    runs = list(map(presenter.listed_run, sorted(kept, key=lambda run: run.id)))
    return Overview(
        runs, counts, sweep_counts, sum(gpu.online for gpu in board.gpus), store.runs.count_stopped_early(scope)
    )


def _scope_of(store: Store, run: StoredRun) -> Scope:
    try:
        return store.runs.sweep_scope(run.sweep or 0)
    except NotFound:  # it has just been removed
        return Scope((run.siblings,))


def _chosen(store: Store, board: Board, scope: Scope) -> list[int]:
    """Within each kind, the most telling come first."""
    runs, waiting = store.runs, scope.only(State.STAGED, State.HELD)
    chosen = runs.first_ids(scope.only(State.RUNNING), MAX_RUNNING)
    if scope == Scope():
        chosen += _next_runs(board)
        chosen += runs.latest_ended(LATEST) + runs.first_ids(waiting, 5)
    else:
        chosen += runs.first_ids(waiting, NEXT) + runs.first_ids(scope.only(*_ENDED), LATEST, newest_first=True)
    return chosen + _submitted_last(store, waiting)


def _next_runs(board: Board) -> list[int]:
    """Each person's first, in the order of their turns, then each one's second, and so on."""
    order, heads = FairOrder(board), defaultdict[str | None, list[Waiting]](list)
    for lane in sorted(board.lanes, key=lambda lane: order.turn(lane.least)):
        heads[lane.least.owner] += [each for bucket in lane.buckets[:NEXT] for each in bucket.head]
    rounds = itertools.zip_longest(*(sorted(own, key=lambda each: each.rank)[:NEXT] for own in heads.values()))
    return [each.run for turns in rounds for each in turns if each][:NEXT]


def _submitted_last(store: Store, waiting: Scope) -> list[int]:
    """A run of each of the latest submissions: their authors look for them, however long the backlog."""
    found: list[int] = []
    while (
        len(found) < LAST_SUBMISSIONS
        and waiting.ranges
        and (ids := store.runs.first_ids(waiting, 1, newest_first=True))
    ):
        found += ids
        waiting = waiting.between(1, next((run.siblings[0] for run in store.runs.read(ids)), ids[0]) - 1)
    return found
