"""When waiting runs should start: the backlog played forward, at a cost that does not grow with its length.

It leaves out backfill and pre-emption, and all that is submitted later. It is for one person's runs: where several
people wait, `fair_forecast` takes its place. Infinity stands for "not known".
"""

import bisect
import heapq
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from gpuq.model import Board, Lease, Phase, Segment, Shape, Waiting
from gpuq.model.freezing import FreezeCause
from gpuq.scheduling.booking import Booking
from gpuq.scheduling.capacity import Capacity
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.flow import Flow
from gpuq.scheduling.thawing import is_due_a_thaw, may_return, needs_of

MAX_RUNS_PER_GPU = 64
MAX_THAWS = 100
_ANY_RUN = Waiting(0, 0)  # only a reservation tells runs of one shape apart


@dataclass(frozen=True)
class _Thaw(Segment):
    """A frozen run that waits for room. It is of no submission and no sweep, so no question is answered with it."""

    left_s: float = math.inf


def with_pending_thaws(board: Board, durations: Durations, segments: Iterable[Segment]) -> list[Segment]:
    """The segments, in their order, with each frozen run that will go on by itself in its old place."""
    due = (lease for lease in board.leases if lease.phase is Phase.FROZEN and is_due_a_thaw(lease))
    thaws = sorted((_thaw_of(lease, durations) for lease in due), key=lambda thaw: thaw.rank)[:MAX_THAWS]
    return list(heapq.merge(segments, thaws, key=lambda segment: segment.rank))


def duration_of(segment: Segment, durations: Durations, board: Board) -> float:
    """How long each run of a segment should take."""
    if isinstance(segment, _Thaw):
        return segment.left_s
    return durations.of_waiting(segment.shape, segment.sweep, board.leases)


def _thaw_of(lease: Lease, durations: Durations) -> _Thaw:
    now = durations.now
    goes_first = lease.freezing and lease.freezing.cause is FreezeCause.LENT and may_return(lease, now)
    priority = sys.maxsize if goes_first else lease.priority
    left_s = durations.end_of(replace(lease, phase=Phase.THAWING)) - now
    return _Thaw(needs_of(lease, now)[0], 0, priority, lease.run, lease.run, 1, left_s=left_s)


class Forecast:
    """Plays the segments in order. Runs of one shape take slots as they open, and keep them until all are over."""

    def __init__(self, board: Board, durations: Durations, segments: Iterable[Segment]) -> None:
        self._board, self._durations = board, durations
        self._capacity = capacity = Capacity(board)
        self._clock = _Clock(capacity)
        self._flows: dict[int, list[tuple[Segment, Flow]]] = defaultdict(list)
        in_order = sorted(segments, key=lambda segment: capacity.order.turn(segment.shape))
        for lease, booking in zip(board.leases, capacity.leased, strict=True):
            self._clock.release_at(min(booking.ends_at, durations.end_of(lease)), booking)
        for shape, alike in itertools.groupby(in_order, key=lambda segment: segment.shape):
            self._play(shape, list(alike))

    def start_of(self, run: int, submission: int, priority: int) -> float:
        """When a run should start."""
        for segment, flow in self._flows.get(submission, ()):
            if segment.priority == priority and segment.first <= run <= segment.last:
                return flow.start_of(position_in(segment, run))
        return math.inf

    def start_after_backlog(self, shape: Shape) -> float:
        """When a run could start that came after the whole backlog."""
        self._rewind(shape)
        while not self._has_room(shape):
            if not self._clock.step_forward():
                return math.inf
        return self._clock.time

    def end_of_sweep(self, sweep: int, waiting: int) -> float:
        """When a sweep should end. That is known only if all of its `waiting` runs were played."""
        own = [(segment, flow) for found in self._flows.values() for segment, flow in found if segment.sweep == sweep]
        if sum(segment.count for segment, _ in own) < waiting:
            return math.inf
        running = (self._durations.end_of(lease) for lease in self._board.leases if lease.sweep == sweep)
        return max([*running, *(flow.end for _, flow in own)], default=math.inf)

    def _play(self, shape: Shape, segments: list[Segment]) -> None:
        slots = self._take_slots(shape, sum(segment.count for segment in segments))
        free_at = list(slots.values())
        for segment in segments:
            flow = Flow(free_at, duration_of(segment, self._durations, self._board), segment.count)
            self._flows[segment.submission].append((segment, flow))
            free_at = flow.free_afterwards
        for number, (booking, opens_at) in enumerate(slots.items()):
            # Placement keeps GPUs for a run that needs several, even if nobody knows when it will have them all.
            if free_at[number] > opens_at or (number == 0 and shape.gpus > 1):
                self._clock.release_at(free_at[number], booking)
            else:
                self._capacity.release(booking)

    def _take_slots(self, shape: Shape, count: int) -> dict[Booking, float]:
        """Books room for up to so many runs at once, and returns when each slot opens."""
        most = min(count, MAX_RUNS_PER_GPU * len(self._board.gpus)) if shape.gpus else count
        slots: dict[Booking, float] = {}
        self._rewind(shape)
        while True:
            taken = len(slots)
            for booking in self._capacity.places(shape, _ANY_RUN):
                self._capacity.book(booking)
                slots[booking] = self._clock.time
                if len(slots) == most:
                    return slots
            if len(slots) == taken and not self._clock.step_forward():
                return slots

    def _rewind(self, shape: Shape) -> None:
        """Sets the clock back to now, or to a time at which the run does not fit yet."""
        steps = 1  # doubled each time, since a look for room costs far more than a step
        while self._has_room(shape) and all(self._clock.step_back() for _ in range(steps)):
            steps *= 2

    def _has_room(self, shape: Shape) -> bool:
        return next(self._capacity.places(shape, _ANY_RUN), None) is not None


def position_in(segment: Segment, run: int) -> int:
    """How many runs of a segment go before this one. Ids are taken to be spread evenly over it."""
    return round((run - segment.first) / max(1, segment.last - segment.first) * (segment.count - 1))


class _Clock:
    """Keeps a capacity as it will be at `time`. A booking counts from now until its end, so room only ever grows."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.time = capacity.board.now
        self._times = [self.time]
        self._ending: dict[float, list[Booking]] = {self.time: []}

    def release_at(self, time: float, booking: Booking) -> None:
        time = max(time, self._times[0])
        if time not in self._ending:
            bisect.insort(self._times, time)
        self._ending.setdefault(time, []).append(booking)
        if time <= self.time:
            self._capacity.release(booking)

    def step_forward(self) -> bool:
        """Goes to the next time at which a booking ends. Returns whether there is one."""
        if self.time == self._times[-1]:
            return False
        self.time = self._times[bisect.bisect_right(self._times, self.time)]
        for booking in self._ending[self.time]:
            self._capacity.release(booking)
        return True

    def step_back(self) -> bool:
        """Undoes a step forward. Returns whether there was one."""
        if self.time == self._times[0]:
            return False
        for booking in self._ending[self.time]:
            self._capacity.book(booking)
        self.time = self._times[bisect.bisect_left(self._times, self.time) - 1]
        return True
