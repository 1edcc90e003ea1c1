"""What freezing needs to know of an attempt, and the ways in which it can fail."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import Conflict, GpuqError
from gpuq.linux.privileges import Account
from gpuq.linux.procs import Process


@dataclass(frozen=True)
class Target:
    record: str  # the path of the attempt's record
    processes: Callable[[], list[Process]]  # all that it has now, without the shim
    gpus: Sequence[NvmlDevice] = ()
    other_gpus: Sequence[NvmlDevice] = ()  # of the host: a script may choose its own
    is_exclusive: bool = True  # it shares its GPUs with no other run
    is_mps_client: bool = False  # it was started with the way to an MPS daemon
    account: Account | None = None


class Obstacle(enum.StrEnum):
    HOST = enum.auto()  # the host has not proved freezing, as with an old driver
    MIG = enum.auto()
    MPS = enum.auto()
    SEVERAL_PROCESSES = enum.auto()
    MANAGED_MEMORY = enum.auto()
    GRAPHICS = enum.auto()
    OTHER_GPU = enum.auto()
    UNKNOWN_MEMORY = enum.auto()
    HOST_MEMORY = enum.auto()
    MEMORY_LIMIT = enum.auto()
    OTHER_USER = enum.auto()
    SUSPENDED = enum.auto()
    GPU_BUSY = enum.auto()
    DRIVER = enum.auto()
    STILL_ON_GPU = enum.auto()
    ENDING = enum.auto()


class NotFreezable(Conflict):
    """The attempt was not frozen, and goes on."""

    def __init__(self, obstacle: Obstacle, why: str) -> None:
        super().__init__(why)
        self.obstacle = obstacle


class NotThawed(Conflict):
    """The attempt is still frozen and whole, so a thaw can be tried again."""


class Unsettled(GpuqError):
    """A step is under way, or can't be finished now. The attempt keeps its GPUs until `recover` succeeds."""


class Lost(GpuqError):
    """The attempt can't go on, and its shim will end it."""
