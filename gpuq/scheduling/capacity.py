"""What is free: GPUs, hosts' cores and memory, and the limits of sweeps and people.

Placement, pre-emption, the reasons for waiting and the forecast all ask this one model whether a run fits.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpuq.model import Board, Shape, StoredGpu, Waiting
from gpuq.scheduling.booking import Booking, Demand, demand_of, leased_bookings
from gpuq.scheduling.eligibility import may_serve, on_suitable_hosts, serving, with_time_for
from gpuq.scheduling.fairness import FairOrder
from gpuq.scheduling.gpu_load import GpuLoad, Obstacle, obstacle_of_worker
from gpuq.scheduling.host_load import HostLoad
from gpuq.scheduling.packing.room import HostRoom
from gpuq.scheduling.topology import best_connected, by_host, hosts_with

# What stands in a run's way on each GPU that may serve it.
Survey = list[tuple[GpuLoad, Obstacle | None]]


class Capacity:
    """Begins as the board is. `book` and `release` change it."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.loads = _empty_loads(board)
        self.hosts = {name: HostLoad(host) for name, host in board.hosts.items()}
        self.leased = leased_bookings(board)
        self.order = FairOrder(board, self.leased)
        self.open_loads = {load for load in self.loads.values() if load.is_open}
        self._room = HostRoom(board.packings) if board.packings else None
        self._runs_by_sweep: dict[str, int] = defaultdict(int)
        self._cpu_runs_by_host: dict[str, int] = defaultdict(int)
        self._cpu_runs_by_worker: dict[str, int] = defaultdict(int)
        self._eligible: dict[Shape, dict[str, GpuLoad]] = {}
        self._restricted_lanes = [lane.least for lane in board.lanes if lane.least.on or lane.least.gpu_type]
        self._wanted_by: dict[GpuLoad, int] = {}  # how many of those lanes each GPU may serve
        # Like runs come in rows. A GPU that has refused one is not tried again until a run near it leaves.
        self._last_shape: Shape | None = None
        self._last_eligible: dict[str, GpuLoad] = {}
        self._worth_trying: set[GpuLoad] = set()
        for booking in self.leased:
            self._occupy(booking)

    def book(self, booking: Booking) -> None:
        self._occupy(booking)
        if booking.shape.owner:
            self.order.of(booking.shape.owner).count(booking, 1)

    def release(self, booking: Booking) -> None:
        for key in booking.gpu_keys:
            if load := self.loads.get(key):
                load.remove(booking)
                if load.is_open:
                    self.open_loads.add(load)
                self._retry((load, *load.siblings))
        if (booking.cpus or booking.mem_mib) and booking.host in self.hosts:
            self.hosts[booking.host].bookings.remove(booking)
        if booking.shape.group or booking.is_cpu_run:
            self._count(booking, -1)
        if self._room:
            self._room.count(booking, -1)
        if booking.shape.owner:
            self.order.of(booking.shape.owner).count(booking, -1)
        if self._last_shape and (self._last_shape.gpus != 1 or self._last_shape.needs_host or self._room):
            self._retry(self._loads_by_host.get(booking.host, ()))

    def places(self, shape: Shape, waiting: Waiting) -> Iterator[Booking]:
        """Where the run can start now, the best place first.

        A caller may book each place before it takes the next. Once they are used up, asking again may find more.
        """
        if (shape.gpus and not self.open_loads) or self.is_blocked(shape):
            return
        ends_at, estimate_mib = self.latest_end(shape), self.board.estimates.get(shape.group or "")
        for loads in self._choices(shape, waiting):
            gpu, keys = loads[0].gpu, tuple([load.gpu.key for load in loads[: shape.gpus]])
            share = loads[0].share_of(demand_of(shape, gpu, estimate_mib, self.board.packings)) if keys else 1
            cpus, mem_mib = shape.cpus or 0, shape.mem_mib or 0
            yield Booking(
                waiting.run, shape, gpu.host, gpu.key, ends_at, keys, share, estimate_mib, cpus, mem_mib, not keys
            )
            if self.is_at_max_parallel(shape) or self.is_capped(shape):
                return

    def is_at_max_parallel(self, shape: Shape) -> bool:
        return shape.max_parallel is not None and self._runs_by_sweep[shape.group or ""] >= shape.max_parallel

    def is_blocked(self, shape: Shape) -> bool:
        """Whether a limit of its sweep or its owner keeps the run from starting anywhere."""
        return self.is_at_max_parallel(shape) or (shape.owner is not None and self.order.of(shape.owner).is_blocked)

    def is_capped(self, shape: Shape) -> bool:
        """Whether its owner's cap keeps the run to GPUs that they hold already, wholly or in part."""
        return shape.owner is not None and self.order.of(shape.owner).is_capped(shape)

    def eligible(self, shape: Shape) -> dict[str, GpuLoad]:
        """The GPUs, by key, that could serve the run if nothing were on them."""
        if (loads := self._eligible.get(shape)) is None:
            board = self.board
            gpus = with_time_for(shape, on_suitable_hosts(shape, serving(shape, board.gpus), board.hosts), board.now)
            loads = self._eligible[shape] = {gpu.key: self.loads[gpu.key] for gpu in gpus}
        return loads

    def survey(self, shape: Shape, waiting: Waiting) -> Survey:
        return [(load, self._obstacle(load, shape, waiting)) for load in self.eligible(shape).values()]

    def demand(self, load: GpuLoad, shape: Shape) -> Demand:
        return demand_of(shape, load.gpu, self.board.estimates.get(shape.group or ""), self.board.packings)

    def latest_end(self, shape: Shape) -> float:
        """When a run that starts now has ended at the latest."""
        return self.board.now + (shape.span_s or math.inf)

    def obstacle_to_cpu_run(self, worker: StoredGpu) -> Obstacle | None:
        is_full = self._cpu_runs_by_host[worker.host] >= self.board.hosts[worker.host].cores
        return obstacle_of_worker(worker) or (Obstacle.FULL if is_full else None)

    def _obstacle(self, load: GpuLoad, shape: Shape, waiting: Waiting) -> Obstacle | None:
        if shape.gpus:
            obstacle = load.obstacle(self.demand(load, shape))
            if obstacle is None and load.reservation and not load.admits(waiting, self.latest_end(shape)):
                obstacle = Obstacle.RESERVED
            if obstacle is None and self._room and shape.is_packed and load.bookings:
                obstacle = self._room.obstacle(shape, self.board.hosts[load.gpu.host])
        else:
            obstacle = self.obstacle_to_cpu_run(load.gpu)
        if obstacle is None and shape.needs_host:
            return self.hosts[load.gpu.host].obstacle(shape, waiting, self.latest_end(shape))
        return obstacle

    @functools.cached_property
    def _loads_by_host(self) -> dict[str, list[GpuLoad]]:
        return by_host(self.loads.values())

    def _choices(self, shape: Shape, waiting: Waiting) -> Iterable[list[GpuLoad]]:
        """The sets of GPUs that the run fits, the best first. A run without a GPU gets one whose worker supervises."""
        if shape is not self._last_shape:
            self._last_shape, self._last_eligible = shape, self.eligible(shape)
            self._worth_trying = set(self._last_eligible.values())
        if shape.gpus:
            self._worth_trying &= self.open_loads
        if len(self._worth_trying) < shape.gpus:
            return ()
        in_order = sorted(self._worth_trying, key=self._crowding if shape.gpus else self._cpu_runs)
        fitting: Iterable[GpuLoad] = (load for load in in_order if self._try(load, shape, waiting))
        if shape.gpus > 1:
            fitting = list(fitting)
            self._worth_trying = {load for of_host in hosts_with(fitting, shape.gpus) for load in of_host}
        if self.is_capped(shape):
            fitting = self._within_cap(shape, fitting)
        return best_connected(fitting, shape.gpus) if shape.gpus > 1 else ([load] for load in fitting)

    def _try(self, load: GpuLoad, shape: Shape, waiting: Waiting) -> bool:
        if obstacle := self._obstacle(load, shape, waiting):
            self._worth_trying.remove(load)
        return obstacle is None

    def _retry(self, loads: Iterable[GpuLoad]) -> None:
        self._worth_trying.update([load for load in loads if load.gpu.key in self._last_eligible])

    def _within_cap(self, shape: Shape, loads: Iterable[GpuLoad]) -> Iterator[GpuLoad]:
        """The GPUs that the run's owner holds already, and as many others as their cap allows."""
        holdings = self.order.of(shape.owner)
        further = holdings.further_gpus(shape)
        for load in loads:
            if load.gpu.key in holdings.firm_keys:
                yield load
            elif further > 0:
                further -= 1
                yield load

    def _crowding(self, load: GpuLoad) -> tuple[int, int, int, int]:
        """Orders GPUs so that runs spread before they share, and leave a GPU to those that can use no other."""
        if self._restricted_lanes and load not in self._wanted_by:
            self._wanted_by[load] = sum(may_serve(load.gpu, shape) for shape in self._restricted_lanes)
        claimed_mib = load.claimed_mib() if load.bookings or load.siblings else 0
        return len(load.bookings), self._wanted_by.get(load, 0), claimed_mib, load.position

    def _cpu_runs(self, load: GpuLoad) -> tuple[int, int, int]:
        return self._cpu_runs_by_host[load.gpu.host], self._cpu_runs_by_worker[load.gpu.key], load.position

    def _occupy(self, booking: Booking) -> None:
        """Books all but the owner's holdings, which `FairOrder` has counted for the board's leases."""
        for key in booking.gpu_keys:
            if load := self.loads.get(key):
                load.add(booking, demand_of(booking.shape, load.gpu, booking.estimate_mib, self.board.packings))
                if not load.is_open:
                    self.open_loads.discard(load)
        if (booking.cpus or booking.mem_mib) and booking.host in self.hosts:
            self.hosts[booking.host].bookings.append(booking)
        if booking.shape.group or booking.is_cpu_run:
            self._count(booking, 1)
        if self._room:
            self._room.count(booking, 1)

    def _count(self, booking: Booking, change: int) -> None:
        if booking.shape.group and not booking.is_frozen:
            self._runs_by_sweep[booking.shape.group] += change
        if booking.is_cpu_run:
            self._cpu_runs_by_host[booking.host] += change
            self._cpu_runs_by_worker[booking.worker] += change


def _empty_loads(board: Board) -> dict[str, GpuLoad]:
    loads = {gpu.key: GpuLoad(gpu, position, board.leases) for position, gpu in enumerate(board.gpus)}
    pools: dict[str, list[GpuLoad]] = {}
    for load in loads.values():
        if pool := load.gpu.hardware.memory_pool:
            pools.setdefault(pool, []).append(load)
    for members in pools.values():
        for load in members:
            load.siblings = [other for other in members if other is not load]
    return loads
