"""What Slurm's listing says of a job, and what the end of a job means for the next. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpuq.slurm.cluster.ledger import PENDING, RUNNING, UNLISTED, Dismissal, Job, Ledger
from gpuq.slurm.cluster.programs import REQUEUED, SqueueRow

MAX_FAILURES = 3
# A job that can't reach the store gives up by itself. This is for one that hangs.
CONNECT_S = 600
_FAILED = ("FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY")
# Slurm's reasons for a pending job that it has requeued and will not start by itself.
_HELD_AFTER_REQUEUE = ("requeued held", "requeued in held state", "JobHoldMaxRequeue")
# Slurm's words for a cap on queued jobs, which passes as the user's other jobs end.
_JOB_CAP_ERRORS = ("MaxSubmitJob", "GrpSubmitJob")


@dataclass(frozen=True)
class JobEnd:
    """What is known of a job that is over, beside Slurm's state."""

    had_a_run: bool
    are_jobs_wanted: bool
    log_tail: str
    log: str


def update_from_listing(job: Job, listing: Sequence[SqueueRow], now: float) -> Job:
    """Returns the job as squeue lists it. Its script's name identifies it even if its id was never heard."""
    found = [each for each in listing if f"gpuq-{job.ticket}.sh" in each.script]
    found = found or [each for each in listing if each.id == job.id and each.cluster in (None, job.clusters)]
    # In a federation, the clusters that did not get to run the job list it as revoked.
    listed = min(found, key=lambda each: each.state == "REVOKED", default=None)
    if listed is None:
        return replace(job, state=UNLISTED, reason=None)
    reason = None if listed.reason == "None" else listed.reason
    job = replace(job, id=listed.id, clusters=listed.cluster or job.clusters, reason=reason, refusal=None)
    if _is_requeued(job, listed):
        is_late = job.is_late or not (job.has_connected or job.dismissal)
        state = listed.state if listed.state in REQUEUED else "REQUEUED"
        return replace(job, state=state, reason=reason or state, dismissal=Dismissal.CANCEL, is_late=is_late)
    since = (job.running_since or now) if listed.state == RUNNING else None
    job = replace(job, state=listed.state, running_since=since)
    if since and now - since > CONNECT_S and not job.has_connected:
        return replace(job, dismissal=Dismissal.CANCEL, is_late=True)
    return job


def _is_requeued(job: Job, listed: SqueueRow) -> bool:
    """Whether Slurm has requeued the job, which then holds a place in vain: it leaves at once if it starts again."""
    if listed.state != PENDING:
        return listed.state in REQUEUED
    has_run = job.has_connected or job.running_since is not None
    return has_run or any(words in listed.reason for words in _HELD_AFTER_REQUEUE)


def record_job_end(ledger: Ledger, job: Job, ending: JobEnd) -> Ledger:
    """Returns the ledger without the job. After too many failures in a row, it asks for no more."""
    ledger = ledger.without(job)
    if job.refusal and any(words in job.refusal for words in _JOB_CAP_ERRORS):
        return replace(ledger, error=f"waiting for room under Slurm's cap on jobs: {job.refusal}")
    if not ledger.is_active:
        return ledger
    failure = _failure(job, ending)
    if failure is None:
        return replace(ledger, failures=0, error=None) if ending.had_a_run else ledger
    if ledger.failures + 1 < MAX_FAILURES:
        return replace(ledger, failures=ledger.failures + 1, error=failure)
    jobs = tuple(replace(each, dismissal=Dismissal.GIVE_BACK) if each.is_expected else each for each in ledger.jobs)
    error = f"stopped after {MAX_FAILURES} jobs in a row failed. The last: {failure}"
    return replace(ledger, is_active=False, jobs=jobs, error=error)


def _failure(job: Job, ending: JobEnd) -> str | None:
    if job.id is None:  # with no refusal, the service was stopped before it could ask
        return job.refusal and f"sbatch refused the job: {job.refusal}"
    if job.dismissal and not job.is_late:
        return None
    state = job.state + (f", {job.reason}" if job.reason else "")
    if not job.has_connected and not ending.had_a_run:
        what = f"never connected ({state})"
    elif job.state in _FAILED:
        what = f"failed ({state})"
    elif not ending.had_a_run and ending.are_jobs_wanted:
        what = "could take none of the waiting runs"
    else:
        return None
    if ending.log_tail:
        return f"job {job.id} {what}: {ending.log_tail}"
    hint = ". The nodes must be able to write there" if job.state in (*_FAILED, UNLISTED) else ""
    return f"job {job.id} {what}, and left nothing in {ending.log}{hint}"
