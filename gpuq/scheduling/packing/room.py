"""Whether a host has room for a further packed run, by what such runs were measured to use."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from gpuq.model import Host, Shape
from gpuq.model.packing import Needs, Packing
from gpuq.scheduling.booking import Booking
from gpuq.scheduling.gpu_load import Obstacle

# A run is booked with more memory than its sweep's peak, and some of the host's is left over.
MEMORY_MARGIN, USABLE_SHARE = 1.15, 0.9
# A run that keeps one core busy is measured at a little more than one.
CORES_TOLERANCE = 1.1


class HostRoom:
    """What a run declares counts in place of what was measured."""

    def __init__(self, packings: Mapping[str, Packing]) -> None:
        self._packings = packings
        self._cores: dict[str, float] = defaultdict(float)  # by host
        self._mib: dict[str, Counter[str | None]] = defaultdict(Counter)  # by host, and the group of a sweep

    def count(self, booking: Booking, change: int) -> None:
        cores, mib = self._measured(booking.shape)
        self._cores[booking.host] += change * (booking.cpus or (cores if booking.gpu_keys else 0))
        self._mib[booking.host][booking.shape.group] += change * max(booking.mem_mib, mib)

    def obstacle(self, shape: Shape, host: Host) -> Obstacle | None:
        (cores, mib), booked = self._measured(shape), self._mib[host.name]
        if mib:
            usable_mib = self._packings[shape.group or ""].usable_mib.get(host.name, math.inf)
            room_mib = min(
                USABLE_SHARE * (host.memory_mib or math.inf) - booked.total(),
                USABLE_SHARE * usable_mib - booked[shape.group],
            )
            if mib > room_mib:
                return Obstacle.NO_HOST_MEMORY_TO_SHARE
        is_past_cores = cores and self._cores[host.name] + cores > CORES_TOLERANCE * host.cores
        return Obstacle.NO_CORES_TO_SHARE if is_past_cores else None

    def _measured(self, shape: Shape) -> tuple[float, int]:
        """The cores and the memory, of those that it does not declare."""
        packing = self._packings.get(shape.group or "")
        needs = packing.needs if packing else Needs()
        return 0 if shape.cpus else needs.cores, 0 if shape.mem_mib else math.ceil(needs.host_mib * MEMORY_MARGIN)
