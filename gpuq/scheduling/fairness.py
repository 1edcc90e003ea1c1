"""Whose turn it is on a shared queue, and what their caps still allow. A private queue has one person and no cap."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuq.model import Board, Limits, Person, Phase, Shape
from gpuq.scheduling.booking import Booking, leased_bookings

# Each takes a thread and a process, and no GPU, so one person could otherwise have any number of them hang.
MAX_RETURNING = 16


class Turn(NamedTuple):
    """A person's place in the fair order. The lowest goes first."""

    is_beyond_cap: bool
    held: float  # GPUs, by weight
    used: float  # recent GPU-seconds, by weight
    waits_since: int  # the oldest of the runs that are next for the person


@dataclass
class Holdings:
    """What one person holds, and their limits."""

    limits: Limits
    recent_gpu_s: float = 0
    has_full_logs: bool = False
    full_directory_on: tuple[str, ...] = ()  # of the hosts that are up
    gpus: float = 0  # a shared one counts by its fraction
    cpu_runs: int = 0
    returning: int = 0  # runs that have vacated what they held, and whose files are still being moved back
    # A cap counts whole GPUs, since nobody else can use one that is shared.
    keys: dict[str, int] = field(default_factory=dict)  # how many of their runs are on each GPU
    firm_keys: dict[str, int] = field(default_factory=dict)  # likewise, of those that are not pre-emptible

    @property
    def is_blocked(self) -> bool:
        """Whether none of their runs may start."""
        return self.has_full_logs or self.returning >= MAX_RETURNING or bool(self.full_directory_on)

    @property
    def cap(self) -> float:
        return math.inf if self.limits.max_gpus is None else self.limits.max_gpus

    @property
    def held(self) -> float:
        return round(self.gpus / self.limits.weight, 6)

    def count(self, booking: Booking, change: int) -> None:
        """Adds a booking with 1, and takes it away with -1."""
        self.gpus += change * len(booking.gpu_keys) * booking.gpu_share
        self.cpu_runs += change * booking.is_cpu_run
        for runs_by_key in (self.keys,) if booking.shape.preemptible else (self.keys, self.firm_keys):
            for key in booking.gpu_keys:
                if runs := runs_by_key.pop(key, 0) + change:
                    runs_by_key[key] = runs

    def further_gpus(self, shape: Shape) -> float:
        """How many GPUs a run may take that they don't hold yet."""
        return math.inf if shape.preemptible else max(0, self.cap - len(self.firm_keys))

    def is_capped(self, shape: Shape) -> bool:
        return self.further_gpus(shape) < shape.gpus


class FairOrder:
    """Each person's holdings and turn. A caller that has the bookings of the board's leases passes them."""

    def __init__(self, board: Board, leased: list[Booking] | None = None) -> None:
        self._board = board
        self._holdings: dict[str | None, Holdings] = {None: Holdings(Limits())}
        self._waits_since: dict[str | None, int] = defaultdict(lambda: 2**63)
        for lease, booking in zip(board.leases, leased or leased_bookings(board), strict=True):
            if lease.shape.owner:
                holdings = self.of(lease.shape.owner)
                holdings.count(booking, 1)
                holdings.returning += lease.phase is Phase.RETURNING
                holdings.recent_gpu_s += len(booking.gpu_keys) * lease.gpu_share * lease.active_s(board.now)
        for lane in board.lanes:
            owner = lane.least.owner
            self._waits_since[owner] = min(self._waits_since[owner], lane.buckets[0].head[0].run)

    def of(self, owner: str | None) -> Holdings:
        if owner and owner not in self._holdings:
            limits, person = self._board.policy.limits_of(owner), self._board.people.get(owner) or Person()
            has_full_logs = person.log_bytes_left(limits) == 0
            hosts_up = {gpu.host for gpu in self._board.gpus if gpu.online} if person.full_directory_on else set()
            full_on = tuple(host for host in person.full_directory_on if host in hosts_up)
            self._holdings[owner] = Holdings(limits, person.recent_gpu_s(self._board.now), has_full_logs, full_on)
        return self._holdings[owner]

    def turn(self, shape: Shape) -> Turn:
        """The turn of the run's owner, which only grows as runs are added. Among runs without a GPU, each is one."""
        if shape.owner is None:
            return Turn(False, 0, 0, 0)
        own = self.of(shape.owner)
        weight, is_beyond_cap = own.limits.weight, shape.gpus > 0 and len(own.keys) + shape.gpus > own.cap
        held = own.held if shape.gpus else own.held + own.cpu_runs / weight
        return Turn(is_beyond_cap, held, own.recent_gpu_s / weight, self._waits_since[shape.owner])

    def line(self) -> list[str]:
        """The people who wait for a GPU and whom no limit holds, in their order."""
        shapes = [lane.least for lane in self._board.lanes if lane.least.gpus and not self.is_held_back(lane.least)]
        return list(dict.fromkeys(shape.owner for shape in sorted(shapes, key=self.turn) if shape.owner))

    def is_held_back(self, shape: Shape) -> bool:
        """Whether a limit of its owner keeps the run from taking a further GPU."""
        holdings = self.of(shape.owner)
        return holdings.is_blocked or holdings.is_capped(shape)
