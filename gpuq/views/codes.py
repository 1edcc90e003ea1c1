"""The states and codes of runs and GPUs."""

import enum
from typing import Literal

RankBy = Literal["best", "last"]
ParamsAs = Literal["flags", "equals", "hydra", "env", "none"]


class State(enum.StrEnum):
    STAGED = "staged"
    HELD = "held"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def has_ended(self) -> bool:
        return self in (State.COMPLETED, State.FAILED, State.CANCELLED)


ENDED_STATES = tuple(state for state in State if state.has_ended)
UNENDED_STATES = tuple(state for state in State if not state.has_ended)


class Cause(enum.StrEnum):
    """Why an attempt did not complete."""

    OUT_OF_MEMORY = "out_of_memory"
    INVALID_DEVICE = "invalid_device"
    DEVICE_ERROR = "device_error"
    EXCEPTION = "exception"
    TIME_LIMIT = "time_limit"
    STALLED = "stalled"
    IDLE = "idle"
    SIGNAL = "signal"
    EXIT_CODE = "exit_code"
    NOT_STARTED = "not_started"
    LOST = "lost"
    OUT_OF_HOST_MEMORY = "out_of_host_memory"
    LOG_LIMIT = "log_limit"
    FILES_NOT_RETURNED = "files_not_returned"
    PREEMPTED = "preempted"  # never that of a run that has failed


class ReasonCode(enum.StrEnum):
    """What `reason_code` may be, besides a failed run's `Cause`. Later versions add more, so the fields are text."""

    # A staged run
    STARTING = "starting"
    WAITING_FOR_GPUS = "waiting_for_gpus"
    WAITING_FOR_CPUS = "waiting_for_cpus"
    WAITING_FOR_MEMORY = "waiting_for_memory"
    WAITING_FOR_ALLOCATION = "waiting_for_allocation"
    BEGIN_TIME = "begin_time"
    DEPENDENCY = "dependency"
    MAX_PARALLEL = "max_parallel"
    QUOTA = "quota"
    NO_SUCH_DEVICE = "no_such_device"
    NO_WORKER = "no_worker"  # also a GPU
    # A held run
    HELD = "held"
    FIRST_RUNS_FAILED = "first_runs_failed"
    MAX_FAILURES = "max_failures"
    REQUEUE_LOOP = "requeue_loop"
    STARTS_OVER = "starts_over"
    UNRETURNED_FILES = "unreturned_files"
    # A running run
    CANCELLING = "cancelling"
    REQUEUEING = "requeueing"
    PREEMPTING = "preempting"
    BACKED_OFF = "backed_off"
    FREEZING = "freezing"
    FROZEN = "frozen"
    THAWING = "thawing"
    RETURNING_FILES = "returning_files"
    QUIET = "quiet"
    UNREACHABLE = "unreachable"  # also a GPU
    # A run that has ended
    COMPLETED = "completed"
    CANCELLED = "cancelled"
    DEPENDENCY_FAILED = "dependency_failed"
    STOPPED_EARLY = "stopped_early"
    # A GPU
    GPU_ERROR = "gpu_error"
    HOST_ERROR = "host_error"
    PAUSED = "paused"
    DEVICE_ERRORS = "device_errors"
    FOREIGN = "foreign"
    OTHER_QUEUE = "other_queue"
    RESERVED = "reserved"
    UNCONFIRMED = "unconfirmed"
    UNVERIFIED = "unverified"


class GpuState(enum.StrEnum):
    FREE = "free"
    BUSY = "busy"
    FOREIGN = "foreign"
    PAUSED = "paused"
    OFFLINE = "offline"
    ERROR = "error"


class Enforcement(enum.StrEnum):
    """How a host keeps a run to what it was given."""

    CGROUP = "cgroup"
    WATCHED = "watched"
    NONE = "none"
