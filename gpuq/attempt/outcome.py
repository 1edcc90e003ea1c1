"""An attempt's outcome, from its record and the end of its log."""

import signal
from dataclasses import replace
from pathlib import Path

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.record import Record
from gpuq.base import settings
from gpuq.logs import progress
from gpuq.logs.diagnosis import diagnose
from gpuq.model import Loss, Outcome, Phase, RunOptions
from gpuq.views import Cause

# A shell reports the death of a command by one of these as an exit code, with 128 added.
_USUAL_SIGNALS = {signal.Signals[f"SIG{name}"] for name in ("INT", "ILL", "ABRT", "BUS", "FPE", "KILL", "SEGV", "TERM")}
_OF_A_GPU = (Cause.OUT_OF_MEMORY, Cause.DEVICE_ERROR, Cause.INVALID_DEVICE)


def not_started(why: str) -> Outcome:
    return Outcome(Cause.NOT_STARTED, evidence=why)


def read_outcome(attempt: LocalAttempt) -> Outcome:
    """How an attempt has ended, once its processes are gone."""
    facts = attempt.facts
    outcome = _recorded_outcome(attempt, facts)
    if (allocation := attempt.claim.allocation) and _was_cut_off(attempt, facts):
        return replace(outcome, cause=Cause.LOST, loss=Loss.SHUTDOWN, evidence=None, cut_off_by_job=allocation.job)
    if facts.lost_to_freezing:
        return replace(outcome, cause=Cause.LOST, loss=Loss.FREEZING_FAILED, evidence=facts.lost_to_freezing)
    if facts.terminated and facts.was_told_to_stop:  # by a worker whose container is stopping
        return replace(outcome, cause=Cause.LOST, loss=Loss.SHUTDOWN, evidence=None, was_told_to_stop=True)
    return outcome


def _was_cut_off(attempt: LocalAttempt, facts: Record) -> bool:
    """Whether it ended because its Slurm job did, which may have killed the shim before that could note it."""
    if facts.error or facts.timed_out or facts.out_of_memory:
        return False
    is_unfinished = facts.phase is not Phase.RETURNING and facts.exit_code != 0
    return facts.cut_off or ((is_unfinished or facts.was_told_to_stop) and attempt.has_lost_its_allocation)


def _recorded_outcome(attempt: LocalAttempt, facts: Record) -> Outcome:
    if facts.error or facts.exit_code is not None or facts.signal or facts.timed_out or facts.out_of_memory:
        return _excused_by_shutdown(attempt, facts, command_outcome(facts, attempt.log, attempt.options))
    if not attempt.is_of_this_boot:
        return _lost(Loss.REBOOT, attempt.log)
    if not facts.shim:
        return _lost(Loss.RECORD_DAMAGED, attempt.log, attempt.claim.record)
    return _lost(Loss.SHIM_KILLED, attempt.log)


def _excused_by_shutdown(attempt: LocalAttempt, facts: Record, outcome: Outcome) -> Outcome:
    """Turns a failure into a loss if everything around the command was being stopped."""
    was_shut_down = facts.terminated or (facts.signal == signal.SIGTERM and not attempt.is_of_this_boot)
    if not was_shut_down or outcome.cause not in (Cause.SIGNAL, Cause.EXIT_CODE, Cause.EXCEPTION):
        return outcome
    has_rebooted = not attempt.is_of_this_boot and attempt.lease.host == settings.host()
    return replace(outcome, cause=Cause.LOST, loss=Loss.REBOOT if has_rebooted else Loss.SHUTDOWN)


def _lost(loss: Loss, log: Path, evidence: str | None = None) -> Outcome:
    return Outcome(Cause.LOST, loss=loss, evidence=evidence, progress=progress.read(log)[0])


def command_outcome(record: Record, log: Path, options: RunOptions) -> Outcome:
    if record.error:
        return not_started(record.error)
    share, _ = progress.read(log)
    outcome = Outcome(
        exit_code=record.exit_code,
        signal=record.signal,
        duration_s=record.duration_s,
        progress=share,
        was_told_to_stop=record.was_told_to_stop,
        peak_host_memory_mib=record.peak_host_memory_mib,
    )
    if record.log_full:
        return replace(outcome, cause=Cause.LOG_LIMIT)
    if record.out_of_memory:
        return replace(outcome, cause=Cause.OUT_OF_HOST_MEMORY, mem_limit_mib=options.mem_mib)
    if record.exit_code == 0 and not record.timed_out:
        return replace(outcome, progress=1.0 if share else share)

    cause, evidence = diagnose(log, has_gpu=options.gpus > 0)
    if record.timed_out:
        cause = Cause.STALLED if record.stalled else Cause.TIME_LIMIT
        return replace(outcome, cause=cause, evidence=evidence, time_limit_s=record.time_s or options.time_s)
    is_killed = record.signal == signal.SIGKILL or record.exit_code == 128 + signal.SIGKILL
    if record.oom_killed and is_killed and not record.was_told_to_stop:
        return replace(outcome, cause=Cause.OUT_OF_HOST_MEMORY)
    is_shells_report = cause is None and (record.exit_code or 0) - 128 in _USUAL_SIGNALS
    if cause not in _OF_A_GPU and (record.signal or is_shells_report):
        cause = Cause.SIGNAL
    return replace(outcome, cause=cause or Cause.EXIT_CODE, evidence=evidence)
