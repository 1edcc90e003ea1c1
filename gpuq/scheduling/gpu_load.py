"""What fits on a GPU, beside what is on it."""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass

from gpuq.model import Lease, StoredGpu, Waiting
from gpuq.scheduling.booking import Booking, Demand


class Obstacle(enum.IntEnum):
    """What keeps a run off a GPU. The first is the least likely to pass by itself."""

    OFFLINE = enum.auto()
    ERROR = enum.auto()
    PAUSED = enum.auto()
    FOREIGN = enum.auto()
    TAKEN = enum.auto()
    UNCONFIRMED = enum.auto()  # a run has left, and no reading has yet shown that its memory went with it
    BUSY = enum.auto()
    FULL = enum.auto()
    NO_MEMORY = enum.auto()
    RESERVED = enum.auto()
    NO_HOST_MEMORY = enum.auto()
    NO_CORES = enum.auto()
    NO_HOST_MEMORY_TO_SHARE = enum.auto()  # by what packed runs were measured to use
    NO_CORES_TO_SHARE = enum.auto()


# These end without anybody's help, so it makes sense to reserve a GPU until they do.
TEMPORARY_OBSTACLES = {Obstacle.TAKEN, Obstacle.UNCONFIRMED, Obstacle.BUSY, Obstacle.FULL, Obstacle.NO_MEMORY}


@dataclass(frozen=True)
class Reservation:
    """A GPU kept for a run that can't start yet, and when that run will start at the latest."""

    waiting: Waiting
    is_wide: bool  # it needs several GPUs
    until: float


class GpuLoad:
    """A GPU with the runs that are on it, or that a plan puts there."""

    def __init__(self, gpu: StoredGpu, position: int, leases: Iterable[Lease]) -> None:
        self.gpu, self.position = gpu, position
        self.bookings: dict[Booking, Demand] = {}
        self.reservation: Reservation | None = None
        self.siblings: list[GpuLoad] = []  # the others of its memory pool
        self.closed_by = _closed_by(gpu, leases)  # what keeps every run off it
        self.is_open = not self.closed_by  # whether any run at all might start on it
        self._demands: dict[Demand, int] = {}  # how many of the bookings have each
        self._claimed_mib = 0

    def add(self, booking: Booking, demand: Demand) -> None:
        self.bookings[booking] = demand
        self._count(booking, demand, 1)

    def remove(self, booking: Booking) -> None:
        self._count(booking, self.bookings.pop(booking), -1)

    @property
    def is_memory_in_use(self) -> bool:
        return bool(self.bookings or (self.siblings and any(sibling.bookings for sibling in self.siblings)))

    def claimed_mib(self) -> int:
        return self._claimed_mib + (sum(load._claimed_mib for load in self.siblings) if self.siblings else 0)

    def largest_mib(self) -> int:
        """The most that a run may declare if it is alone."""
        outside_mib = self.gpu.condition.outside_mib or 0
        for load in self.siblings:
            outside_mib += load.gpu.condition.outside_mib or 0
        return (self.gpu.hardware.memory_total_mib or 0) - outside_mib

    def spare_mib(self) -> int:
        """The most that a further run may declare. The driver's reserve counts once runs have to share."""
        if not self.is_memory_in_use:
            return self.largest_mib()
        in_use_mib = max(self.claimed_mib(), self.gpu.condition.unattributed_mib)
        return self.largest_mib() - self.gpu.hardware.memory_reserved_mib - in_use_mib

    def share_of(self, demand: Demand) -> float:
        """The fraction of the GPU that a run counts as, in usage and in the fair order."""
        total_mib, by_count = self.gpu.hardware.memory_total_mib, 1 / (demand.per_gpu or 1)
        if not (demand.mib and total_mib):
            return by_count
        return min(1, max(demand.mib / total_mib, by_count if demand.is_packed else 0))

    def obstacle(self, demand: Demand) -> Obstacle | None:
        """What keeps a run from fitting, leaving the reservation aside."""
        if self.closed_by:
            return self.closed_by
        is_foreign = self.gpu.condition.foreign if demand.mib is None else demand.mib > self.largest_mib()
        if is_foreign:
            return Obstacle.FOREIGN
        if not self.is_memory_in_use:
            return None
        if self.bookings and demand.is_exclusive:
            return Obstacle.BUSY
        if self.siblings and any(each.owner != demand.owner for load in self.siblings for each in load._demands):
            return Obstacle.BUSY
        is_sized = demand.mib is not None
        for other in self._demands:
            if other.is_exclusive or other.owner != demand.owner:
                return Obstacle.BUSY
            is_sized |= other.mib is not None
        if not self.is_open or len(self.bookings) >= demand.most_runs:
            return Obstacle.FULL
        return Obstacle.NO_MEMORY if is_sized and self._size_mib(demand) > self.spare_mib() else None

    def admits(self, waiting: Waiting, ends_at: float) -> bool:
        """Whether a run that fits may go ahead of the one that the GPU is reserved for."""
        reservation = self.reservation
        if reservation is None or waiting.may_pass(reservation.waiting) or ends_at <= reservation.until < math.inf:
            return True
        return waiting.is_peer_of(reservation.waiting) and self._is_still_shared(reservation)

    def latest_admitted_end(self) -> float:
        """The time by which a run must end, if it comes after the one with the reservation."""
        reservation = self.reservation
        if reservation is None or self._is_still_shared(reservation):
            return math.inf
        return reservation.until if reservation.until < math.inf else -math.inf

    def _is_still_shared(self, reservation: Reservation) -> bool:
        """Whether a run from before the waiting one is still here. Sharing goes on until then, and the GPU drains."""
        return not reservation.is_wide and any(each.run < reservation.waiting.run for each in self.bookings)

    def _size_mib(self, demand: Demand) -> int:
        """The memory that a run counts as: what it declares, or else its share."""
        hardware = self.gpu.hardware
        usable_mib = (hardware.memory_total_mib or 0) - hardware.memory_reserved_mib
        return demand.mib or usable_mib // (demand.per_gpu or 1) // (1 + len(self.siblings))

    def _count(self, booking: Booking, demand: Demand, change: int) -> None:
        self._claimed_mib += change * max(self._size_mib(demand), booking.peak_mib)
        if runs := self._demands.pop(demand, 0) + change:
            self._demands[demand] = runs
        self.is_open = not self.closed_by
        for each in self._demands:
            if len(self.bookings) >= each.most_runs:
                self.is_open = False


def _closed_by(gpu: StoredGpu, leases: Iterable[Lease]) -> Obstacle | None:
    if not gpu.online:
        return Obstacle.OFFLINE
    if gpu.condition.error or gpu.condition.host_error:
        return Obstacle.ERROR
    if gpu.health.pause:
        return Obstacle.PAUSED
    if gpu.condition.taken:
        return Obstacle.TAKEN
    under = gpu.condition.unexplained_under
    if under and set(under) - {lease.id for lease in leases if gpu.key in lease.gpu_keys}:
        return Obstacle.UNCONFIRMED
    return None


def obstacle_of_worker(gpu: StoredGpu) -> Obstacle | None:
    """What keeps the GPU's worker from supervising even a run without a GPU."""
    if not gpu.online:
        return Obstacle.OFFLINE
    if gpu.health.pause and gpu.health.pause.is_of_host:
        return Obstacle.PAUSED
    return Obstacle.ERROR if gpu.condition.host_error else None
