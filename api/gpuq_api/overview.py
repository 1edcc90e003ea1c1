"""The bounded listing of `gpuq ls`, whose cost does not grow with the number of runs."""

from collections import Counter

from gpuq.model import Board
from gpuq.store import Store
from gpuq.store.runs import Scope
from gpuq.views import Overview, State, SweepCounts
from gpuq_api.hub import Hub
from gpuq_api.presenter import Presenter

# A listing of up to this many runs is whole.
WHOLE = 50
NEXT = LATEST = 15
MAX_RUNNING = 500
PER_LARGE_SWEEP = 5

_ENDED = tuple(state for state in State if state.has_ended)


def overview(store: Store, hub: Hub, scope: Scope) -> Overview:
    counts, board = store.runs.counts(scope), store.leases.board(NEXT)
    is_whole = sum(counts.values()) <= WHOLE
    ids = store.runs.first_ids(scope, WHOLE) if is_whole else _chosen(store, board, scope)
    stored = list(store.runs.read(dict.fromkeys(ids)))
    sweeps = {run.sweep: run.siblings for run in stored if run.sweep is not None}
    sweep_counts = [SweepCounts(sweep, store.runs.counts(scope.between(*span))) for sweep, span in sweeps.items()]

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
    runs = list(map(Presenter(board, hub).run, sorted(kept, key=lambda run: run.id)))
    return Overview(runs, counts, sweep_counts, sum(device.online for device in board.devices))


def _chosen(store: Store, board: Board, scope: Scope) -> list[int]:
    """Within each kind, the most telling come first."""
    runs = store.runs
    chosen = runs.first_ids(scope.only(State.RUNNING), MAX_RUNNING)
    if scope == Scope():
        heads = [waiting for lane in board.lanes for waiting in lane.head]
        chosen += [waiting.run for waiting in sorted(heads, key=lambda each: (-each.priority, each.run))[:NEXT]]
        chosen += runs.latest_ended(LATEST)
        # What was submitted last is what its author looks for, however long the backlog ahead of it.
        chosen += runs.first_ids(scope.only(State.STAGED), 3, newest_first=True)
        return chosen + runs.first_ids(scope.only(State.STAGED), 5) + runs.first_ids(scope.only(State.HELD), 5)
    chosen += runs.first_ids(scope.only(State.STAGED, State.HELD), NEXT)
    return chosen + runs.first_ids(scope.only(*_ENDED), LATEST, newest_first=True)
