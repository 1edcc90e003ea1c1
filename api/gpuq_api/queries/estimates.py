"""When runs should start and end, as of one request. Each answer is None without evidence."""

import functools
import math
from collections import defaultdict
from dataclasses import replace

from gpuq.base import units
from gpuq.model import Board, Lease, Segment, Shape, Stop, StoredRun
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.fair_forecast import FairForecast
from gpuq.scheduling.forecast import Forecast, with_pending_thaws
from gpuq.store import Store
from gpuq.views import State
from gpuq_api.hub import Hub

# Playing a segment looks at every GPU, so a large queue plays fewer.
MOST_SEGMENTS = 100
MOST_LOOKS = 4000


class Estimates:
    def __init__(self, store: Store, hub: Hub, board: Board) -> None:
        self._store, self._hub, self._board = store, hub, board
        self._duration_of = functools.cache(self._duration)
        self._start_after_backlog = functools.cache(lambda shape: self._forecast.start_after_backlog(shape))

    def of_run(self, run: StoredRun, lease: Lease | None) -> tuple[float | None, float | None]:
        """The run's expected start and end."""
        if lease and lease.stop in (Stop.PREEMPT, Stop.REQUEUE):
            return None, None
        if lease:
            return None, self._known(self._durations.end_of(lease))
        if run.state is not State.STAGED or run.parents or run.parent_sweeps:
            return None, None
        begin_at = run.submission.options.begin_at or 0
        if begin_at > self._board.now:
            start = begin_at if self._start_after_backlog(run.shape) <= begin_at else math.inf
        else:
            start = self._forecast.start_of(run.id, run.siblings[0], run.priority)
        if start == math.inf:
            return None, None
        return self._known(start), self._known(start + self._duration_of(run.shape, run.sweep))

    def end_of_sweep(self, sweep: int, counts: dict[str, int]) -> float | None:
        if counts[State.HELD] or not (counts[State.STAGED] or counts[State.RUNNING]):
            return None
        return self._known(self._forecast.end_of_sweep(sweep, counts[State.STAGED]))

    def next_start_of(self, owner: str) -> float | None:
        """When the first of a person's waiting runs should start."""
        own = (each for each in self._segments if each.shape.owner == owner)
        starts = (self._forecast.start_of(each.first, each.submission, each.priority) for each in own)
        return self._known(min(starts, default=math.inf))

    def _known(self, at: float) -> float | None:
        return at if at < self._board.now + units.MAX_SECONDS else None

    def _duration(self, shape: Shape, sweep: int | None) -> float:
        return self._durations_with({sweep}).of_waiting(shape, sweep, self._board.leases)

    def _durations_with(self, sweeps: set[int | None]) -> Durations:
        """The durations of what runs, and of these sweeps too."""
        further = self._store.backlog.paces({sweep for sweep in sweeps if sweep}) if any(sweeps) else {}
        return replace(self._durations, mean_durations={**self._durations.mean_durations, **further})

    @functools.cached_property
    def _durations(self) -> Durations:
        leases, times_left, paced_times_left = self._board.leases, {}, {}
        for lease in leases:
            activity = self._hub.activity(lease.worker, lease.run, lease.attempt)
            if activity and activity.time_left_s is not None:
                times_left[lease.id] = activity.time_left_s
            if activity and activity.paced_time_left_s is not None:
                paced_times_left[lease.id] = activity.paced_time_left_s
        mean_durations = self._store.backlog.paces({lease.sweep for lease in leases if lease.sweep})
        return Durations(self._board.now, mean_durations, times_left, paced_times_left)

    @functools.cached_property
    def _segments(self) -> list[Segment]:
        """The front of each person's backlog, since one person's many runs don't go before another's few."""
        board = self._board
        if board.leases and all(self._durations.end_of(lease) == math.inf for lease in board.leases):
            return []
        lanes_by_owner = defaultdict(list)
        for lane in board.lanes:
            lanes_by_owner[lane.least.owner].append(lane)
        most = min(MOST_SEGMENTS, MOST_LOOKS // (len(board.gpus) or 1)) // (len(lanes_by_owner) or 1) or 1
        boards = (replace(board, lanes=tuple(lanes)) for lanes in lanes_by_owner.values())
        return [segment for own in boards for segment in self._store.backlog.front(own, most)]

    @functools.cached_property
    def _forecast(self) -> Forecast | FairForecast:
        segments = with_pending_thaws(self._board, self._durations, self._segments)
        kind = FairForecast if len({each.shape.owner for each in segments}) > 1 else Forecast
        return kind(self._board, self._durations_with({each.sweep for each in segments}), segments)
