"""The bounded listing of `gpuq ls`, whose cost does not grow with the number of runs."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from gpuq.model import Board, StoredRun, Waiting
from gpuq.scheduling.fairness import FairOrder
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.views import Overview, State, SweepCounts
from gpuq.views.codes import ENDED_STATES
from gpuq_api.presenters.runs import RunPresenter
from gpuq_api.presenters.sweeps import sweep_counts

# A listing of up to this many runs is whole.
MAX_WHOLE_LISTING = 50
NEXT_RUNS = LATEST_RUNS = 15
LAST_SUBMISSIONS = 8
MAX_RUNNING = 500
PER_LARGE_SWEEP = 5
OWN_RUNS = 5


def overview(store: Store, presenter: RunPresenter, scope: Scope) -> Overview:
    counts, board, caller = store.runs.counts(scope), presenter.board, presenter.caller
    is_whole = sum(counts.values()) <= MAX_WHOLE_LISTING
    ids = store.runs.first_ids(scope, MAX_WHOLE_LISTING) if is_whole else _choose_runs(store, board, scope)
    if caller.member and not is_whole and scope.owner is None:  # however much the others have
        own = scope.of(caller.member)
        ids += store.runs.first_ids(own.only(State.STAGED, State.HELD), OWN_RUNS)
        ids += store.runs.first_ids(own.only(*ENDED_STATES), OWN_RUNS, newest_first=True)
    stored = list(store.runs.read(dict.fromkeys(ids)))
    by_sweep = defaultdict[int, list[StoredRun]](list)
    for run in stored:
        if run.sweep is not None:
            by_sweep[run.sweep].append(run)
    sweeps = [sweep_counts(store, presenter, sweep, by_sweep[sweep], scope) for sweep in sorted(by_sweep)]
    runs = list(map(presenter.listed_run, sorted(_thin_large_sweeps(stored, sweeps), key=lambda run: run.id)))
    return Overview(runs, counts, sweeps, sum(gpu.online for gpu in board.gpus), store.runs.count_stopped_early(scope))


def _thin_large_sweeps(runs: list[StoredRun], sweeps: list[SweepCounts]) -> Iterator[StoredRun]:
    """Keeps only a few waiting and a few ended runs of each large sweep, so that the other sweeps can be seen."""
    large = {sweep.id for sweep in sweeps if sum(sweep.counts.values()) > MAX_WHOLE_LISTING and len(sweeps) > 1}
    seen = Counter[tuple[int | None, bool]]()
    for run in runs:
        if run.sweep in large and run.state is not State.RUNNING:
            seen[run.sweep, run.state.has_ended] += 1
            if seen[run.sweep, run.state.has_ended] > PER_LARGE_SWEEP:
                continue
        yield run


def _choose_runs(store: Store, board: Board, scope: Scope) -> list[int]:
    """Picks the running, next, latest ended and latest submitted runs, with the most relevant of each first."""
    runs, waiting = store.runs, scope.only(State.STAGED, State.HELD)
    chosen = runs.first_ids(scope.only(State.RUNNING), MAX_RUNNING)
    if scope == Scope():
        chosen += _next_runs(board)
        chosen += runs.latest_ended(LATEST_RUNS) + runs.first_ids(waiting, 5)
    else:
        chosen += runs.first_ids(waiting, NEXT_RUNS) + runs.first_ids(
            scope.only(*ENDED_STATES), LATEST_RUNS, newest_first=True
        )
    return chosen + _submitted_last(store, waiting)


def _next_runs(board: Board) -> list[int]:
    """Returns each person's first run in the order of their turns, then each one's second, and so on."""
    order, heads = FairOrder(board), defaultdict[str | None, list[Waiting]](list)
    for lane in sorted(board.lanes, key=lambda lane: order.turn(lane.least)):
        heads[lane.least.owner] += [each for bucket in lane.buckets[:NEXT_RUNS] for each in bucket.head]
    rounds = itertools.zip_longest(*(sorted(own, key=lambda each: each.rank)[:NEXT_RUNS] for own in heads.values()))
    return [each.run for turns in rounds for each in turns if each][:NEXT_RUNS]


def _submitted_last(store: Store, waiting: Scope) -> list[int]:
    """Returns a run of each of the latest submissions: their authors look for them, however long the backlog."""
    found: list[int] = []
    while len(found) < LAST_SUBMISSIONS and waiting.ranges:
        if not (ids := store.runs.first_ids(waiting, 1, newest_first=True)):
            break
        found += ids
        waiting = waiting.between(1, next((run.siblings[0] for run in store.runs.read(ids)), ids[0]) - 1)
    return found
