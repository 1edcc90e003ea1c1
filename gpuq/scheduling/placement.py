"""Which waiting runs start now, and where: a pure function of the board."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from gpuq.model import Board, Device, Shape, Waiting
from gpuq.scheduling.seats import PASSING, Demand, Hold, Obstacle, Seat, Tenant, demand_of, may_serve, seats_of, serving

UNKNOWN_DISTANCE = 100

Survey = list[tuple[Seat, Obstacle | None]]
OnBlocked = Callable[[Shape, Survey | None], None]


@dataclass(frozen=True)
class Grant:
    run: int
    shape: Shape
    worker: Device
    devices: tuple[Device, ...] = ()
    is_exclusive: bool = True


@dataclass
class Plan:
    grants: list[Grant] = field(default_factory=list)
    # The board showed only the head of a lane, all of which starts: place again on a fresh board.
    is_partial: bool = False
    held: dict[str, int] = field(default_factory=dict)  # the run for which each device is kept


def place(board: Board, on_blocked: OnBlocked = lambda shape, survey: None) -> Plan:
    """Goes through the waiting runs by priority, then age.

    `on_blocked` hears of each lane that has to wait, with what stands in its way on every device that may
    serve it, or None if it is at its limit of parallel runs.
    """
    planner, plan = _Planner(board), Plan()
    running = Counter(lease.shape.group for lease in board.leases)
    turns = [(-lane.head[0].priority, lane.head[0].run, number, 0) for number, lane in enumerate(board.lanes)]
    heapq.heapify(turns)
    while turns:
        _, _, number, position = heapq.heappop(turns)
        lane = board.lanes[number]
        shape, waiting = lane.shape, lane.head[position]
        if running[shape.group] >= (shape.max_parallel or math.inf):
            on_blocked(shape, None)
            continue
        survey = planner.survey(shape, waiting)
        grant = planner.seat(shape, waiting, survey) if shape.gpus else planner.host(shape, waiting, survey)
        if grant is None:
            on_blocked(shape, survey)
            planner.hold(shape, waiting, survey)
            continue
        plan.grants.append(grant)
        running[shape.group] += 1
        if position + 1 < len(lane.head):
            following = lane.head[position + 1]
            heapq.heappush(turns, (-following.priority, following.run, number, position + 1))
        elif lane.size > len(lane.head):
            plan.is_partial = True
            break
    plan.held = {key: seat.hold.waiting.run for key, seat in planner.seats.items() if seat.hold}
    return plan


def can_be_served(shape: Shape, devices: Iterable[Device]) -> bool:
    """Whether one host has enough devices of the right kind among these."""
    hosts = Counter(device.host for device in serving(shape, devices))
    return any(number >= shape.gpus for number in hosts.values())


class _Planner:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.seats = {seat.device.key: seat for seat in seats_of(board)}
        self.devices = [seat.device for seat in self.seats.values()]
        self.serving: dict[Shape, list[Seat]] = {}
        without_gpu = [lease for lease in board.leases if not lease.devices]
        self.cpu_runs_by_host = Counter(lease.host for lease in without_gpu)
        self.cpu_runs_by_worker = Counter(lease.worker for lease in without_gpu)
        self.choosy = [lane.shape for lane in board.lanes if lane.shape.on or lane.shape.gpu_type]

    def survey(self, shape: Shape, waiting: Waiting) -> Survey:
        if shape not in self.serving:
            self.serving[shape] = [self.seats[each.key] for each in serving(shape, self.devices)]
        return [(seat, self._obstacle(seat, shape, waiting)) for seat in self.serving[shape]]

    def seat(self, shape: Shape, waiting: Waiting, survey: Survey) -> Grant | None:
        fitting = sorted((seat for seat, obstacle in survey if obstacle is None), key=self._crowding)
        if shape.gpus == 1:
            chosen = fitting[:1]
        else:
            options = [_best_connected(seats, shape.gpus) for seats in _hosts_with(fitting, shape.gpus)]
            chosen = min(options, key=_cost, default=[])
        if not chosen:
            return None
        for seat in chosen:
            seat.tenants.append(Tenant(waiting.run, self._demand(seat, shape), self._end(shape)))
        devices = tuple(seat.device for seat, _ in survey if any(seat is each for each in chosen))
        return Grant(waiting.run, shape, devices[0], devices, chosen[0].tenants[-1].demand.is_exclusive)

    def host(self, shape: Shape, waiting: Waiting, survey: Survey) -> Grant | None:
        """A run without a GPU needs a core, and any worker of that host to look after it."""
        workers = [seat.device for seat, obstacle in survey if obstacle is None]
        if not workers:
            return None
        worker = min(workers, key=lambda each: (self.cpu_runs_by_host[each.host], self.cpu_runs_by_worker[each.key]))
        self.cpu_runs_by_host[worker.host] += 1
        self.cpu_runs_by_worker[worker.key] += 1
        return Grant(waiting.run, shape, worker)

    def hold(self, shape: Shape, waiting: Waiting, survey: Survey) -> None:
        """Keeps the cards that will be ready first, so that later runs can't starve this one."""
        if not shape.gpus:
            return
        ready: dict[str, tuple[float, float]] = {}
        for seat, obstacle in survey:
            if seat.hold is None and (obstacle is None or obstacle in PASSING):
                ready[seat.device.key] = self._ready_at(seat, obstacle)
        seats = sorted((seat for seat, _ in survey if seat.device.key in ready), key=lambda s: ready[s.device.key])

        def readiness(option: list[Seat]) -> tuple[float, int, float]:
            times, leases = zip(*(ready[seat.device.key] for seat in option), strict=True)
            return max(times), sum(time > self.board.now for time in times), max(leases)

        if options := [seats[: shape.gpus] for seats in _hosts_with(seats, shape.gpus)]:
            best = min(options, key=readiness)
            for seat in best:
                seat.hold = Hold(waiting, shape.gpus > 1, readiness(best)[0])

    def _ready_at(self, seat: Seat, obstacle: Obstacle | None) -> tuple[float, float]:
        """Among cards with no known end the one leased longest ago wins, which keeps a hold where it is."""
        if obstacle is None:
            return self.board.now, 0
        ends_at = max((tenant.ends_at for tenant in seat.tenants), default=math.inf)
        return max(ends_at, self.board.now + 1e-3), max((tenant.lease for tenant in seat.tenants), default=0)

    def _obstacle(self, seat: Seat, shape: Shape, waiting: Waiting) -> Obstacle | None:
        device = seat.device
        if shape.gpus:
            obstacle = seat.obstacle(self._demand(seat, shape))
            return obstacle or (None if seat.admits(waiting, self._end(shape)) else Obstacle.HELD)
        if not device.online:
            return Obstacle.OFFLINE
        return Obstacle.FULL if self.cpu_runs_by_host[device.host] >= device.worker.cores else None

    def _crowding(self, seat: Seat) -> tuple[int, int, int]:
        """Spread before stacking, and leave a card to the runs that can use no other."""
        return (len(seat.tenants), sum(may_serve(seat.device, shape) for shape in self.choosy), seat.claimed_mib())

    def _demand(self, seat: Seat, shape: Shape) -> Demand:
        return demand_of(shape, seat.device, self.board.estimates)

    def _end(self, shape: Shape) -> float:
        return self.board.now + (shape.span_s or math.inf)


def _hosts_with(seats: list[Seat], number: int) -> list[list[Seat]]:
    hosts: dict[str, list[Seat]] = {}
    for seat in seats:
        hosts.setdefault(seat.device.host, []).append(seat)
    return [seats for seats in hosts.values() if len(seats) >= number]


def _distance(one: Seat, other: Seat) -> int:
    return one.device.card.links.get(other.device.card.uuid or "", UNKNOWN_DISTANCE)


def _cost(seats: list[Seat]) -> tuple[int, int]:
    return sum(len(seat.tenants) for seat in seats), sum(itertools.starmap(_distance, itertools.combinations(seats, 2)))


def _best_connected(seats: list[Seat], number: int) -> list[Seat]:
    """Each card with its nearest neighbours: GPU interconnects are trees of groups, where that is exact."""

    def around(seed: Seat) -> list[Seat]:
        others = [seat for seat in seats if seat is not seed]
        return [seed, *sorted(others, key=lambda seat: (len(seat.tenants), _distance(seed, seat)))[: number - 1]]

    return min(map(around, seats), key=_cost)
