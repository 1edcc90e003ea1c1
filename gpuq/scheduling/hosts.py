"""What fits in a host's cores and memory. Only what runs have declared counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpuq.model import Board, Host, Shape, Waiting
from gpuq.scheduling.capacity import Obstacle, latest_end


class Resources(NamedTuple):
    cpus: float
    mem_mib: float

    @classmethod
    def of(cls, shape: Shape) -> "Resources":
        return cls(shape.cpus or 0, shape.mem_mib or 0)

    def without(self, taken: Iterable["Resources"]) -> "Resources":
        cpus, mem_mib = self
        for each in taken:
            cpus, mem_mib = cpus - each.cpus, mem_mib - each.mem_mib
        return Resources(max(0, cpus), max(0, mem_mib))

    def lack(self, need: "Resources") -> Obstacle | None:
        if need.mem_mib > self.mem_mib:
            return Obstacle.NO_HOST_MEMORY
        return Obstacle.NO_CORES if need.cpus > self.cpus else None


@dataclass(frozen=True)
class HostOccupant:
    run: int
    need: Resources
    ends_at: float
    lease: float = math.inf
    is_leaving: bool = False


@dataclass(frozen=True)
class HostReservation:
    """Cores and memory kept for a run that can't start yet, and when it will have all that it needs at the latest."""

    waiting: Waiting
    need: Resources
    until: float


@dataclass(eq=False)
class HostLoad:
    host: Host
    occupants: list[HostOccupant] = field(default_factory=list)
    reservation: HostReservation | None = None

    @property
    def capacity(self) -> Resources:
        return Resources(self.host.cores, self.host.memory_mib or math.inf)

    @property
    def free(self) -> Resources:
        return self.capacity.without(occupant.need for occupant in self.occupants)

    def obstacle(self, shape: Shape, waiting: Waiting, ends_at: float) -> Obstacle | None:
        need, reservation = Resources.of(shape), self.reservation
        if lack := self.free.lack(need):
            return lack
        if reservation is None or waiting.may_pass(reservation.waiting) or ends_at <= reservation.until < math.inf:
            return None
        return self._beside(reservation, is_later_peer=waiting.is_peer_of(reservation.waiting)).lack(need)

    def without_leavers(self) -> "HostLoad":
        """As it will be once the runs that are being stopped are gone."""
        return replace(self, occupants=[occupant for occupant in self.occupants if not occupant.is_leaving])

    def room(self) -> Resources:
        """No run that needs more can start here, if it comes after the one with the reservation."""
        if self.reservation is None or self.reservation.until < math.inf:
            return self.free
        return Resources(*map(min, self.free, self._beside(self.reservation, is_later_peer=True)))

    def readiness(self, shape: Shape, waiting: Waiting, now: float) -> tuple[float, float]:
        """When the run will fit at the latest. Where that is not known, the host whose earlier runs are oldest wins."""
        ready_at, staying = now, sorted(self.occupants, key=lambda occupant: occupant.ends_at)
        while staying and self.capacity.without(each.need for each in staying).lack(Resources.of(shape)):
            ready_at = max(now + 1e-3, staying.pop(0).ends_at)
        return ready_at, max((each.lease for each in self.occupants if each.run < waiting.run), default=0)

    def _beside(self, reservation: HostReservation, *, is_later_peer: bool) -> Resources:
        """What a run may take without starving the one with the reservation.

        While that has to wait anyway, for nobody knows how long, later runs share what it will leave over.
        """
        counted = self.occupants
        if is_later_peer and reservation.until == math.inf and self.free.lack(reservation.need):
            counted = [occupant for occupant in self.occupants if occupant.run > reservation.waiting.run]
        return self.capacity.without([reservation.need, *(occupant.need for occupant in counted)])


def host_loads_of(board: Board) -> dict[str, HostLoad]:
    loads = {name: HostLoad(host) for name, host in board.hosts.items()}
    for lease in board.occupying_leases:
        if lease.shape.needs_host and lease.host in loads:
            occupant = HostOccupant(
                lease.run, Resources.of(lease.shape), latest_end(lease, board.now), lease.id, bool(lease.stop)
            )
            loads[lease.host].occupants.append(occupant)
    return loads
