"""What follows from the end of an attempt: for its run, for its GPUs, and for its sweep."""

from collections.abc import Sequence
from dataclasses import replace

from gpuq.model import GpuHealth, Lease, Loss, Outcome, Pause, Reason, Restart, Stop, StoredGpu, StoredRun, Verdict
from gpuq.scheduling.eligibility import can_be_served
from gpuq.scheduling.packing.alone import has_failed_by_sharing
from gpuq.scheduling.starting_over import jobs_without_progress
from gpuq.views import Cause, ReasonCode, State

EARLY_S = 60
STRIKES = 3
MAX_KEPT_STRIKES = 20
FIRST_RESULTS = 5
MAX_LOST_RESTARTS = 5
MAX_QUICK_REQUEUES = 20


def judge(run: StoredRun, lease: Lease, outcome: Outcome, gpus: Sequence[StoredGpu]) -> Verdict:
    """The verdict on an attempt. `gpus` are the lease's own or, after a device error, all that the queue has."""
    verdict = _judge_ending(run, lease, outcome, gpus)
    if outcome.has_unreturned_files and verdict.state is State.STAGED:  # it would resume from an older checkpoint
        return replace(verdict, state=State.HELD, reason=Reason(ReasonCode.UNRETURNED_FILES))
    return verdict


def _judge_ending(run: StoredRun, lease: Lease, outcome: Outcome, gpus: Sequence[StoredGpu]) -> Verdict:
    if lease.peak_mib:
        outcome = replace(outcome, peak_memory_mib=max(lease.peak_mib, outcome.peak_memory_mib or 0))
    if lease.stop is Stop.REQUEUE and _is_requeued_without_end(run, outcome):
        return Verdict(State.HELD, outcome, Reason(ReasonCode.REQUEUE_LOOP, failures=MAX_QUICK_REQUEUES))
    was_not_reached = not outcome.was_told_to_stop and outcome.cause is not Cause.LOST
    if lease.stop and not (lease.stop in (Stop.PREEMPT, Stop.IDLE) and was_not_reached):
        verdict = _as_asked(lease, outcome)
        return _for_sweep(run, verdict) if lease.stop is Stop.IDLE else verdict
    if lease.gpu_keys and _is_early_device_error(outcome):
        return _after_device_error(run, lease, outcome, gpus)
    verdict = _for_run(run, lease, outcome)
    if outcome.cause is not Cause.DEVICE_ERROR:
        struck = (gpu for gpu in gpus if gpu.key in lease.gpu_keys and gpu.health.strikes)
        verdict = replace(
            verdict, health={gpu.key: replace(gpu.health, strikes=(), struck_owners=()) for gpu in struck}
        )
    return verdict if outcome.cause is Cause.LOST else _for_sweep(run, verdict)


def give_up(lease: Lease) -> Verdict:
    """The verdict on a run whose host is unreachable."""
    outcome = Outcome(Cause.LOST, loss=Loss.GIVEN_UP)
    return _as_asked(lease, outcome) if lease.stop else Verdict(State.FAILED, outcome)


def _as_asked(lease: Lease, outcome: Outcome) -> Verdict:
    if lease.stop is Stop.REQUEUE:
        return Verdict(State.STAGED, outcome)
    if lease.stop is Stop.PREEMPT:
        preempted = replace(outcome, cause=Cause.PREEMPTED, loss=None, evidence=None, preempted_for=lease.preempted_for)
        return Verdict(State.STAGED, preempted)
    if lease.stop is Stop.IDLE:  # a retry would hold a GPU as idly
        limit_s = lease.quiet.max_idle_s if lease.quiet else None
        return Verdict(State.FAILED, replace(outcome, cause=Cause.IDLE, loss=None, evidence=None, time_limit_s=limit_s))
    if lease.stop is Stop.EARLY:  # a result like any other, so that later failures are not the sweep's first results
        reason = Reason(ReasonCode.STOPPED_EARLY, decision=lease.decision)
        return Verdict(State.CANCELLED, outcome, reason, counts_for_sweep=True)
    return Verdict(State.CANCELLED, outcome, Reason(ReasonCode.CANCELLED, while_running=True))


def _is_requeued_without_end(run: StoredRun, outcome: Outcome) -> bool:
    """Whether it requeues itself whatever happens. Each release grants it as many tries again."""
    durations = [outcome.duration_s or 0]
    for attempt in reversed(run.attempts):
        if attempt.outcome and attempt.stop is not Stop.REQUEUE:
            break
        durations += [attempt.outcome.duration_s or 0] if attempt.outcome else []
    return len(durations) % MAX_QUICK_REQUEUES == 0 and max(durations[:MAX_QUICK_REQUEUES]) < EARLY_S


