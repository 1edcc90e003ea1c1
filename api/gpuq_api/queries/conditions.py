"""The running runs that are not simply at work. Every member may know these."""

from dataclasses import dataclass

from gpuq.model import Board, Lease, Phase
from gpuq.views.codes import ReasonCode, State
from gpuq_api.hub import Hub


@dataclass(frozen=True)
class Condition:
    run: int
    sweep: int | None
    condition: ReasonCode  # frozen, backed_off or quiet


def frozen_runs(board: Board) -> set[int]:
    return {lease.run for lease in board.leases if lease.phase is Phase.FROZEN}


def with_frozen_apart(counts: dict[str, int], frozen: int) -> dict[str, int]:
    """Counts by state, in which `frozen` is taken out of `running`."""
    frozen = min(frozen, counts[State.RUNNING])  # the two were not read at one moment
    return counts | {State.RUNNING.value: counts[State.RUNNING] - frozen, "frozen": frozen}


def conditions_of(board: Board, hub: Hub) -> list[Condition]:
    return [Condition(lease.run, lease.sweep, code) for lease in board.leases if (code := _condition(lease, hub))]


def _condition(lease: Lease, hub: Hub) -> ReasonCode | None:
    if lease.phase is Phase.FROZEN:
        return ReasonCode.FROZEN
    activity = hub.activity(lease.worker, lease.run, lease.attempt)
    if activity and activity.is_paused:
        return ReasonCode.BACKED_OFF
    return ReasonCode.QUIET if lease.quiet else None
