"""Following the pace of a running attempt."""

import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuq.base import files
from gpuq.logs.reader import read_end
from gpuq.metrics.curves.trace import Trace
from gpuq.metrics.pace import positions
from gpuq.metrics.pace.meter import Pace, PaceMeter
from gpuq.model.attempt import Reach

LOOKS_FOR_A_MEASUREMENT = 10
SHORTEST_INTERVAL_S = 0.2


def look_interval_s(least_s: float) -> float:
    """How often a run is to be looked at, for a measurement to take no longer than `least_s`."""
    return max(SHORTEST_INTERVAL_S, least_s / LOOKS_FOR_A_MEASUREMENT)


class Progress(NamedTuple):
    is_stepping: bool = False
    is_held: bool = False
    is_advancing: bool = False
    steps_per_s: float | None = None
    time_left_s: float | None = None
    share_done: float | None = None


class PaceFollower:
    """Any thread may use it. `progress` is as of the latest look, so that reading it costs a hand-over nothing."""

    def __init__(self, log: Path, least_s: float) -> None:
        self._log, self._log_bytes = log, 0
        self._meter, self._mutex = PaceMeter(least_s), threading.Lock()
        self.progress = Progress()

    def look(self, traces: Iterable[Trace]) -> None:
        """`traces` have all that the attempt has reported until now."""
        found = positions.of_curves(traces)
        if (size := files.size_of(self._log)) != self._log_bytes:
            self._log_bytes = size
            found |= positions.of_output(self._tail())
        with self._mutex:
            meter = self._meter
            meter.look(time.monotonic(), found)
            rate, left_s = meter.steps_per_s(), meter.time_left_s()
            self.progress = Progress(
                meter.is_stepping,
                meter.is_held,
                meter.is_advancing(),
                rate and float(f"{rate:.4g}"),
                left_s and round(left_s),
                meter.share_done(),
            )

    def reached(self, traces: Iterable[Trace]) -> Reach:
        """How far the attempt has got. Only its share needs earlier looks, which tell its bar from an epoch's."""
        return Reach(self.progress.share_done or 0, *positions.last_epoch_and_step(traces, self._tail()))

    def hold(self) -> None:
        """To be called again and again while the attempt is paused or frozen."""
        with self._mutex:
            self._meter.hold(time.monotonic())

    def pace_within(self, spans: Sequence[tuple[float, float]]) -> Pace | None:
        """The spans are on the monotonic clock."""
        with self._mutex:
            return self._meter.pace_within(spans)

    def _tail(self) -> str:
        return read_end(self._log, positions.TAIL_BYTES).decode(errors="replace")
