"""Everything that placement looks at."""

from dataclasses import dataclass, field

from gpuq.model.gpu import Host, StoredGpu
from gpuq.model.lease import Lease
from gpuq.model.packing import Packing
from gpuq.model.people import Person, Policy
from gpuq.model.phases import Phase
from gpuq.model.run import Shape


@dataclass(frozen=True)
class Waiting:
    """A run that is ready to start."""

    run: int
    priority: int
    owner: str | None = None
    frozen_lease: int | None = None  # set if it waits for its thaw

    @property
    def rank(self) -> tuple[int, int]:
        """Its place among its owner's runs. The lowest goes first."""
        return -self.priority, self.run

    def may_pass(self, reserver: "Waiting") -> bool:
        """Whether it may ignore that run's reservation. Another person's always binds: the fair order made it."""
        return self.owner == reserver.owner and self.rank <= reserver.rank

    def is_peer_of(self, other: "Waiting") -> bool:
        return (self.owner, self.priority) == (other.owner, other.priority)


@dataclass(frozen=True)
class Bucket:
    """The runs of one shape that are ready to start: how many, and the first few."""

    shape: Shape
    size: int
    head: tuple[Waiting, ...]
    name: str = ""  # in the store


@dataclass(frozen=True)
class Lane:
    """The runs that the same GPUs can serve. Its buckets are in the order of their first runs."""

    least: Shape
    buckets: tuple[Bucket, ...]


@dataclass(frozen=True)
class Segment:
    """Runs of one submission that follow each other in a bucket."""

    shape: Shape
    submission: int
    priority: int
    first: int
    last: int
    count: int
    sweep: int | None = None

    @property
    def rank(self) -> tuple[int, int]:
        return Waiting(self.first, self.priority).rank


@dataclass(frozen=True)
class Board:
    """The queue at one instant. GPUs are in the order of host and index."""

    now: float
    gpus: tuple[StoredGpu, ...]
    leases: tuple[Lease, ...] = ()
    lanes: tuple[Lane, ...] = ()
    hosts: dict[str, Host] = field(default_factory=dict)
    estimates: dict[str, int] = field(default_factory=dict)  # peak MiB of `--vram auto` groups
    people: dict[str, Person] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)
    last_lease: int = 0
    chores: int = 0
    staged: int = 0
    deferred: int = 0  # of those, the runs that wait only for their begin time
    packings: dict[str, Packing] = field(default_factory=dict)  # by group

    @property
    def occupying_leases(self) -> list[Lease]:
        """The leases that hold GPUs or cores: all but those that are only returning their files."""
        return [lease for lease in self.leases if lease.phase is not Phase.RETURNING]
