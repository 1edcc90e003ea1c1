"""Which waiting runs start now, and where: a pure function of the board."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gpuq.model import Board, Bucket, Shape, StoredGpu, Waiting
from gpuq.scheduling.capacity import PASSING, Demand, GpuLoad, Obstacle, Occupant, Reservation, demand_of, loads_of
from gpuq.scheduling.eligibility import may_serve, on_suitable_hosts, serving, with_time_for
from gpuq.scheduling.fairness import FairOrder
from gpuq.scheduling.hosts import HostLoad, HostOccupant, HostReservation, Resources, host_loads_of
from gpuq.scheduling.order import Contender, Room, contenders
from gpuq.scheduling.topology import best_connected, hosts_with

# What stands in a run's way on each GPU that may serve it.
Survey = list[tuple[GpuLoad, Obstacle | None]]


@dataclass(frozen=True)
class Grant:
    run: int
    bucket: Bucket
    worker: StoredGpu
    gpus: tuple[StoredGpu, ...] = ()
    is_exclusive: bool = True
    priority: int = 0
    gpu_share: float = 1


class Plan:
    """The grants, and the GPUs as they will be after them."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.loads = loads_of(board)
        self.hosts = host_loads_of(board)
        self.order = FairOrder(board)
        self.grants: list[Grant] = []
        # The board showed only the head of a bucket, all of which starts: place again on a fresh board.
        self.is_partial = False
        self._open = {key: load for key, load in self.loads.items() if load.is_open}
        self._serving: dict[Shape, dict[str, GpuLoad]] = {}
        self._running = Counter(lease.shape.group for lease in board.leases)
        without_gpu = [lease for lease in board.occupying_leases if not lease.gpu_keys]
        self._cpu_runs_by_host = Counter(lease.host for lease in without_gpu)
        self._cpu_runs_by_worker = Counter(lease.worker for lease in without_gpu)
        self._choosy = [lane.least for lane in board.lanes if lane.least.on or lane.least.gpu_type]
        self._wanted_by: dict[GpuLoad, int] = {}  # how many of those lanes each GPU may serve

    @functools.cached_property
    def line(self) -> list[str]:
        """The people who still wait once the plan is complete, in their order."""
        return self.order.line()

    def is_at_limit(self, shape: Shape) -> bool:
        return shape.max_parallel is not None and self._running[shape.group] >= shape.max_parallel

    def survey(self, shape: Shape, waiting: Waiting) -> Survey:
        return [(load, self._obstacle(load, shape, waiting)) for load in self._serving_loads(shape).values()]

    def demand(self, load: GpuLoad, shape: Shape) -> Demand:
        return demand_of(shape, load.gpu, self.board.estimates.get(shape.group or ""))

    def offer(self, contender: Contender) -> None:
        """Starts the run, or else narrows what is worth a look in the rest of its lane."""
        shape, lane = contender.shape, contender.lane
        holdings, has_no_gpu_to_try = self.order.of(shape.owner), shape.gpus and not self._open and not shape.needs_host
        if self.is_at_limit(shape) or holdings.has_no_room or has_no_gpu_to_try:
            lane.rooms = []
        elif grant := self._grant_gpus(contender) if shape.gpus else self._grant_core(contender):
            self.grants.append(grant)
            self._running[shape.group] += 1
            holdings.add(shape, (gpu.key for gpu in grant.gpus), grant.gpu_share)
            if shape.needs_host:
                self.hosts[grant.worker.host].occupants.append(
                    HostOccupant(grant.run, Resources.of(shape), self._end(shape))
                )
            self.is_partial = contender.position + 1 == len(contender.bucket.head) < contender.bucket.size
            lane.follow(contender)
        elif holdings.is_capped(shape):  # it reserves nothing, but a smaller run may join its owner's others
            lane.rooms = self._room_to_start(lane.least) if shape.vram_mib or shape.per_gpu else []
        elif shape.gpus or shape.needs_host:
            lane.has_reservation = lane.has_reservation or self._reserve(shape, contender.waiting)
            lane.rooms = self._room_to_start(lane.least)
            if not lane.has_reservation:
                lane.rooms += self._room_to_reserve(lane.least)
        else:
            lane.rooms = []

    def _grant_gpus(self, contender: Contender) -> Grant | None:
        shape, waiting = contender.shape, contender.waiting
        eligible = self._serving_loads(shape)
        emptiest_first = sorted((load for key, load in self._open.items() if key in eligible), key=self._crowding)
        fitting = self._within_cap(shape, (load for load in emptiest_first if not self._obstacle(load, shape, waiting)))
        chosen = list(itertools.islice(fitting, 1)) if shape.gpus == 1 else best_connected(list(fitting), shape.gpus)
        if not chosen:
            return None
        chosen.sort(key=lambda load: load.gpu.order)
        for load in chosen:
            load.occupants.append(Occupant(waiting.run, self.demand(load, shape), self._end(shape)))
            if not load.is_open:
                del self._open[load.gpu.key]
        gpus, demand = tuple(load.gpu for load in chosen), chosen[0].occupants[-1].demand
        share = chosen[0].share_of(demand)
        return Grant(waiting.run, contender.bucket, gpus[0], gpus, demand.is_exclusive, waiting.priority, share)

    def _within_cap(self, shape: Shape, loads: Iterable[GpuLoad]) -> Iterator[GpuLoad]:
        """At the cap, a run has to share the GPUs that its owner holds already."""
        holdings = self.order.of(shape.owner)
        further = holdings.further_gpus(shape) if holdings.is_capped(shape) else math.inf
        for load in loads:
            if load.gpu.key in holdings.firm_keys:
                yield load
            elif further > 0:
                further -= 1
                yield load

    def _grant_core(self, contender: Contender) -> Grant | None:
        """A run without a GPU needs a core, and any worker of that host to look after it."""
        workers = [load.gpu for load, obstacle in self.survey(contender.shape, contender.waiting) if obstacle is None]
        if not workers:
            return None
        worker = min(workers, key=lambda gpu: (self._cpu_runs_by_host[gpu.host], self._cpu_runs_by_worker[gpu.key]))
        self._cpu_runs_by_host[worker.host] += 1
        self._cpu_runs_by_worker[worker.key] += 1
        return Grant(contender.waiting.run, contender.bucket, worker, priority=contender.waiting.priority)

    def _reserve(self, shape: Shape, waiting: Waiting) -> bool:
        """Keeps what will be ready first, so that later runs can't starve this one.

        No GPU is kept for a run that lacks cores or memory, unless runs that are being stopped will free those.
        """
        reservable = self._reservable(shape)
        if not shape.needs_host:
            return bool(self._reserve_gpus(shape, waiting, reservable)[0])
        hosts = self._hosts_of(shape, (load for load, _ in reservable))
        fitting = {
            each.host.name for each in hosts if not each.without_leavers().obstacle(shape, waiting, self._end(shape))
        }
        if shape.gpus and fitting:
            kept, until = self._reserve_gpus(
                shape, waiting, [each for each in reservable if each[0].gpu.host in fitting]
            )
            host = self.hosts[kept[0].gpu.host]
        elif ready := {each: each.readiness(shape, waiting, self.board.now) for each in hosts if not each.reservation}:
            host = min(ready, key=ready.__getitem__)
            until = ready[host][0]
        else:
            return False
        host.reservation = host.reservation or HostReservation(waiting, Resources.of(shape), until)
        return True

    def _hosts_of(self, shape: Shape, loads: Iterable[GpuLoad]) -> list[HostLoad]:
        """Those that have enough GPUs for the run among these."""
        return [self.hosts[of_host[0].gpu.host] for of_host in hosts_with(loads, shape.gpus)]

    def _reserve_gpus(self, shape: Shape, waiting: Waiting, reservable: Survey) -> tuple[list[GpuLoad], float]:
        """Returns those that it has kept, and when they will be ready."""
        ready = {load: self._ready_at(load, obstacle) for load, obstacle in reservable}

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
        if not shape.gpus:
            return [(load, None) for load in self._serving_loads(shape).values() if not _why_no_worker(load.gpu)]
        unreserved = (load for load in self._serving_loads(shape).values() if load.reservation is None)
        survey = ((load, load.obstacle(self.demand(load, shape))) for load in unreserved)
        return [(load, obstacle) for load, obstacle in survey if obstacle is None or obstacle in PASSING]

    def _ready_at(self, load: GpuLoad, obstacle: Obstacle | None) -> tuple[float, float]:
        """Among GPUs with no known end the one leased longest ago wins, which keeps a reservation where it is."""
        if obstacle is None:
            return self.board.now, 0
        ends_at = max((occupant.ends_at for occupant in load.occupants), default=math.inf)
        return max(ends_at, self.board.now + 1e-3), max((occupant.lease for occupant in load.occupants), default=0)

    def _room_to_start(self, least: Shape) -> list[Room]:
        eligible = self._serving_loads(least)
        if not least.gpus:
            hosts = self._hosts_of(least, (load for load in eligible.values() if not self._lack_of_a_core(load.gpu)))
            return _within(Room(), {host.room() for host in hosts})
        loads = [
            load
            for key, load in self._open.items()
            if key in eligible and load.latest_end() > self.board.now and not load.obstacle(self.demand(load, least))
        ]
        usable = [load for of_host in hosts_with(loads, least.gpus) for load in of_host]
        if not usable:
            return []
        sizes = (math.inf if self.demand(load, least).mib is None else load.spare_mib() for load in usable)
        room = Room(max(sizes), max(load.latest_end() for load in usable) - self.board.now + 1e-3)
        return _within(room, {host.room() for host in self._hosts_of(least, usable)}) if least.needs_host else [room]

    def _room_to_reserve(self, least: Shape) -> list[Room]:
        """A run too large for any GPU or host reserves nothing, and a smaller one of its lane may."""
        loads = [load for load, _ in self._reservable(least)] if least.vram_mib or least.needs_host else []
        by_host = hosts_with(loads, least.gpus)
        sizes = [sorted((load.largest_mib() or math.inf) for load in of_host)[-least.gpus] for of_host in by_host]
        if not sizes:
            return []
        room = Room(max(sizes) if least.vram_mib else math.inf)
        unreserved = {host.capacity for host in self._hosts_of(least, loads) if not host.reservation}
        return _within(room, unreserved) if least.needs_host else [room]

    def _obstacle(self, load: GpuLoad, shape: Shape, waiting: Waiting) -> Obstacle | None:
        if shape.gpus:
            obstacle = load.obstacle(self.demand(load, shape))
            if obstacle is None and not load.admits(waiting, self._end(shape)):
                obstacle = Obstacle.RESERVED
        else:
            obstacle = self._lack_of_a_core(load.gpu)
        if obstacle is None and shape.needs_host:
            return self.hosts[load.gpu.host].obstacle(shape, waiting, self._end(shape))
        return obstacle

    def _lack_of_a_core(self, worker: StoredGpu) -> Obstacle | None:
        is_full = self._cpu_runs_by_host[worker.host] >= self.board.hosts[worker.host].cores
        return _why_no_worker(worker) or (Obstacle.FULL if is_full else None)

    def _serving_loads(self, shape: Shape) -> dict[str, GpuLoad]:
        if shape not in self._serving:
            gpus = on_suitable_hosts(shape, serving(shape, self.board.gpus), self.board.hosts)
            self._serving[shape] = {gpu.key: self.loads[gpu.key] for gpu in with_time_for(shape, gpus, self.board.now)}
        return self._serving[shape]

    def _crowding(self, load: GpuLoad) -> tuple[int, int, int]:
        """Spread before stacking, and leave a GPU to the runs that can use no other."""
        if load not in self._wanted_by:
            self._wanted_by[load] = sum(may_serve(load.gpu, shape) for shape in self._choosy)
        return len(load.occupants), self._wanted_by[load], load.claimed_mib() if load.is_memory_in_use else 0

    def _end(self, shape: Shape) -> float:
        return self.board.now + (shape.span_s or math.inf)

    @property
    def has_open_gpu(self) -> bool:
        return bool(self._open)


def _why_no_worker(gpu: StoredGpu) -> Obstacle | None:
    if not gpu.online:
        return Obstacle.OFFLINE
    if gpu.health.pause and gpu.health.pause.is_of_host:
        return Obstacle.PAUSED
    return Obstacle.ERROR if gpu.condition.host_error else None


def _within(room: Room, of_hosts: set[Resources]) -> list[Room]:
    if not of_hosts:
        return []
    return [replace(room, cpus=max(each.cpus for each in of_hosts), mem_mib=max(each.mem_mib for each in of_hosts))]


def place(board: Board, most: float = math.inf) -> Plan:
    """With `most`, the plan ends after so many grants, as a partial one."""
    plan = Plan(board)
    needs_no_gpu = any(not lane.least.gpus for lane in board.lanes)
    if not (plan.has_open_gpu or needs_no_gpu):
        return plan
    for contender in contenders(board.lanes, plan.order):
        if plan.is_partial or not (plan.has_open_gpu or needs_no_gpu):
            break
        plan.offer(contender)
        plan.is_partial |= len(plan.grants) >= most
    return plan
