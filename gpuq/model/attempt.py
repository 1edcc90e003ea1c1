"""One try of a run, and how it ended."""

import enum
from dataclasses import dataclass

from gpuq.model.intervals import Freeze, active_s
from gpuq.views import Cause, State


class Stop(enum.StrEnum):
    """Why a running attempt has been told to end."""

    CANCEL = "cancel"
    REQUEUE = "requeue"
    EARLY = "early"
    PREEMPT = "preempt"
    IDLE = "idle"  # for max_idle
    ABANDON = "abandon"


class Loss(enum.StrEnum):
    """What cut an attempt short, or took its exit status away."""

    REBOOT = "reboot"
    SHUTDOWN = "shutdown"
    RECORD_DAMAGED = "record_damaged"
    SNAPSHOT_DAMAGED = "snapshot_damaged"
    SHIM_KILLED = "shim_killed"
    GIVEN_UP = "given_up"
    FREEZING_FAILED = "freezing_failed"


@dataclass(frozen=True)
class Reach:
    """How far an attempt has got, by its own account. What it does not show is 0."""

    share: float = 0
    epoch: float = 0
    step: float = 0


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended. No cause means that it completed."""

    cause: Cause | None = None
    exit_code: int | None = None
    signal: int | None = None
    evidence: str | None = None  # a line of its log, or why it could not start
    loss: Loss | None = None
    time_limit_s: float | None = None  # the limit that it reached
    mem_limit_mib: int | None = None  # likewise
    was_told_to_stop: bool = False  # a request to stop reached its command
    preempted_for: int | None = None
    cut_off_by_job: int | None = None  # the Slurm job whose end was its end
    reached: Reach | None = None  # when that job ended
    has_unreturned_files: bool = False  # what it wrote in its snapshot is still there
    failed_elsewhere_too: bool = False  # with the same device error on another GPU
    duration_s: float | None = None
    log_bytes: int | None = None
    progress: float | None = None
    peak_memory_mib: int | None = None
    mean_utilization: float | None = None
    peak_host_memory_mib: int | None = None
    steps_per_s: float | None = None
    is_slow_alone: bool | None = None  # it would have reached its time limit without neighbours too
    text: str | None = None  # format 1 kept the sentence, and not all of the facts behind it


@dataclass(frozen=True)
class CodeVersion:
    """One state of a directory's code. What is not known is None."""

    id: str | None = None
    commit: str | None = None
    dirty: bool | None = None


@dataclass(frozen=True)
class StoredAttempt:
    host: str
    worker: str
    started_at: float
    gpu_keys: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()  # their indices
    home: str | None = None
    cwd: str | None = None
    ended_at: float | None = None
    outcome: Outcome | None = None
    stop: Stop | None = None
    gpu_share: float = 1
    code: CodeVersion | None = None  # at its start, unless that was the code and the commit of its submit
    freezes: tuple[Freeze, ...] = ()

    def active_s(self, now: float) -> float:
        return active_s(self.started_at, self.freezes, self.ended_at or now)


@dataclass(frozen=True)
class TimelineEntry:
    """An attempt that has ended, as the timeline keeps it."""

    run: int
    gpu_keys: tuple[str, ...]
    started_at: float
    ended_at: float
    state: State
    stop: Stop | None = None  # why gpuq ended it, if it did
    freezes: tuple[Freeze, ...] = ()
