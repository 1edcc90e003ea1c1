"""GPUs, hosts, and the health of gpuq itself."""

from dataclasses import dataclass, field

from gpuq.views.codes import Enforcement, GpuState


@dataclass(frozen=True)
class GpuProcess:
    """A process on a GPU. It has no `run` if it is not this queue's."""

    pid: int
    user: str | None = None
    command: str | None = None
    memory_mib: int | None = None
    run: int | None = None
    mps: bool = False


@dataclass(frozen=True)
class Gpu:
    """A GPU or MIG instance. It is not `verified` on a host that has no NVIDIA driver."""

    host: str
    index: str
    uuid: str | None
    name: str | None
    verified: bool
    state: GpuState
    reason: str | None
    worker_pid: int | None
    runs: list[int]
    memory_total_mib: int | None
    memory_used_mib: int | None
    utilization: int | None
    temperature_c: int | None
    power_w: float | None
    compute_mode: str | None
    mps: bool | None
    warnings: list[str]
    processes: list[GpuProcess] | None
    reason_code: str | None = None
    paused: bool = False  # also while its state is offline or error
    unexplained_memory_mib: int | None = None  # in use, and listed for no process


@dataclass(frozen=True)
class GpuList:
    """The GPUs of all hosts."""

    gpus: list[Gpu]


@dataclass(frozen=True)
class Confinement:
    """How a host keeps each run to its memory, and to its GPUs."""

    memory: Enforcement
    devices: Enforcement


@dataclass(frozen=True)
class Host:
    """What a host offers, and how much of it its runs have declared. It is `online` while it has a worker."""

    name: str
    state: str
    cpus: int
    cpus_reserved: int
    memory_mib: int | None
    memory_reserved_mib: int
    confinement: Confinement
    slurm_job: int | None = None
    ends_at: str | None = None  # when its runs have to be gone, just ahead of that job's time limit
    freezing: str = "no"  # yes, once it has proved that it can freeze GPU processes


@dataclass(frozen=True)
class SchedulerInfo:
    """The worker that places runs at the moment."""

    host: str
    pid: int


@dataclass(frozen=True)
class Status:
    """The health of the service and its store."""

    ok: bool
    version: str
    url: str
    host: str
    home: str
    service_pid: int
    redis_url: str
    redis_pid: int | None
    redis_version: str | None
    workers: int | None
    counts: dict[str, int] | None
    warnings: list[str]
    scheduler: SchedulerInfo | None = None
    shared: bool = False
    user: str | None = None  # on a shared queue: who has asked
    admin: bool | None = None
    policy: str | None = None  # where it is from, if there is one
    policy_error: str | None = None  # why its policy file is refused. The last good one is in force
    pauses: list[str] = field(default_factory=list)  # sentences, one for each reason that GPUs were paused with
