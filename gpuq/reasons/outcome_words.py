"""How an attempt ended, in words. Each `Cause` has its case in `_words_for`, or mypy fails."""

import signal
from typing import NamedTuple, assert_never

from gpuq.base.units import show_mib, show_seconds
from gpuq.model import Loss, Outcome
from gpuq.views import Cause

PRUNE_ADVICE = "`gpuq prune --older-than 7d --logs-only` makes room"


class _Words(NamedTuple):
    sentence: str  # follows "the run" or "attempt 2"
    title: str | None = None  # of its group of failures in a report, where that is not the sentence


def outcome(ended: Outcome, host: str) -> str:
    """A sentence on how the attempt ended."""
    if ended.text is not None:
        return ended.text
    return _loss(ended, ended.loss, host) if ended.loss else _words_for(ended).sentence


def title(ended: Outcome, host: str) -> str:
    """The heading under which a report groups failures of this kind."""
    return _words_for(ended).title or outcome(ended, host)


def _words_for(ended: Outcome) -> _Words:
    status, evidence = _exit_status(ended), ended.evidence
    match ended.cause:
        case None | Cause.EXIT_CODE | Cause.LOST:
            return _Words(status)
        case Cause.EXCEPTION:
            return _Words(f"{status}: {evidence}", str(evidence))
        case Cause.SIGNAL:
            name = signal_name(ended.signal or (ended.exit_code or 128) - 128)
            if ended.signal == signal.SIGKILL:
                status += ", which is also how Linux ends a process when the host is out of memory"
            elif not ended.signal:
                status += f", which is how a shell reports {name}"
            return _Words(status, f"signal {name}")
        case Cause.OUT_OF_MEMORY:
            return _Words(f"ran out of GPU memory and {status}: {evidence}", "out of memory")
        case Cause.DEVICE_ERROR:
            return _Words(f"died with a CUDA device error and {status}: {evidence}", "CUDA device error")
        case Cause.INVALID_DEVICE:
            finding = "asked for a GPU that it was not given (its own are numbered from cuda:0)"
            return _Words(f"{finding} and {status}: {evidence}", "invalid device ordinal")
        case Cause.NOT_STARTED:
            return _Words(f"could not start: {evidence}")
        case Cause.TIME_LIMIT:
            return _Words(f"reached its time limit of {show_seconds(ended.time_limit_s or 0)}", "time limit")
        case Cause.STALLED:
            finding = "was stopped after no output, metric or change in its directory"
            return _Words(f"{finding} for {show_seconds(ended.time_limit_s or 0)} (--stall)", "stalled")
        case Cause.IDLE:
            finding = "was stopped as it did not use its GPU"
            return _Words(f"{finding} for {show_seconds(ended.time_limit_s or 0)} (max_idle)", "idle GPU")
        case Cause.OUT_OF_HOST_MEMORY:
            peak = f": it reached {show_mib(ended.peak_host_memory_mib)}" if ended.peak_host_memory_mib else ""
            finding = "was ended by Linux, as its host ran out of memory"
            if ended.mem_limit_mib is not None:
                finding = f"needed more host memory than its --mem of {show_mib(ended.mem_limit_mib)}"
            return _Words(finding + peak, "out of host memory")
        case Cause.LOG_LIMIT:
            finding = "was ended for writing more than its share of its owner's max_logs"
            return _Words(f"{finding}: {PRUNE_ADVICE}", "too much output")
        case Cause.FILES_NOT_RETURNED:
            return _Words(f"{status}, but {evidence}", "its files could not be moved back")
        case Cause.PREEMPTED:
            return _Words(f"was pre-empted for run {ended.preempted_for}")
        case _:
            assert_never(ended.cause)


def signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _exit_status(ended: Outcome) -> str:
    return f"was killed by {signal_name(ended.signal)}" if ended.signal else f"exited with code {ended.exit_code}"


def _loss(ended: Outcome, loss: Loss, host: str) -> str:
    if ended.cut_off_by_job:
        return f"was cut off by the end of Slurm job {ended.cut_off_by_job}"
    match loss:
        case Loss.GIVEN_UP:
            return f"given up while {host} was unreachable"
        case Loss.RECORD_DAMAGED:
            return f"its exit status is unknown, because {ended.evidence} was deleted or damaged"
        case Loss.SNAPSHOT_DAMAGED:
            return f"{_exit_status(ended)}, but {ended.evidence}"
        case Loss.FREEZING_FAILED:
            return f"was lost in a freeze or thaw: {ended.evidence}"
        case Loss.SHIM_KILLED:
            return "its exit status is unknown, because the shim that watched over it was killed"
    event = f"{host} rebooted" if loss is Loss.REBOOT else "its host, container or allocation was shut down"
    has_status = ended.signal or ended.exit_code is not None
    return f"{event} while it ran: it {_exit_status(ended)}" if has_status else f"{event} while it ran"
