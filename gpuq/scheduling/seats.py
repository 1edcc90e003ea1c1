"""What fits on a device."""

import enum
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuq.model import Board, Device, Shape, Waiting

AUTO_MARGIN = 1.15
# An estimate this close to the whole card leaves no room to share, and would wait on any small outside process.
AUTO_ALONE_ABOVE = 0.9


class Obstacle(enum.Enum):
    OFFLINE = enum.auto()
    ERROR = enum.auto()
    PAUSED = enum.auto()
    FOREIGN = enum.auto()
    TAKEN = enum.auto()
    BUSY = enum.auto()
    FULL = enum.auto()
    NO_MEMORY = enum.auto()
    HELD = enum.auto()


# These end without anybody's help, so it makes sense to hold a card until they do.
PASSING = (Obstacle.TAKEN, Obstacle.BUSY, Obstacle.FULL, Obstacle.NO_MEMORY)


@dataclass(frozen=True)
class Demand:
    """What a run takes of one device. With neither a count nor a size, it takes all."""

    per_gpu: int | None = None
    mib: int | None = None

    @property
    def is_exclusive(self) -> bool:
        return self.per_gpu is None and self.mib is None


@dataclass(frozen=True)
class Tenant:
    run: int
    demand: Demand
    ends_at: float
    lease: float = math.inf
    peak_mib: int = 0


@dataclass(frozen=True)
class Hold:
    """A card kept for a run that can't start yet, and when that run will start at the latest."""

    waiting: Waiting
    is_wide: bool
    until: float


@dataclass
class Seat:
    device: Device
    tenants: list[Tenant] = field(default_factory=list)
    hold: Hold | None = None

    def claimed_mib(self) -> int:
        return sum(max(self._size(tenant.demand), tenant.peak_mib) for tenant in self.tenants)

    def spare_mib(self) -> int:
        return self._capacity_mib() - self.claimed_mib()

    def obstacle(self, demand: Demand) -> Obstacle | None:
        device, condition = self.device, self.device.condition
        if not device.online:
            return Obstacle.OFFLINE
        if condition.error:
            return Obstacle.ERROR
        if device.paused:
            return Obstacle.PAUSED
        if condition.taken:
            return Obstacle.TAKEN
        if condition.foreign if demand.mib is None else demand.mib > self._capacity_mib():
            return Obstacle.FOREIGN
        if not self.tenants:
            return None
        demands = [demand, *(tenant.demand for tenant in self.tenants)]
        if any(each.is_exclusive for each in demands):
            return Obstacle.BUSY
        if any(each.per_gpu is not None and len(demands) > each.per_gpu for each in demands):
            return Obstacle.FULL
        if any(each.mib for each in demands) and self._size(demand) > self.spare_mib():
            return Obstacle.NO_MEMORY
        return None

    def admits(self, waiting: Waiting, ends_at: float) -> bool:
        """Whether a run that fits may go ahead of the one that the card is held for."""
        hold = self.hold
        if hold is None or ends_at <= hold.until < math.inf:
            return True
        # Sharing goes on while a run from before the held one is still here. After that the card drains.
        return (
            not hold.is_wide
            and waiting.priority == hold.waiting.priority
            and any(tenant.run < hold.waiting.run for tenant in self.tenants)
        )

    def _capacity_mib(self) -> int:
        return (self.device.card.memory_total_mib or 0) - (self.device.condition.outside_mib or 0)

    def _size(self, demand: Demand) -> int:
        return demand.mib or (self.device.card.memory_total_mib or 0) // (demand.per_gpu or 1)


def is_named(device: Device, name: str) -> bool:
    """By index, or by UUID or a prefix of it."""
    uuid = (device.card.uuid or "").lower()
    return name == device.card.index or (len(name) > 4 and uuid.startswith(name.lower()))


def serving(shape: Shape, devices: Iterable[Device]) -> list[Device]:
    """The devices of the kind asked for, whatever is on them now.

    A type is any part of the name, but a true match puts the rest out: given an A100, `a100` does not mean
    a MIG slice of another, and given an A10, `a10` does not mean the A100.
    """
    found = [device for device in devices if may_serve(device, shape)]
    if not shape.gpu_type:
        return found
    whole = re.compile("[ _-]*".join(map(re.escape, _plain(shape.gpu_type))) + r"(?!\d)", re.IGNORECASE)
    exact = [device for device in found if whole.search(device.card.name or "")] or found
    return [device for device in exact if ":" not in device.card.index] or exact


def may_serve(device: Device, shape: Shape) -> bool:
    card = device.card
    return (
        shape.host in (None, device.host)
        and (not shape.on or any(is_named(device, name) for name in shape.on))
        and (shape.gpu_type is None or _plain(shape.gpu_type) in _plain(card.name or ""))
        and (shape.vram_mib or 0) <= (card.memory_total_mib or math.inf)
        and device.key not in shape.avoid
        and not (card.solo and shape.gpus > 1)
    )


def _plain(name: str) -> str:
    """Without case and separators, so that rtx_3090 finds "GeForce RTX 3090"."""
    return name.casefold().replace(" ", "").replace("_", "").replace("-", "")


def is_measurable(device: Device) -> bool:
    return device.card.memory_total_mib is not None and device.condition.outside_mib is not None


def demand_of(shape: Shape, device: Device, estimates: dict[str, int]) -> Demand:
    if shape.alone or ((shape.auto or shape.vram_mib) and not is_measurable(device)):
        return Demand()
    if not shape.auto:
        return Demand(shape.per_gpu, shape.vram_mib)
    mib = math.ceil(estimates.get(shape.group or "", 0) * AUTO_MARGIN)
    is_worth_sharing = 0 < mib <= (device.card.memory_total_mib or 0) * AUTO_ALONE_ABOVE
    return Demand(shape.per_gpu, mib) if is_worth_sharing else Demand()


def device_order(device: Device) -> tuple[str, list[str]]:
    return device.host, [part.zfill(6) for part in device.card.index.split(":")]


def seats_of(board: Board) -> list[Seat]:
    seats = {device.key: Seat(device) for device in sorted(board.devices, key=device_order)}
    for lease in board.leases:
        ends_at = lease.started_at + (lease.shape.span_s or math.inf)
        for key in lease.devices:
            if seat := seats.get(key):
                demand = demand_of(lease.shape, seat.device, board.estimates)
                seat.tenants.append(Tenant(lease.run, demand, ends_at, lease.id, lease.peak_mib or 0))
    return list(seats.values())
