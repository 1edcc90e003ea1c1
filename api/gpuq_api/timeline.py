"""Which runs each GPU has had, and when it had none."""

from collections import defaultdict
from dataclasses import dataclass

from gpuq.model import Board
from gpuq.scheduling.seats import device_order
from gpuq.store.leases import Stint
from gpuq.views import State
from gpuq_api.presenter import timestamp

KEPT = 5000  # as finish.lua trims the list
# Less than this is one run handing over to the next.
SHORTEST_GAP_S = 1.0


@dataclass(frozen=True)
class Span:
    run: int
    state: State  # how this attempt ended, whatever became of the run
    started_at: str
    ended_at: str | None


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


@dataclass(frozen=True)
class Timeline:
    since: str
    now: str
    gpus: list[GpuTimeline]


def timeline(board: Board, ended: list[Stint], seconds: float) -> Timeline:
    """It goes back no further than the record does, so that what has been forgotten is not shown as idle."""
    running = [Stint(each.run, each.devices, each.started_at, board.now, State.RUNNING) for each in board.leases]
    stints = [stint for stint in [*ended, *running] if stint.devices]
    known_since = min((stint.started_at for stint in stints), default=board.now)
    since = max(board.now - seconds, ended[-1].ended_at if len(ended) >= KEPT else known_since)
    of_device = defaultdict[str, list[Stint]](list)
    for stint in sorted(stints, key=lambda stint: (stint.started_at, stint.run)):
        for key in stint.devices if stint.ended_at >= since else ():
            of_device[key].append(stint)
    gpus = [
        GpuTimeline(
            device.host,
            device.card.index,
            list(map(_span, of_device[device.key])),
            _gaps(of_device[device.key], since, board.now),
        )
        for device in sorted(board.devices, key=device_order)
    ]
    return Timeline(timestamp(since), timestamp(board.now), gpus)


def _span(stint: Stint) -> Span:
    ended_at = None if stint.state is State.RUNNING else timestamp(stint.ended_at)
    return Span(stint.run, stint.state, timestamp(stint.started_at), ended_at)


def _gaps(stints: list[Stint], since: float, now: float) -> list[Gap]:
    gaps, free_from = [], since
    for start, end in [*((stint.started_at, stint.ended_at) for stint in stints), (now, now)]:
        if start - free_from >= SHORTEST_GAP_S:
            gaps.append(Gap(timestamp(free_from), timestamp(start)))
        free_from = max(free_from, end)
    return gaps
