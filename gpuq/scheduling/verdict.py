"""What becomes of a run when one of its attempts ends."""

from collections.abc import Callable
from dataclasses import replace

from gpuq.model import Board, Lease, Outcome, StoredAttempt, StoredRun, Verdict
from gpuq.scheduling.placement import can_be_served
from gpuq.views import Cause, State

EARLY_S = 60


def judge(run: StoredRun, lease: Lease, outcome: Outcome, read_board: Callable[[], Board]) -> Verdict:
    if outcome.cause is None:
        return Verdict(State.COMPLETED, outcome.reason)
    ending = f"attempt {lease.attempt} {outcome.reason}"
    if outcome.cause is Cause.LOST and (job := run.submission.spec.slurm) and job.requeue:
        return Verdict(State.STAGED, ending)
    if outcome.cause is Cause.OUT_OF_MEMORY and lease.shared:
        return Verdict(State.STAGED, ending, replace(lease.shape, alone=True))
    if not lease.devices or not _is_early_device_error(outcome):
        return _retry_or_fail(run, outcome, ending)

    suspects = {key for attempt in run.attempts for key in _suspects(attempt)}
    if suspects - set(lease.devices):
        # The same death on a second card: the run is at fault, and no card is.
        verdict = _retry_or_fail(run, outcome, ending)
        reason = f"{verdict.reason} (the same on another GPU, so the run is at fault)"
        return replace(verdict, reason=reason, shape=replace(lease.shape, avoid=()), clears_devices=tuple(suspects))
    elsewhere = replace(lease.shape, avoid=lease.devices)
    working = [device for device in read_board().devices if device.is_working]
    if can_be_served(elsewhere, working):
        return Verdict(State.STAGED, ending, elsewhere, blames_devices=True)
    return replace(_retry_or_fail(run, outcome, ending), blames_devices=True)


def _is_early_device_error(outcome: Outcome) -> bool:
    return outcome.cause is Cause.DEVICE_ERROR and (outcome.duration_s or 0) <= EARLY_S


def _suspects(attempt: StoredAttempt) -> tuple[str, ...]:
    return attempt.devices if attempt.outcome and _is_early_device_error(attempt.outcome) else ()


def _retry_or_fail(run: StoredRun, outcome: Outcome, ending: str) -> Verdict:
    if run.retried < run.submission.spec.retries:
        return Verdict(State.STAGED, ending, spends_retry=True)
    return Verdict(State.FAILED, outcome.reason)
