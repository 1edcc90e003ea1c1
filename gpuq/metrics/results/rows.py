"""A run's row in a table of results: one step, and what to beware of."""

from collections.abc import Mapping

from gpuq.views import ReasonCode, Run, State


def metrics_of(run: Run, at: str | None) -> Mapping[str, float | None]:
    """At its ranking metric's best value, or at its last report. By default, where its objective is."""
    return run.metrics_at_best if (at or run.rank_by) == "best" and run.metrics_at_best else run.metrics


def shown_state(run: Run) -> str:
    """A run that has diverged is no plain `completed`."""
    if run.reason_code == ReasonCode.STOPPED_EARLY:
        return "stopped"
    return "diverged" if run.diverged and run.state is State.COMPLETED else run.state


def flaw_of(run: Run) -> str | None:
    """Why its numbers are not those of a whole, sound training."""
    if run.state is State.COMPLETED:
        return "diverged" if run.diverged else None
    return f"{shown_state(run)}, diverged" if run.diverged else shown_state(run)
