"""An attempt's right to its GPUs, from its grant to its verdict."""

from dataclasses import dataclass, field, replace

from gpuq.model.attempt import Outcome, Stop
from gpuq.model.gpu import Allocation, GpuHealth, StoredGpu
from gpuq.model.metrics import Decision
from gpuq.model.run import Reason, Shape, StoredRun
from gpuq.views import State


@dataclass(frozen=True)
class Claim:
    """A worker's note that it may have started the attempt, and where the record of that is."""

    record: str
    boot: str
    home: str
    cwd: str
    blank_bytes: int = 0  # the record's size for as long as no shim has written to it
    allocation: Allocation | None = None


@dataclass(frozen=True)
class Lease:
    """Its id is never used again, and so fences late results."""

    id: int
    run: int
    host: str
    worker: str  # key of the GPU whose worker supervises
    shape: Shape
    gpu_keys: tuple[str, ...] = ()
    attempt: int = 0
    started_at: float = 0
    exclusive: bool = True
    shared: bool = False  # another run has been on one of its GPUs meanwhile
    peak_mib: int | None = None
    is_peak_steady: bool = False
    claim: Claim | None = None
    stop: Stop | None = None
    decision: Decision | None = None  # behind an early stop
    preempted_for: int | None = None  # the run that it is being stopped for
    priority: int = 0
    sweep: int | None = None
    gpu_share: float = 1  # of each of its GPUs
    new_time_s: float | None = None  # the time limit, if it was changed since the grant. 0 is none
    revision: int = 0  # grows with each change, so that a decision can name the facts that it was made on
    # Set once its processes are gone, if winding it up takes long. It then holds nothing, and `gpu_keys` is empty.
    vacated_gpu_keys: tuple[str, ...] | None = None

    @property
    def is_vacated(self) -> bool:
        return self.vacated_gpu_keys is not None

    def as_granted(self) -> "Lease":
        """With the GPUs that its attempt ran on, even if it has vacated them."""
        return replace(self, gpu_keys=self.vacated_gpu_keys) if self.vacated_gpu_keys else self


@dataclass(frozen=True)
class LeaseCopy:
    """What a host keeps of a lease, to put it back should the store lose it."""

    store: str
    lease: Lease
    indices: tuple[str, ...]
    submitted_at: float


@dataclass(frozen=True)
class Assignment:
    """All that a worker needs to look after an attempt. There is no run if the attempt was given up."""

    lease: Lease
    run: StoredRun | None
    gpus: tuple[StoredGpu, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """All that follows from the end of an attempt."""

    state: State
    outcome: Outcome
    reason: Reason | None = None
    shape: Shape | None = None  # for its next attempt
    spends_retry: bool = False
    health: dict[str, GpuHealth] = field(default_factory=dict)  # of the GPUs where it changes, by key
    counts_for_sweep: bool = False
    holds_sweep: Reason | None = None
    estimate_mib: int | None = None  # for the `--vram auto` runs of its sweep
