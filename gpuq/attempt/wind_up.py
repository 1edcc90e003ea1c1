"""The work between the end of an attempt's last process and its verdict."""

from dataclasses import replace

from gpuq.attempt.local import LocalAttempt
from gpuq.errors import GpuqError
from gpuq.logs.reader import Log
from gpuq.model import Loss, Outcome
from gpuq.source.tree import DamagedTree
from gpuq.views import Cause

NOT_MEASURED = "--vram auto could not measure its GPU memory, so the runs after it get a GPU to themselves too"
OOM_KILLED = "Linux ended a process of it, as its host ran out of memory"


def wind_up(attempt: LocalAttempt, outcome: Outcome) -> Outcome:
    """Reads the last metrics, moves a snapshot's results back, and notes what the run's owner should know."""
    if attempt.metrics and attempt.run:
        attempt.metrics.finish(attempt.run, was_killed=outcome.signal is not None)
    outcome, facts = _return_files(attempt, outcome), attempt.facts
    if outcome.cause is not Cause.OUT_OF_HOST_MEMORY and facts.oom_killed:
        attempt.warnings.append(OOM_KILLED)
    if outcome.cut_off_by_job and attempt.metrics:
        outcome = replace(outcome, reached=attempt.metrics.reached())
    if not outcome.cause:
        shape = attempt.lease.shape
        if shape.auto and not shape.is_packed and attempt.lease.exclusive and not outcome.peak_memory_mib:
            attempt.warnings.append(NOT_MEASURED)
        if left := facts.left_behind:
            attempt.warnings.append(f"processes that it left in the background were ended ({left} of them)")
    return replace(outcome, log_bytes=_log_bytes(attempt))


def _return_files(attempt: LocalAttempt, outcome: Outcome) -> Outcome:
    """Moves a snapshot's results back. If they don't arrive, the attempt has not completed."""
    try:
        result = attempt.files.hand_back(attempt.lease.run, has_completed=not outcome.cause, age_s=attempt.age_s or 0)
    except DamagedTree as error:
        if not outcome.cause:
            return replace(outcome, cause=Cause.LOST, loss=Loss.SNAPSHOT_DAMAGED, evidence=str(error))
        attempt.warnings.append(str(error))
        return outcome
    attempt.warnings += result.warnings
    if result.failure is None:
        return outcome
    attempt.warnings.append(result.failure)
    if not outcome.cause:  # one that had failed already keeps its cause
        outcome = replace(outcome, cause=Cause.FILES_NOT_RETURNED, evidence=result.failure)
    return replace(outcome, has_unreturned_files=True)


def _log_bytes(attempt: LocalAttempt) -> int:
    try:
        size = Log([attempt.log]).size
    except GpuqError as error:
        attempt.warnings.append(str(error))
        return 0
    if not size and attempt.is_of_this_boot and not attempt.log.exists():
        attempt.warnings.append(f"its log {attempt.log} was deleted while it ran")
    return size
