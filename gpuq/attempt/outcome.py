"""An attempt's outcome, from its record and the end of its log."""

import signal
from dataclasses import replace
from pathlib import Path

from gpuq.attempt.record import Record
from gpuq.logs import progress
from gpuq.logs.diagnosis import diagnose
from gpuq.model import Loss, Outcome, RunOptions
from gpuq.views import Cause

# A shell reports the death of a command by one of these as an exit code, with 128 added.
_USUAL_SIGNALS = {signal.Signals[f"SIG{name}"] for name in ("INT", "ILL", "ABRT", "BUS", "FPE", "KILL", "SEGV", "TERM")}
_OF_A_GPU = (Cause.OUT_OF_MEMORY, Cause.DEVICE_ERROR, Cause.INVALID_DEVICE)


def not_started(why: str) -> Outcome:
    return Outcome(Cause.NOT_STARTED, evidence=why)


def lost(loss: Loss, log: Path, evidence: str | None = None) -> Outcome:
    return Outcome(Cause.LOST, loss=loss, evidence=evidence, progress=progress.read(log)[0])


def outcome_of(record: Record, log: Path, options: RunOptions) -> Outcome:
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
        return replace(outcome, cause=Cause.TIME_LIMIT, evidence=evidence, time_limit_s=record.time_s or options.time_s)
    is_killed = record.signal == signal.SIGKILL or record.exit_code == 128 + signal.SIGKILL
    if record.oom_killed and is_killed and not record.was_told_to_stop:
        return replace(outcome, cause=Cause.OUT_OF_HOST_MEMORY)
    is_shells_report = cause is None and (record.exit_code or 0) - 128 in _USUAL_SIGNALS
    if cause not in _OF_A_GPU and (record.signal or is_shells_report):
        cause = Cause.SIGNAL
    return replace(outcome, cause=cause or Cause.EXIT_CODE, evidence=evidence)
