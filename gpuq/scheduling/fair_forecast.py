"""When waiting runs should start where several people wait: the fair order, played forward.

The first runs are played one by one, as placement would start them. Beyond those, the people who still wait divide
the GPUs by weight. As in `forecast`, backfill and pre-emption are left out, and infinity stands for "not known".
"""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gpuq.model import Board, Segment, Shape, Waiting
from gpuq.scheduling.booking import Booking
from gpuq.scheduling.capacity import Capacity
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.fairness import Turn
from gpuq.scheduling.forecast import Forecast, duration_of, position_in
from gpuq.scheduling.topology import hosts_with

# How often room is looked for, which bounds the cost. Most looks start a run.
MAX_LOOKS = 256


@dataclass(eq=False)
class _Line:
    """A segment, and the starts of those of its runs that have been played."""

    segment: Segment
    duration: float
    gpus_each: float  # a shared one counts by its fraction
    starts: list[float] = field(default_factory=list)

    @property
    def left(self) -> int:
        return self.segment.count - len(self.starts)

    def gpu_seconds(self, runs: int) -> float:
        return runs * self.gpus_each * self.duration if runs and self.gpus_each else 0


class FairForecast:
    """Answers the same questions as `Forecast`."""

    def __init__(self, board: Board, durations: Durations, segments: Iterable[Segment]) -> None:
        self._board, self._durations = board, durations
        self._capacity = Capacity(board)
        self._time, self._looks = board.now, 0
        self._lines: list[_Line] = []
        self._waiting: dict[str | None, list[_Line]] = defaultdict(list)  # each person's lines that have runs left
        for segment in sorted(segments, key=lambda segment: segment.rank):
            shape = segment.shape
            duration = duration_of(segment, durations, board)
            self._lines.append(_Line(segment, duration, shape.gpus / (shape.per_gpu or 1)))
            self._waiting[shape.owner].append(self._lines[-1])
        self._has_cpu_runs = any(not line.segment.shape.gpus for line in self._lines)
        self._ends = [
            (min(booking.ends_at, durations.end_of(lease)), id(booking), booking)
            for lease, booking in zip(board.leases, self._capacity.leased, strict=True)
        ]
        heapq.heapify(self._ends)
        self._alone = functools.cache(self._forecast_alone)
        self._is_stuck = not self._play()

    def start_of(self, run: int, submission: int, priority: int) -> float:
        for line in (each for each in self._lines if each.segment.submission == submission):
            segment = line.segment
            if segment.priority == priority and segment.first <= run <= segment.last:
                position = position_in(segment, run)
                if position < len(line.starts):
                    return line.starts[position]
                shared = self._start_after(segment.shape.owner, self._work_before(line, position))
                return max(shared, self._alone(segment.shape.owner).start_of(run, submission, priority))
        return math.inf

    def start_after_backlog(self, shape: Shape) -> float:
        """When a run could start that came after all of its owner's."""
        shared = self._start_after(shape.owner, self._work_left.get(shape.owner, 0)) if shape.gpus else 0
        return max(shared, self._alone(shape.owner).start_after_backlog(shape))

    def end_of_sweep(self, sweep: int, waiting: int) -> float:
        own = [line for line in self._lines if line.segment.sweep == sweep]
        if sum(line.segment.count for line in own) < waiting:
            return math.inf
        ends = [self._durations.end_of(lease) for lease in self._board.leases if lease.sweep == sweep]
        for line in own:
            segment = line.segment
            ends.append(self.start_of(segment.last, segment.submission, segment.priority) + line.duration)
        return max(ends, default=math.inf)

    def _play(self) -> bool:
        """Starts runs until none is left or the looks are used up. Returns false if it comes to an unknown wait."""
        while self._waiting and self._looks < MAX_LOOKS:
            if not self._start_next() and not self._go_to_next_end():
                return False
        return True

    def _start_next(self) -> bool:
        """Starts the first run in the fair order that fits now. Returns whether there is one."""
        capacity = self._capacity
        if not (capacity.open_loads or self._has_cpu_runs):
            return False
        kept: set[str] = set()
        for line in self._in_order():
            shape = line.segment.shape
            if shape.gpus and not capacity.open_loads:
                continue
            self._looks += 1
            places = capacity.places(shape, Waiting(line.segment.first, line.segment.priority))
            if booking := next((place for place in places if kept.isdisjoint(place.gpu_keys)), None):
                self._start(line, booking)
                return True
            if shape.gpus > 1 and not capacity.order.is_held_back(shape) and not capacity.is_blocked(shape):
                kept |= self._kept_for(shape, kept)
        return False

    def _in_order(self) -> Iterator[_Line]:
        """The lines that have runs left, in the fair order. A person's turn depends on how many GPUs a run needs."""
        groups: dict[Turn, list[_Line]] = defaultdict(list)
        for own in self._waiting.values():
            oldest, turns = min([line.segment.first + len(line.starts) for line in own]), {}
            for line in own:
                shape = line.segment.shape
                if shape.gpus not in turns:
                    turns[shape.gpus] = self._capacity.order.turn(shape)._replace(waits_since=oldest)
                groups[turns[shape.gpus]].append(line)
        return (line for turn in sorted(groups) for line in groups[turn])

    def _start(self, line: _Line, booking: Booking) -> None:
        self._capacity.book(booking)
        heapq.heappush(self._ends, (self._time + line.duration, id(booking), booking))
        line.starts.append(self._time)
        line.gpus_each = len(booking.gpu_keys) * booking.gpu_share
        if not line.left:
            self._waiting[booking.shape.owner].remove(line)
            if not self._waiting[booking.shape.owner]:
                del self._waiting[booking.shape.owner]

    def _go_to_next_end(self) -> bool:
        """Lets the next runs end, and charges everybody for what they held until then. Returns whether any does."""
        if not self._ends or self._ends[0][0] == math.inf:
            return False
        until = max(self._time, self._ends[0][0])
        for owner in self._waiting:
            holdings = self._capacity.order.of(owner)
            holdings.recent_gpu_s += holdings.gpus * (until - self._time)
        self._time = until
        while self._ends and self._ends[0][0] <= until:
            self._capacity.release(heapq.heappop(self._ends)[2])
        return True

    def _free_at(self) -> dict[str, float]:
        """When each GPU that takes runs is rid of those that it has."""
        usable = (gpu for gpu in self._board.gpus if gpu.is_working)
        free_at = {gpu.key: self._time for gpu in usable if not (gpu.condition.taken or gpu.condition.foreign)}
        for end, _, booking in self._ends:
            for key in free_at.keys() & booking.gpu_keys:
                free_at[key] = max(free_at[key], end)
        return free_at

    def _kept_for(self, shape: Shape, kept: set[str]) -> set[str]:
        """The GPUs that placement keeps for a run that needs several: those of one host that are free first."""
        free_at, eligible = self._free_at(), self._capacity.eligible(shape)
        keys = sorted((key for key in eligible if key in free_at and key not in kept), key=free_at.__getitem__)
        options = [loads[: shape.gpus] for loads in hosts_with((eligible[key] for key in keys), shape.gpus)]
        return {load.gpu.key for load in min(options, key=lambda loads: free_at[loads[-1].gpu.key], default=[])}

    def _forecast_alone(self, owner: str | None) -> Forecast:
        """As if nobody else waited. No run starts sooner than that, since it has the person's own limits."""
        own = [line.segment for line in self._lines if line.segment.shape.owner == owner]
        return Forecast(self._board, self._durations, own)

    @functools.cached_property
    def _work_left(self) -> dict[str | None, float]:
        return {owner: sum(line.gpu_seconds(line.left) for line in own) for owner, own in self._waiting.items()}

    @functools.cached_property
    def _openings(self) -> list[float]:
        return sorted(at for at in self._free_at().values() if at < math.inf)

    def _work_before(self, line: _Line, position: int) -> float:
        """The GPU-seconds of a person's runs that were not played, and go before this one."""
        own = self._waiting[line.segment.shape.owner]
        earlier = sum(each.gpu_seconds(each.left) for each in own[: own.index(line)])
        return earlier + line.gpu_seconds(position - len(line.starts)) if line.gpus_each else 0

    def _start_after(self, owner: str | None, own_work: float) -> float:
        """When the GPUs have done so many GPU-seconds for this person, and for the others what is due to them."""
        if self._is_stuck:
            return math.inf
        holdings_of = self._capacity.order.of
        for_each_weight = own_work / holdings_of(owner).limits.weight
        work = sum(
            min(left, for_each_weight * holdings_of(name).limits.weight) for name, left in self._work_left.items()
        )
        done_at, sum_of_openings = math.inf, 0.0
        for opened, at in enumerate(self._openings, 1):
            if at >= done_at:
                break
            sum_of_openings += at
            done_at = (work + sum_of_openings) / opened
        return done_at
