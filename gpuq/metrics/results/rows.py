"""A run's row in a table of results: one step, and what to beware of."""

from collections.abc import Mapping

from gpuq.views import ReasonCode, Run, State


def metrics_of(run: Run, at: str | None) -> Mapping[str, float | None]:
    """A run's metrics at its best step or at its last. By default they are where its objective is."""
    return run.metrics_at_best if (at or run.rank_by) == "best" and run.metrics_at_best else run.metrics


def shown_state(run: Run) -> str:
    """The run's state as tables show it, with `frozen`, `stopped` and `diverged`."""
    if run.frozen_at:
        return "frozen"
    if run.reason_code == ReasonCode.STOPPED_EARLY:
        return "stopped"
    return "diverged" if run.diverged and run.state is State.COMPLETED else run.state


def flaw_of(run: Run) -> str | None:
    """Why its numbers are not those of a whole, sound training."""
    if run.state is State.COMPLETED:
        return "diverged" if run.diverged else None
    return f"{shown_state(run)}, diverged" if run.diverged else shown_state(run)
