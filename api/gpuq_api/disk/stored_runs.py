"""What a stored run tells of its files."""

from gpuq.attempt.directories import RunDirectory
from gpuq.model import StoredRun
from gpuq.sweeps.run_directory import identity_of

# A client waits a minute for an answer.
MEASURE_S = 30


def directory_of(run: StoredRun) -> RunDirectory | None:
    """The run's directory. None if the run has never started, and no earlier run has left it one."""
    path, made = identity_of(run).dir, run.made_directory
    host = run.attempts[-1].host if run.attempts else made and made.host
    return RunDirectory(run.id, path, host, made) if path and host else None


def ended_log_bytes(run: StoredRun) -> int:
    """The output of the attempts that have ended."""
    outcomes = () if run.are_logs_pruned else (attempt.outcome for attempt in run.attempts)
    return sum(outcome.log_bytes or 0 for outcome in outcomes if outcome)