def _for_run(run: StoredRun, lease: Lease, outcome: Outcome) -> Verdict:
    restart = run.submission.options.restart
    if outcome.cause is None:
        return Verdict(State.COMPLETED, outcome, estimate_mib=outcome.peak_memory_mib if lease.shape.auto else None)
    if outcome.cause is Cause.FILES_NOT_RETURNED:  # its work is done and kept, so a retry would only repeat it
        return Verdict(State.FAILED, outcome)
    if _was_cut_off(outcome) and restart is not Restart.NEVER and not run.submission.options.attach:
        if jobs := jobs_without_progress([*(each.outcome for each in run.attempts if each.outcome), outcome]):
            return Verdict(State.HELD, outcome, Reason(ReasonCode.STARTS_OVER, failures=jobs))
        return Verdict(State.STAGED, outcome)
    if outcome.cause is Cause.LOST and restart is Restart.ALSO_IF_LOST and _times_lost(run) < MAX_LOST_RESTARTS:
        return Verdict(State.STAGED, outcome)
    if has_failed_by_sharing(lease, outcome) and restart is not Restart.NEVER and not lease.shape.alone:
        return Verdict(State.STAGED, outcome, shape=replace(lease.shape, alone=True))
    return _retry_or_fail(run, outcome)


def _was_cut_off(outcome: Outcome) -> bool:
    """Whether gpuq or Slurm stopped it because its container or its Slurm job was ending."""
    return bool(outcome.cut_off_by_job) or (outcome.loss is Loss.SHUTDOWN and outcome.was_told_to_stop)


def _times_lost(run: StoredRun) -> int:
    outcomes = (attempt.outcome for attempt in run.attempts if attempt.outcome)
    return sum(outcome.cause is Cause.LOST and not _was_cut_off(outcome) for outcome in outcomes)


def _retry_or_fail(run: StoredRun, outcome: Outcome) -> Verdict:
    options = run.submission.options
    is_listed = not options.retry_on or outcome.cause in options.retry_on or str(outcome.exit_code) in options.retry_on
    if is_listed and run.retried < options.retries:
        return Verdict(State.STAGED, outcome, spends_retry=True)
    return Verdict(State.FAILED, outcome)


def _is_early_device_error(outcome: Outcome | None) -> bool:
    return outcome is not None and outcome.cause is Cause.DEVICE_ERROR and (outcome.duration_s or 0) <= EARLY_S


def _after_device_error(run: StoredRun, lease: Lease, outcome: Outcome, gpus: Sequence[StoredGpu]) -> Verdict:
    suspects = {key for attempt in run.attempts if _is_early_device_error(attempt.outcome) for key in attempt.gpu_keys}
    if suspects - set(lease.gpu_keys):
        # The same death on a second GPU: the run is at fault, and no GPU is.
        verdict = _retry_or_fail(run, replace(outcome, failed_elsewhere_too=True))
        cleared = {gpu.key: _without_strike(gpu.health, run.id) for gpu in gpus if run.id in gpu.health.strikes}
        return _for_sweep(run, replace(verdict, shape=replace(lease.shape, avoid=()), health=cleared))
    struck = {gpu.key: _with_strike(gpu.health, lease, outcome) for gpu in gpus if gpu.key in lease.gpu_keys}
    elsewhere = replace(lease.shape, avoid=lease.gpu_keys)
    may_restart = run.submission.options.restart is not Restart.NEVER
    # Of the hosts, only its own is known here to have the cores and memory.
    others = (gpu for gpu in gpus if gpu.is_working and (gpu.host == lease.host or not lease.shape.needs_host))
    if may_restart and can_be_served(elsewhere, others):
        return Verdict(State.STAGED, outcome, shape=elsewhere, health=struck)
    return replace(_retry_or_fail(run, outcome), health=struck)


def _with_strike(health: GpuHealth, lease: Lease, outcome: Outcome) -> GpuHealth:
    """Counts a device error against a GPU. A run can print anything, so one member's runs alone pause none."""
    strikes = tuple(sorted({*health.strikes, lease.run}))[-MAX_KEPT_STRIKES:]
    owners = tuple(sorted({*health.struck_owners, lease.shape.owner})) if lease.shape.owner else ()
    is_struck_out = health.pause is None and len(strikes) >= STRIKES and len(owners) != 1
    return GpuHealth(strikes, Pause(len(strikes), outcome.evidence) if is_struck_out else health.pause, owners)


def _without_strike(health: GpuHealth, run_id: int) -> GpuHealth:
    strikes = tuple(each for each in health.strikes if each != run_id)
    was_struck_out = health.pause is not None and health.pause.strikes is not None
    pause = None if was_struck_out and len(strikes) < STRIKES else health.pause
    return GpuHealth(strikes, pause, health.struck_owners if strikes else ())


def _for_sweep(run: StoredRun, verdict: Verdict) -> Verdict:
    """Counts a result that is the run's own doing, and holds the rest of a sweep that keeps failing."""
    if run.sweep is None or not verdict.state.has_ended:
        return verdict
    hold, limit = None, run.submission.max_failures
    if verdict.state is State.FAILED:
        ended, failed = run.sweep_results.ended + 1, run.sweep_results.failed + 1
        if limit is None and ended == failed == FIRST_RESULTS:
            hold = Reason(ReasonCode.FIRST_RUNS_FAILED, failures=failed)
        elif limit and failed % limit == 0:
            hold = Reason(ReasonCode.MAX_FAILURES, failures=failed)
    return replace(verdict, counts_for_sweep=True, holds_sweep=hold)
