"""Whose turn it is on a shared queue, and what their caps still allow. A private queue has one person and no cap."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuq.model import Board, Limits, Person, Phase, Shape

# Each takes a thread and a process, and no GPU, so one person could otherwise have any number of them hang.
MAX_RETURNING = 16


class Turn(NamedTuple):
    """The lowest goes first."""

    is_beyond_cap: bool
    held: float  # GPUs, by weight
    used: float  # recent GPU-seconds, by weight
    waits_since: int  # the oldest of the runs that are next for the person


@dataclass
class Holdings:
    limits: Limits
    recent_gpu_s: float = 0
    has_full_logs: bool = False
    full_directory_on: tuple[str, ...] = ()  # of the hosts that are up
    gpus: float = 0  # a shared one counts by its fraction
    runs_without_gpu: int = 0
    returning: int = 0  # runs that have vacated what they held, and whose files are still being moved back
    # A cap counts whole GPUs, since nobody else can use one that is shared.
    keys: set[str] = field(default_factory=set)
    firm_keys: set[str] = field(default_factory=set)  # those with a run that is not pre-emptible

    @property
    def has_no_room(self) -> bool:
        return self.has_full_logs or self.returning >= MAX_RETURNING or bool(self.full_directory_on)

    @property
    def cap(self) -> float:
        return math.inf if self.limits.max_gpus is None else self.limits.max_gpus

    @property
    def held(self) -> float:
        return round(self.gpus / self.limits.weight, 6)

    def add(self, shape: Shape, keys: Iterable[str], gpu_share: float) -> None:
        self.gpus += shape.gpus * gpu_share
        self.runs_without_gpu += not shape.gpus
        for key in keys:
            self.keys.add(key)
            if not shape.preemptible:
                self.firm_keys.add(key)

    def further_gpus(self, shape: Shape) -> float:
        """How many GPUs a run may take that they don't hold yet."""
        return math.inf if shape.preemptible else max(0, self.cap - len(self.firm_keys))

    def is_capped(self, shape: Shape) -> bool:
        return self.further_gpus(shape) < shape.gpus


class FairOrder:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._holdings: dict[str | None, Holdings] = {None: Holdings(Limits())}
        self._waits_since: dict[str | None, int] = defaultdict(lambda: 2**63)
        for lease in board.leases:
            if lease.shape.owner and lease.phase is Phase.RETURNING:
                self.of(lease.shape.owner).returning += 1
            elif lease.shape.owner:
                holdings = self.of(lease.shape.owner)
                holdings.add(lease.shape, lease.gpu_keys, lease.gpu_share)
                holdings.recent_gpu_s += lease.shape.gpus * lease.gpu_share * (board.now - lease.started_at)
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
        """It only ever grows as runs are added. Among runs without a GPU, each counts as one."""
        if shape.owner is None:
            return Turn(False, 0, 0, 0)
        own = self.of(shape.owner)
        weight, is_beyond_cap = own.limits.weight, shape.gpus > 0 and len(own.keys) + shape.gpus > own.cap
        held = own.held if shape.gpus else own.held + own.runs_without_gpu / weight
        return Turn(is_beyond_cap, held, own.recent_gpu_s / weight, self._waits_since[shape.owner])

    def line(self) -> list[str]:
        """The people who wait for a GPU and whom no limit holds, in their order."""
        shapes = [lane.least for lane in self._board.lanes if lane.least.gpus and not self.is_held_back(lane.least)]
        return list(dict.fromkeys(shape.owner for shape in sorted(shapes, key=self.turn) if shape.owner))

    def is_held_back(self, shape: Shape) -> bool:
        holdings = self.of(shape.owner)
        return holdings.has_no_room or holdings.is_capped(shape)
