"""Which waiting runs start now, and where: a pure function of the board."""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from gpuq.model import Board, Bucket, Shape, StoredGpu, Waiting
from gpuq.scheduling.booking import Booking
from gpuq.scheduling.capacity import Capacity, Survey
from gpuq.scheduling.gpu_load import TEMPORARY_OBSTACLES, GpuLoad, Obstacle, Reservation, obstacle_of_worker
from gpuq.scheduling.host_load import HostLoad, HostReservation, Resources
from gpuq.scheduling.lanes import Contender, Room, contenders
from gpuq.scheduling.thawing import loans_first, with_thaws
from gpuq.scheduling.topology import hosts_with


@dataclass(frozen=True)
class Grant:
    run: int
    bucket: Bucket
    worker: StoredGpu
    gpus: tuple[StoredGpu, ...] = ()
    is_exclusive: bool = True
    priority: int = 0
    gpu_share: float = 1
    frozen_lease: int | None = None  # set if it is a thaw


def place(board: Board, most: float = math.inf) -> "Plan":
    """Offers room to the waiting runs in their order. After `most` grants, the plan ends as a partial one."""
    board = with_thaws(board)
    plan = Plan(board)
    has_cpu_runs = any(not lane.least.gpus for lane in board.lanes)
    if not (plan.open_loads or has_cpu_runs):
        return plan
    for contender in itertools.chain(*(contenders(lanes, plan.order) for lanes in loans_first(board))):
        if plan.is_partial or not (plan.open_loads or has_cpu_runs):
            break
        plan.offer(contender)
        plan.is_partial |= len(plan.grants) >= most
    return plan


