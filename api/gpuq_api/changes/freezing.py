"""The parts of `freeze` that other actions lack: it waits until the workers have done it, or have refused."""

import contextlib
import time
from collections.abc import Callable

from gpuq.base.text import id_ranges, some
from gpuq.errors import Conflict, Unavailable
from gpuq.model import Board, Lease, Phase
from gpuq.store import Store
from gpuq.views import Changes
from gpuq_api.context import Context

CLAIM_S, POLL_S = 2, 0.02
# Less than the time for which a client waits for an answer.
FREEZE_S, LOOK_AGAIN_S = 50, 1
MAX_WARNINGS = 20


def once_claimed(store: Store, ids: list[int]) -> list[int]:
    """Gives the workers of runs that have only just got their GPUs a moment to answer."""
    _await_none_in(Phase.LEASED, store, set(ids), CLAIM_S, lambda: time.sleep(POLL_S))
    return ids


def await_freezes(service: Context, asked: Changes) -> Changes:
    """Counts the runs that could not be frozen as skipped, with a warning for each. Raises Conflict if all are."""
    hub, seen = service.hub, service.hub.event_count

    def await_event() -> None:
        nonlocal seen
        hub.await_event(seen, LOOK_AGAIN_S)
        seen = hub.event_count

    leases = _await_none_in(Phase.FREEZING, service.store, set(asked.run_ids), FREEZE_S, await_event)
    refusals = {
        lease.run: f"run {lease.run} can't be frozen: {lease.not_frozen.why}" for lease in leases if lease.not_frozen
    }
    done = sorted(lease.run for lease in leases if lease.run not in refusals and not lease.stop)
    if refusals and not done:
        raise Conflict(some(refusals.values(), 3, "; "))
    warnings = list(refusals.values())[:MAX_WARNINGS]
    if under_way := [lease.run for lease in leases if lease.phase is Phase.FREEZING]:
        warnings.append(f"these are still being frozen: {some(id_ranges(under_way))}")
    return Changes(done, sorted({*asked.run_ids, *asked.skipped} - set(done)), warnings)


def _await_none_in(phase: Phase, store: Store, ids: set[int], most_s: float, wait: Callable[[], None]) -> list[Lease]:
    """Returns the runs' leases once none that has a worker is in the phase, or the time is up."""
    deadline = time.monotonic() + most_s
    while time.monotonic() < deadline:
        with contextlib.suppress(Unavailable):
            board = store.board.read()
            online, leases = {gpu.key for gpu in board.gpus if gpu.online}, _leases_of(ids, board)
            if not any(lease.phase is phase and lease.worker in online for lease in leases):
                return leases
        wait()
    return _leases_of(ids, store.board.read())


def _leases_of(ids: set[int], board: Board) -> list[Lease]:
    return [lease for lease in board.leases if lease.run in ids]
