"""What a worker sees each second. It is broadcast and never stored, so that an idle queue writes nothing."""

from dataclasses import dataclass, field

from gpuq.model.quiet import Silence
from gpuq.views.machines import GpuProcess


@dataclass(frozen=True)
class Activity:
    """How a running attempt is getting on."""

    run: int
    attempt: int
    log_bytes: int = 0
    progress: float | None = None
    time_left_s: float | None = None
    peak_host_memory_mib: int | None = None
    steps_per_s: float | None = None
    paced_time_left_s: float | None = None  # by its measured pace
    is_paused: bool = False  # its GPU gets more done without it
    silence: Silence | None = None


@dataclass(frozen=True)
class Reading:
    gpu_key: str
    memory_used_mib: int | None = None
    utilization: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    compute_mode: str | None = None
    processes: tuple[GpuProcess, ...] | None = None
    warnings: tuple[str, ...] = ()
    activities: tuple[Activity, ...] = ()
    unexplained_mib: int | None = None  # in use, and listed for no process
    unused_s: dict[str, float] = field(default_factory=dict)  # since each attempt last used the GPU, by its lease's id