class Plan(Capacity):
    """The grants, with what is free and what is reserved after them."""

    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self.grants: list[Grant] = []
        # The board showed only the head of a bucket, all of which starts: place again on a fresh board.
        self.is_partial = False

    @functools.cached_property
    def line(self) -> list[str]:
        """The people who still wait once the plan is complete, in their order."""
        return self.order.line()

    def offer(self, contender: Contender) -> None:
        """Starts the run, or else reserves for it and narrows what is worth a look in the rest of its lane."""
        shape, lane = contender.shape, contender.lane
        if self.is_blocked(shape) or (shape.gpus and not self.open_loads and not shape.needs_host):
            lane.rooms = []
        elif booking := next(self.places(shape, contender.waiting), None):
            self._grant(contender, booking)
        elif self.is_capped(shape):
            # It reserves nothing, but a smaller run may join its owner's others.
            lane.rooms = self._room_to_start(lane.least) if shape.vram_mib or shape.per_gpu else []
        elif shape.gpus or shape.needs_host:
            lane.has_reservation = lane.has_reservation or self._reserve(shape, contender.waiting)
            lane.rooms = self._room_to_start(lane.least)
            if not lane.has_reservation:
                lane.rooms += self._room_to_reserve(lane.least)
        else:
            lane.rooms = []

    def _grant(self, contender: Contender, booking: Booking) -> None:
        self.book(booking)
        bucket, worker = contender.bucket, self.loads[booking.worker]
        gpus = tuple([self.loads[key].gpu for key in booking.gpu_keys])
        is_exclusive = not gpus or worker.bookings[booking].is_exclusive
        priority, frozen_lease = contender.waiting.priority, contender.waiting.frozen_lease
        self.grants.append(
            Grant(booking.run, bucket, worker.gpu, gpus, is_exclusive, priority, booking.gpu_share, frozen_lease)
        )
        self.is_partial = contender.position + 1 == len(bucket.head) < bucket.size
        contender.lane.follow(contender)

    def _reserve(self, shape: Shape, waiting: Waiting) -> bool:
        """Keeps what will be ready first, so that later runs can't starve this one. Returns whether it kept any.

        No GPU is kept for a run that lacks cores or memory, unless runs that are being stopped will free those.
        """
        reservable = self._reservable(shape)
        if not shape.needs_host:
            return bool(self._reserve_gpus(shape, waiting, reservable)[0])
        hosts, ends_at = self._hosts_of(shape, (load for load, _ in reservable)), self.latest_end(shape)
        fitting = {
            each.host.name for each in hosts if not each.without_stopping_runs().obstacle(shape, waiting, ends_at)
        }
        if shape.gpus and fitting:
            on_those = [each for each in reservable if each[0].gpu.host in fitting]
            kept, until = self._reserve_gpus(shape, waiting, on_those)
            host = self.hosts[kept[0].gpu.host]
        elif ready := {each: each.readiness(shape, waiting, self.board.now) for each in hosts if not each.reservation}:
            host = min(ready, key=ready.__getitem__)
            until = ready[host][0]
        else:
            return False
        host.reservation = host.reservation or HostReservation(waiting, shape, until)
        return True

    def _hosts_of(self, shape: Shape, loads: Iterable[GpuLoad]) -> list[HostLoad]:
        """The hosts that have enough GPUs for the run among these."""
        return [self.hosts[of_host[0].gpu.host] for of_host in hosts_with(loads, shape.gpus)]

    def _reserve_gpus(self, shape: Shape, waiting: Waiting, reservable: Survey) -> tuple[list[GpuLoad], float]:
        """Keeps the GPUs that will be ready first. Returns them, and when that is."""
        ready = {load: self._readiness(load, obstacle) for load, obstacle in reservable}

        def readiness(option: list[GpuLoad]) -> tuple[float, int, float]:
            times, leases = zip(*(ready[load] for load in option), strict=True)
            return max(times), sum(time > self.board.now for time in times), max(leases)

        options = [loads[: shape.gpus] for loads in hosts_with(sorted(ready, key=ready.__getitem__), shape.gpus)]
        best = min(options, key=readiness, default=[])
        until = readiness(best)[0] if best else math.inf
        for load in best:
            load.reservation = Reservation(waiting, shape.gpus > 1, until)
        return best, until

    def _reservable(self, shape: Shape) -> Survey:
        eligible = self.eligible(shape).values()
        if not shape.gpus:
            return [(load, None) for load in eligible if not obstacle_of_worker(load.gpu)]
        survey = ((load, load.obstacle(self.demand(load, shape))) for load in eligible if load.reservation is None)
        return [(load, obstacle) for load, obstacle in survey if obstacle is None or obstacle in TEMPORARY_OBSTACLES]

    def _readiness(self, load: GpuLoad, obstacle: Obstacle | None) -> tuple[float, float]:
        """When the GPU is free at the latest, and its newest lease: breaking ties so keeps a reservation in place."""
        if obstacle is None:
            return self.board.now, 0
        ends_at = max((booking.ends_at for booking in load.bookings), default=math.inf)
        return max(ends_at, self.board.now + 1e-3), max((booking.lease for booking in load.bookings), default=0)

    def _room_to_start(self, least: Shape) -> list[Room]:
        """The largest run of this lane that might still start."""
        eligible, now = self.eligible(least), self.board.now
        if not least.gpus:
            workers = (load for load in eligible.values() if not self.obstacle_to_cpu_run(load.gpu))
            return _within(Room(), {host.most_admitted() for host in self._hosts_of(least, workers)})
        admitting = (load for load in self.open_loads if load.gpu.key in eligible and load.latest_admitted_end() > now)
        fitting = (load for load in admitting if not load.obstacle(self.demand(load, least)))
        usable = [load for of_host in hosts_with(fitting, least.gpus) for load in of_host]
        if not usable:
            return []
        sizes = (math.inf if self.demand(load, least).mib is None else load.spare_mib() for load in usable)
        room = Room(max(sizes), max(load.latest_admitted_end() for load in usable) - now + 1e-3)
        if not least.needs_host:
            return [room]
        return _within(room, {host.most_admitted() for host in self._hosts_of(least, usable)})

    def _room_to_reserve(self, least: Shape) -> list[Room]:
        """The largest run of this lane that might still reserve, as one too large for any GPU or host does not."""
        loads = [load for load, _ in self._reservable(least)] if least.vram_mib or least.needs_host else []
        by_host = hosts_with(loads, least.gpus)
        sizes = [sorted((load.largest_mib() or math.inf) for load in of_host)[-least.gpus] for of_host in by_host]
        if not sizes:
            return []
        room = Room(max(sizes) if least.vram_mib else math.inf)
        unreserved = {host.total for host in self._hosts_of(least, loads) if not host.reservation}
        return _within(room, unreserved) if least.needs_host else [room]


def _within(room: Room, of_hosts: set[Resources]) -> list[Room]:
    if not of_hosts:
        return []
    return [replace(room, cpus=max(each.cpus for each in of_hosts), mem_mib=max(each.mem_mib for each in of_hosts))]
