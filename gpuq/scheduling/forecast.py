"""When waiting runs should start: the backlog played forward, at a cost that does not grow with its length.

It leaves out backfill and pre-emption, and all that is submitted later. On a shared queue, each person who waits keeps
to their present share of the GPUs. Infinity stands for "not known".
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from gpuq.model import Board, Lease, Segment, Shape, StoredGpu
from gpuq.scheduling.capacity import GpuLoad, demand_of
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.eligibility import on_suitable_hosts, serving, with_time_for
from gpuq.scheduling.fairness import FairOrder
from gpuq.scheduling.flow import Flow

MAX_SHARERS = 64
ROUNDING = 1e-6

# What runs compete for, and whose it is: a GPU's, a host's, a sweep's or a person's.
_Resource = tuple[str, str]


@dataclass(eq=False)
class _Share:
    """An amount of one resource."""

    amount: float
    free_at: float


# All that one run takes.
_Slot = list[_Share]


class Forecast:
    def __init__(self, board: Board, durations: Durations, segments: Iterable[Segment]) -> None:
        self._board, self._durations = board, durations
        self._working = [gpu for gpu in board.gpus if gpu.is_working and not gpu.condition.taken]
        self._shares: dict[_Resource, list[_Share]] = defaultdict(list)
        self._flows: dict[int, list[tuple[Segment, Flow]]] = defaultdict(list)
        self._order = FairOrder(board)
        self._weights = sum(self._order.of(owner).limits.weight for owner in {lane.least.owner for lane in board.lanes})
        for lease in board.occupying_leases:
            for resource, amount in _held_by(lease).items():
                self._shares[resource].append(_Share(amount, durations.end_of(lease)))
        for segment in sorted(segments, key=lambda segment: self._order.turn(segment.shape)):
            slots, duration = (
                self._slots(segment.shape),
                durations.of_waiting(segment.shape, segment.sweep, board.leases),
            )
            flow = Flow(list(map(_free_at, slots)), duration, segment.count)
            self._flows[segment.submission].append((segment, flow))
            for number, at in flow.free_afterwards.items():
                for share in slots[number] if at > _free_at(slots[number]) else ():
                    share.free_at = at

    def start_of(self, run: int, submission: int, priority: int) -> float:
        """Ids are taken to be spread evenly over their segment."""
        for segment, flow in self._flows.get(submission, ()):
            if segment.priority == priority and segment.first <= run <= segment.last:
                part = (run - segment.first) / max(1, segment.last - segment.first)
                return flow.start_of(round(part * (segment.count - 1)))
        return math.inf

    def room_after_all(self, shape: Shape) -> float:
        """When a run could start that came after the whole backlog."""
        return min(map(_free_at, self._slots(shape)), default=math.inf)

    def end_of_sweep(self, sweep: int, waiting: int) -> float:
        """Not known unless all of its `waiting` runs are in the part of the backlog that was played."""
        own = [(segment, flow) for found in self._flows.values() for segment, flow in found if segment.sweep == sweep]
        if sum(segment.count for segment, _ in own) < waiting:
            return math.inf
        running = (self._durations.end_of(lease) for lease in self._board.leases if lease.sweep == sweep)
        return max([*running, *(flow.end for _, flow in own)], default=math.inf)

    def _slots(self, shape: Shape) -> list[_Slot]:
        board, by_host = self._board, defaultdict(list)
        lasting = with_time_for(shape, serving(shape, self._working), board.now)
        for gpu in on_suitable_hosts(shape, lasting, board.hosts):
            by_host[gpu.host].append(gpu)
        slots: list[_Slot] = []
        for name, gpus in by_host.items():
            host = board.hosts[name]
            if shape.gpus:
                own = self._on_gpus(shape, gpus)
            else:
                own = [[share] for share in self._divide(("runs without a GPU", name), host.cores, 1, host.cores)]
            if shape.cpus:
                own = self._needing(own, ("cores", name), host.cores, shape.cpus)
            if shape.mem_mib and host.memory_mib:
                own = self._needing(own, ("memory", name), host.memory_mib, shape.mem_mib)
            slots += own
        if shape.group and shape.max_parallel:
            slots = self._needing(slots, ("sweep", shape.group), shape.max_parallel, 1)
        if shape.owner and shape.gpus and slots:
            slots = self._needing(slots, ("person", shape.owner), self._gpus_due(shape), self._gpus_in(slots[0], shape))
        return slots

    def _gpus_due(self, shape: Shape) -> float:
        holdings = self._order.of(shape.owner)
        if holdings.has_no_room:
            return 0
        weight = holdings.limits.weight
        share = len(self._working) * weight / max(weight, self._weights)
        return share if shape.preemptible else min(share, holdings.cap)

    def _gpus_in(self, slot: _Slot, shape: Shape) -> float:
        """A slot begins with its GPUs."""
        return sum(share.amount for share in slot[: shape.gpus])

    def _on_gpus(self, shape: Shape, gpus: list[StoredGpu]) -> list[_Slot]:
        shares = []
        for gpu in gpus:
            load, demand = GpuLoad(gpu), demand_of(shape, gpu, self._board.estimates.get(shape.group or ""))
            if load.obstacle(demand) is None:
                shares += self._divide(("gpu", gpu.key), 1, load.share_of(demand), demand.per_gpu or MAX_SHARERS)
        shares.sort(key=lambda share: share.free_at)
        return [shares[first : first + shape.gpus] for first in range(0, len(shares) - shape.gpus + 1, shape.gpus)]

    def _needing(self, slots: list[_Slot], resource: _Resource, capacity: float, amount: float) -> list[_Slot]:
        """Those of the slots for which the resource has that amount too."""
        shares = self._divide(resource, capacity, amount, len(slots))
        return [[*slot, share] for slot, share in zip(sorted(slots, key=_free_at), shares, strict=False)]

    def _divide(self, resource: _Resource, capacity: float, amount: float, most: int) -> list[_Share]:
        """Cuts shares of that amount from the resource, in the order in which it becomes free."""
        earlier = sorted(self._shares[resource], key=lambda share: share.free_at)
        loose = _Share(capacity - sum(share.amount for share in earlier), self._board.now)
        cut: list[_Share] = []
        while len(cut) < most:
            if loose.amount >= amount - ROUNDING:
                cut.append(_Share(amount, loose.free_at))
                loose.amount -= amount
            elif earlier:
                freed = earlier.pop(0)
                loose = _Share(loose.amount + freed.amount, freed.free_at)
            else:
                break
        self._shares[resource] = [*cut, *earlier, loose] if loose.amount > ROUNDING else [*cut, *earlier]
        return cut


def _held_by(lease: Lease) -> dict[_Resource, float]:
    shape = lease.shape
    held: dict[_Resource, float] = {("gpu", key): lease.gpu_share for key in lease.gpu_keys}
    held["runs without a GPU", lease.host] = 0 if lease.gpu_keys else 1
    held["cores", lease.host], held["memory", lease.host] = shape.cpus or 0, shape.mem_mib or 0
    held["sweep", shape.group or ""] = 1 if shape.group else 0
    held["person", shape.owner or ""] = shape.gpus * lease.gpu_share if shape.owner else 0
    return {resource: amount for resource, amount in held.items() if amount}


def _free_at(slot: _Slot) -> float:
    return max(share.free_at for share in slot)
