"""An attempt's right to its GPUs, from its grant to its verdict."""

from dataclasses import dataclass, field, replace

from gpuq.model.attempt import Outcome, Stop
from gpuq.model.freezing import Freezing, Setback
from gpuq.model.gpu import Allocation, GpuHealth, StoredGpu
from gpuq.model.intervals import Freeze, active_s
from gpuq.model.metrics import Decision
from gpuq.model.phases import Phase
from gpuq.model.quiet import Quiet
from gpuq.model.run import Reason, Shape, StoredRun
from gpuq.views import State


@dataclass(frozen=True)
class Claim:
    """A worker's note that it may have started the attempt, and where the record of that is."""

    record: str
    boot: str
    home: str
    cwd: str
    allocation: Allocation | None = None


@dataclass(frozen=True)
class Lease:
    """An attempt's right to its GPUs. Its id is never used again, and so fences late results."""

    id: int
    run: int
    host: str
    worker: str  # key of the GPU whose worker supervises
    shape: Shape
    gpu_keys: tuple[str, ...] = ()
    attempt: int = 0
    phase: Phase = Phase.LEASED
    started_at: float = 0
    freezes: tuple[Freeze, ...] = ()
    exclusive: bool = True
    shared: bool = False  # another run has been on one of its GPUs meanwhile
    peak_mib: int | None = None
    is_peak_steady: bool = False
    claim: Claim | None = None
    stop: Stop | None = None  # why it is to end
    decision: Decision | None = None  # behind an early stop
    preempted_for: int | None = None  # the run that it is being stopped for
    quiet: Quiet | None = None
    priority: int = 0
    sweep: int | None = None
    gpu_share: float = 1  # of each of its GPUs
    new_time_s: float | None = None  # the time limit, if it was changed since the grant. 0 is none
    revision: int = 0  # grows with each change, so that a decision can name the facts that it was made on
    # The GPUs that it has given up, while it is frozen or returning its files. `gpu_keys` is empty meanwhile.
    vacated_gpu_keys: tuple[str, ...] | None = None
    freezing: Freezing | None = None
    not_frozen: Setback | None = None  # the refusal of its last freeze
    lent_to: int | None = None  # the last run that has borrowed its GPUs
    at_rung: int | None = None  # where it waits for the rest of its sweep

    def active_s(self, now: float) -> float:
        return active_s(self.started_at, self.freezes, now)

    def as_granted(self) -> "Lease":
        """The lease with the GPUs that its attempt ran on, even if it has vacated them."""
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
