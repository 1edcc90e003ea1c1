"""Which runs each GPU has had, and when it had none."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpuq.model import Board, GpuEvent, Phase, Stop, StoredGpu, TimelineEntry
from gpuq.model.intervals import intervals_on_gpus
from gpuq.store.scripts import KEPT_TIMELINE
from gpuq.views import State
from gpuq_api.presenters.timestamps import timestamp

# Less than this is one run handing over to the next.
SHORTEST_GAP_S = 1.0

_ENDS_OF_SERVICE = ("failed", "left")
_OF_PAUSES = ("paused", "resumed")

Period = tuple[float, float]


@dataclass(frozen=True)
class Span:
    run: int
    state: State  # how this attempt ended, whatever became of the run
    started_at: str
    ended_at: str | None
    stop: Stop | None  # why gpuq ended it, if it did
    ends_frozen: bool  # it gave up the GPU by being frozen, and its attempt went on


@dataclass(frozen=True)
class Gap:
    started_at: str
    ended_at: str


@dataclass(frozen=True)
class GpuTimeline:
    host: str
    index: str
    spans: list[Span]
    gaps: list[Gap]
    out_of_service: list[Gap]  # it had failed, or is not known to have had a worker
    paused: list[Gap]  # it was in service, paused, and had no run


@dataclass(frozen=True)
class Timeline:
    since: str
    now: str
    gpus: list[GpuTimeline]


def timeline(board: Board, ended: list[TimelineEntry], events: dict[str, list[GpuEvent]], seconds: float) -> Timeline:
    """Builds the timeline as far back as the record goes, so that what has been forgotten is not shown as idle."""
    running = [
        TimelineEntry(
            each.run, each.as_granted().gpu_keys, each.started_at, board.now, State.RUNNING, None, each.freezes
        )
        for each in board.leases
        if each.phase is not Phase.RETURNING
    ]
    entries = [part for entry in [*ended, *running] if entry.gpu_keys for part in _on_gpus(entry)]
    known_since = min((entry.started_at for entry in entries), default=board.now)
    since = max(board.now - seconds, ended[-1].ended_at if len(ended) >= KEPT_TIMELINE else known_since)
    of_gpu = defaultdict[str, list[TimelineEntry]](list)
    for entry in sorted(entries, key=lambda entry: (entry.started_at, entry.run)):
        for key in entry.gpu_keys:
            of_gpu[key].append(entry)
    gpus = []
    for gpu in board.gpus:
        own, window = of_gpu[gpu.key], (since, board.now)
        busy = [(entry.started_at, entry.ended_at) for entry in own]
        own_events = events.get(gpu.key, [])
        out_of_service = _uncovered(window, [*_in_service(gpu, own_events, busy), *busy])
        gaps = _uncovered(window, [*out_of_service, *busy, *_paused(gpu, own_events)])
        paused = _uncovered(window, [*out_of_service, *busy, *gaps])
        spans = [_span(entry, board.now) for entry in own if entry.ended_at >= since]
        gpus.append(GpuTimeline(gpu.host, gpu.hardware.index, spans, *map(_shown, (gaps, out_of_service, paused))))
    return Timeline(timestamp(since), timestamp(board.now), gpus)


def _on_gpus(entry: TimelineEntry) -> list[TimelineEntry]:
    """An entry for each time between its freezes. Each keeps only the freeze that ends it."""
    if not entry.freezes:
        return [entry]
    intervals = intervals_on_gpus(entry.started_at, entry.freezes, entry.ended_at)
    return [
        replace(entry, started_at=start, ended_at=end, freezes=entry.freezes[place : place + 1])
        for place, (start, end) in enumerate(intervals)
    ]


def _span(entry: TimelineEntry, now: float) -> Span:
    ended_at = None if entry.state is State.RUNNING and entry.ended_at >= now else timestamp(entry.ended_at)
    return Span(entry.run, entry.state, timestamp(entry.started_at), ended_at, entry.stop, bool(entry.freezes))


def _in_service(gpu: StoredGpu, events: list[GpuEvent], busy: list[Period]) -> Iterator[Period]:
    """Yields the periods in which a GPU had a working worker.

    A worker whose leaving nobody saw, as in a power cut, is known to have been there until its last run ended.
    """
    events = [event for event in events if event.kind not in _OF_PAUSES]
    if not events:  # a store of format 1 has none
        events = [GpuEvent("joined", -math.inf)]
    elif busy and busy[0][0] < events[0].at:
        events = [GpuEvent("joined", busy[0][0]), *events]
    for event, following in itertools.zip_longest(events, events[1:]):
        if event.kind in _ENDS_OF_SERVICE:
            continue
        until = following.at if following else math.inf
        has_stayed = following.kind in _ENDS_OF_SERVICE if following else gpu.online and not gpu.error
        if not has_stayed:
            until = max((end for _, end in busy if event.at <= end <= until), default=event.at)
        yield event.at, until


def _paused(gpu: StoredGpu, events: list[GpuEvent]) -> Iterator[Period]:
    """Yields the periods in which a GPU was paused. A pause whose start is not on record is as old as the record."""
    since = -math.inf
    for event in events:
        if event.kind == "paused":
            since = event.at
        elif event.kind == "resumed":
            yield since, event.at
    if gpu.health.pause:
        yield since, math.inf


def _uncovered(window: Period, periods: list[Period]) -> list[Period]:
    found, (free_from, now) = [], window
    for start, end in [*sorted(periods), (now, now)]:
        if min(start, now) > free_from:
            found.append((free_from, min(start, now)))
        free_from = max(free_from, end)
    return found


def _shown(periods: list[Period]) -> list[Gap]:
    return [Gap(timestamp(start), timestamp(end)) for start, end in periods if end - start >= SHORTEST_GAP_S]
