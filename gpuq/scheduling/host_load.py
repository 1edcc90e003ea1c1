"""What fits in a host's cores and memory. Only what runs have declared counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpuq.model import Host, Shape, Waiting
from gpuq.scheduling.booking import Booking
from gpuq.scheduling.gpu_load import Obstacle


class Resources(NamedTuple):
    cpus: float
    mem_mib: float

    def without(self, taken: "Iterable[Booking | Shape]") -> "Resources":
        cpus, mem_mib = self
        for each in taken:
            cpus, mem_mib = cpus - (each.cpus or 0), mem_mib - (each.mem_mib or 0)
        return Resources(max(0, cpus), max(0, mem_mib))

    def shortage(self, shape: Shape) -> Obstacle | None:
        if (shape.mem_mib or 0) > self.mem_mib:
            return Obstacle.NO_HOST_MEMORY
        return Obstacle.NO_CORES if (shape.cpus or 0) > self.cpus else None


@dataclass(frozen=True)
class HostReservation:
    """Cores and memory kept for a run that can't start yet, and when it will have all that it needs at the latest."""

    waiting: Waiting
    shape: Shape
    until: float


@dataclass(eq=False)
class HostLoad:
    """A host with the runs that hold some of its cores or memory, or that a plan gives some."""

    host: Host
    bookings: list[Booking] = field(default_factory=list)
    reservation: HostReservation | None = None

    @property
    def total(self) -> Resources:
        return Resources(self.host.cores, self.host.memory_mib or math.inf)

    @property
    def free(self) -> Resources:
        return self.total.without(self.bookings)

    def obstacle(self, shape: Shape, waiting: Waiting, ends_at: float) -> Obstacle | None:
        reservation = self.reservation
        if shortage := self.free.shortage(shape):
            return shortage
        if reservation is None or waiting.may_pass(reservation.waiting) or ends_at <= reservation.until < math.inf:
            return None
        if waiting.frozen_lease and self.free.shortage(reservation.shape) is Obstacle.NO_HOST_MEMORY:
            return None  # that may be waiting for this one's memory
        return self._free_beside(reservation, is_later_peer=waiting.is_peer_of(reservation.waiting)).shortage(shape)

    def without_stopping_runs(self) -> "HostLoad":
        return replace(self, bookings=[booking for booking in self.bookings if not booking.is_stopping])

    def most_admitted(self) -> Resources:
        """The most that a run may need, if it comes after the one with the reservation."""
        if self.reservation is None or self.reservation.until < math.inf:
            return self.free
        return Resources(*map(min, self.free, self._free_beside(self.reservation, is_later_peer=True)))

    def readiness(self, shape: Shape, waiting: Waiting, now: float) -> tuple[float, float]:
        """When the run will fit at the latest and, to break a tie, the newest lease of the runs before it."""
        ready_at, staying = now, sorted(self.bookings, key=lambda booking: booking.ends_at)
        while staying and self.total.without(staying).shortage(shape):
            ready_at = max(now + 1e-3, staying.pop(0).ends_at)
        return ready_at, max((each.lease for each in self.bookings if each.run < waiting.run), default=0)

    def _free_beside(self, reservation: HostReservation, *, is_later_peer: bool) -> Resources:
        """What a run may take without starving the one with the reservation.

        While that has to wait anyway, for nobody knows how long, later runs share what it will leave over.
        """
        counted = self.bookings
        if is_later_peer and reservation.until == math.inf and self.free.shortage(reservation.shape):
            counted = [booking for booking in self.bookings if booking.run > reservation.waiting.run]
        return self.total.without([reservation.shape, *counted])
