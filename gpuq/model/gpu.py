"""GPUs and their hosts, as their workers have registered them. A MIG instance counts as a GPU."""

from dataclasses import dataclass, field
from typing import Literal

from gpuq.views import Enforcement


@dataclass(frozen=True)
class Host:
    """What a host offers, by the account of the worker that started there last."""

    name: str
    cores: int
    memory_mib: int | None = None
    memory_confinement: Enforcement = Enforcement.NONE
    device_confinement: Enforcement = Enforcement.NONE
    preempt_after_s: float = 600
    strangers: tuple[str, ...] = ()  # people of a shared queue who have no account there

    def can_hold(self, cpus: int | None, mem_mib: int | None) -> bool:
        return (cpus or 0) <= self.cores and (self.memory_mib is None or (mem_mib or 0) <= self.memory_mib)


@dataclass(frozen=True)
class Hardware:
    """A GPU as its worker found it. Without a driver only the index is known."""

    index: str
    pin: str  # what stands for it in CUDA_VISIBLE_DEVICES
    uuid: str | None = None
    name: str | None = None
    memory_total_mib: int | None = None
    solo: bool = False  # can't be combined with others in one run
    links: dict[str, int] = field(default_factory=dict)  # distance to other GPUs, by UUID
    memory_reserved_mib: int = 0  # what the driver keeps of the total
    memory_pool: str | None = None  # names the MIG GPU instance whose memory it shares with others
    minor: int | None = None  # the N of /dev/nvidiaN, which a MIG instance shares with its GPU


@dataclass(frozen=True)
class OutsideProcess:
    pid: int
    user: str | None = None
    command: str | None = None
    memory_mib: int | None = None
    run: int | None = None  # of this queue, but with no lease on the GPU


@dataclass(frozen=True)
class Outsiders:
    """What keeps exclusive runs off a GPU. With no process, the owner can't be seen."""

    processes: tuple[OutsideProcess, ...] = ()
    unexplained_mib: int | None = None


@dataclass(frozen=True)
class OtherQueue:
    """Another gpuq queue of the same machine, which is on the GPU or has waited longer for it."""

    user: str | None
    is_waiting: bool = False


@dataclass(frozen=True)
class Condition:
    """The part of a GPU's readings that placement needs. It is written only when it changes."""

    error: str | None = None
    host_error: str | None = None  # its worker can start nothing, with or without a GPU
    foreign: Outsiders | None = None
    taken: OtherQueue | None = None
    outside_mib: int | None = 0
    unattributed_mib: int = 0  # what its runs use together, where that can't be told for each
    waiting_since: int | None = None  # for its turn after that other queue
    is_exclusive_process: bool = False
    can_freeze: bool = False  # its host has proved that
    # The leases under which unexplained memory appeared. Once one has ended, it takes a new reading to free the GPU.
    unexplained_under: tuple[int, ...] = ()


@dataclass(frozen=True)
class Allocation:
    """The Slurm job that a worker is in. Runs are gone by its end, which is a little before Slurm's limit."""

    job: int
    cluster: str | None = None
    boot: str = ""  # of the node
    leader: tuple[int, ...] = ()  # pid and start time of the process that Slurm waits for there
    nodes: int = 1
    gpus: int = 1  # on this node
    lasts_s: float | None = None  # from the worker's start
    ends_at: float | None = None
    ends_at_uptime: float | None = None  # the same on the node's clock, in seconds since boot


@dataclass(frozen=True)
class WorkerInfo:
    pid: int
    name: str
    home: str
    mps_directory: str | None = None
    allocation: Allocation | None = None


@dataclass(frozen=True)
class Pause:
    """Why a GPU takes no runs: a user has paused it, or it has had `strikes` device errors in a row."""

    strikes: int | None = None
    evidence: str | None = None
    reason: str | None = None  # in the user's own words
    is_of_host: bool = False  # all of its host's GPUs were paused, so runs without one don't start either


@dataclass(frozen=True)
class GpuHealth:
    strikes: tuple[int, ...] = ()  # the runs that it has failed in a row
    pause: Pause | None = None
    struck_owners: tuple[str, ...] = ()  # of those runs, on a shared queue


@dataclass(frozen=True)
class GpuEvent:
    """A worker has joined or left, or the GPU has failed, recovered, been paused or been resumed."""

    kind: Literal["joined", "left", "failed", "recovered", "paused", "resumed"]
    at: float


@dataclass(frozen=True)
class StoredGpu:
    key: str
    host: str
    hardware: Hardware
    worker: WorkerInfo
    condition: Condition = Condition()
    health: GpuHealth = GpuHealth()
    silent: bool = False
    revision: int = 0  # grows with each change, so that a decision can name the facts that it was made on
    online: bool = True
    is_draining: bool = False  # its worker is about to leave for good, and takes no more runs
    absence: str | None = None  # why it can have no worker, as another worker of its host has found

    @property
    def error(self) -> str | None:
        return self.condition.host_error or self.condition.error

    @property
    def is_working(self) -> bool:
        """Whether it takes runs, once whoever is on it has left."""
        return self.online and not self.health.pause and not self.error

    @property
    def order(self) -> tuple[str, list[str]]:
        return self.host, [part.zfill(6) for part in self.hardware.index.split(":")]
