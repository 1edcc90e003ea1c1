"""A run's steps a second, from looking again and again at what it counts."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

MAX_COUNTERS = 40
# Strides are kept for three times the least time of a measurement, at five looks a second, and so many more.
SPARE_STRIDES = 300
# A stride holds a pause, such as a validation pass, if it takes so much longer than its steps usually do.
PAUSE_FACTOR, SHORTEST_PAUSE_S = 1.5, 0.25
# Pauses that are more frequent average out in a comparison, and may be the very waits that sharing causes.
FEW_PAUSES, FEW_PAUSES_SHARE = 2, 0.1
# A measurement lasts at least so many times the uncertainty of its ends.
PRECISION = 5
# A counter is over once another has gone on without it for this long, and for three times its longest silence.
OVER_AFTER_S = 60
# The counter in use gives way only to one that is so much finer.
FINER = 1.5


class Position(NamedTuple):
    """Where one of a run's counters stands: a bar, a curve's step, or its number of reports."""

    done: int
    total: int | None = None
    lap: str = ""  # changes when the counter may have started again, as with each epoch
    lap_s: float = math.inf  # the least time for which this lap has lasted, where the run says so


class Stride(NamedTuple):
    """From one look that found a counter advanced to the next."""

    began: float
    ended: float
    steps: int
    lag_s: float  # since the look before its end: the last step was made at most so much earlier

    @property
    def seconds(self) -> float:
        return self.ended - self.began


class Pace(NamedTuple):
    steps_per_s: float
    counter: str  # only paces of one counter can be compared
    until: float


class _Counter:
    def __init__(self, position: Position, now: float, kept: int) -> None:
        self.position, self.moved_at = position, now
        self.strides: deque[Stride] = deque(maxlen=kept)
        self.steps = 0
        self.is_timed = False  # its first stride may hold the compilation
        self.seconds = self.longest_silence_s = 0.0
        self.starts_again = False

    @property
    def rate(self) -> float:
        return self.steps / self.seconds

    def move(self, position: Position, now: float, lag_s: float) -> None:
        stride = Stride(self.moved_at, now, position.done - self.position.done, lag_s)
        self.starts_again |= stride.steps < 0
        may_have_lapped = self.starts_again and (position.lap != self.position.lap or position.lap_s < stride.seconds)
        if stride.steps > 0 and stride.seconds > 0 and self.is_timed and not may_have_lapped:
            self.strides.append(stride)
            self.steps, self.seconds = self.steps + stride.steps, self.seconds + stride.seconds
        self.position, self.moved_at, self.is_timed = position, now, True
        self.longest_silence_s = max(self.longest_silence_s, stride.seconds)


class PaceMeter:
    """For one attempt. Times are on any one clock. `least_s` is the least time for which a pace is measured."""

    def __init__(self, least_s: float) -> None:
        self._least_s = least_s
        self._counters: dict[str, _Counter] = {}
        self._chosen = ""
        self._looked_at = math.inf
        self.is_stepping = False  # its start-up is over
        self.is_held = False  # it has made no step since it was paused or frozen

    def look(self, now: float, positions: Mapping[str, Position]) -> None:
        """Notes where the run's counters stand. One that is left out has not moved."""
        for name, position in positions.items():
            counter = self._counters.get(name)
            if counter is None:
                if len(self._counters) >= MAX_COUNTERS:
                    del self._counters[min(self._counters, key=lambda each: self._counters[each].moved_at)]
                self._counters[name] = _Counter(position, now, round(15 * self._least_s) + SPARE_STRIDES)
            elif position.done != counter.position.done:
                counter.move(position, now, now - self._looked_at)
                self.is_stepping, self.is_held = True, False
        self._looked_at = now
        self._choose()

    def hold(self, now: float) -> None:
        """Notes that the run is paused or frozen, so that the time since its last step does not count."""
        self.is_held = True
        for counter in self._counters.values():
            counter.moved_at, counter.is_timed = now, False

    def is_advancing(self) -> bool:
        """Whether a counter has moved of late: within the least time, or three times its longest silence."""
        return any(
            self.is_stepping and self._looked_at - each.moved_at <= max(self._least_s, 3 * each.longest_silence_s)
            for each in self._counters.values()
        )

    def steps_per_s(self) -> float | None:
        """Its pace of late, without any pause. None until it has been measured for long enough."""
        if not self._chosen:
            return None
        strides = self._counters[self._chosen].strides
        return self._rate(_without_pauses(self._latest(strides))) or self._rate(_without_pauses(strides))

    def pace_within(self, spans: Sequence[tuple[float, float]]) -> Pace | None:
        """Its pace in these spans of time, to be compared with its pace in others."""
        if not self._chosen or not spans:
            return None
        recent = (each for each in self._counters[self._chosen].strides if each.began >= spans[0][0])
        strides = [each for each in recent if any(start <= each.began and each.ended <= end for start, end in spans)]
        steady = _without_pauses(strides)
        has_few_pauses = len(strides) - len(steady) <= max(FEW_PAUSES, FEW_PAUSES_SHARE * len(strides))
        rate = self._rate(steady if has_few_pauses else strides)
        return Pace(rate, self._chosen, strides[-1].ended) if rate else None

    def time_left_s(self) -> float | None:
        """Until the counter with the longest way to go reaches its total, pauses included."""
        times = []
        for counter in self._live().values():
            strides, (done, total, *_) = self._latest(counter.strides), counter.position
            if total and done <= total and not counter.starts_again and (rate := self._rate(strides)):
                times.append(max(0, (total - done) / rate - (self._looked_at - counter.moved_at)))
        return max(times, default=None)

    def share_done(self) -> float | None:
        """Of the whole run, if a counter that has never started again has a total."""
        positions = (each.position for each in self._live().values() if not each.starts_again)
        return max((each.done / each.total for each in positions if each.total), default=None)

    def _live(self) -> dict[str, _Counter]:
        latest = max((each.moved_at for each in self._counters.values()), default=0)
        return {
            name: each
            for name, each in self._counters.items()
            if each.strides and latest - each.moved_at <= max(OVER_AFTER_S, 3 * each.longest_silence_s)
        }

    def _choose(self) -> None:
        """The finest of the counters that run most of the time, which that of a validation pass does not."""
        live = self._live()
        longest_s = max((each.seconds for each in live.values()), default=0)
        rates = {name: each.rate for name, each in live.items() if each.seconds >= longest_s / 2}
        if self._chosen in rates:
            rates[self._chosen] *= FINER
        self._chosen = max(rates, key=rates.__getitem__, default="")

    def _latest(self, strides: deque[Stride]) -> list[Stride]:
        """Enough to measure with, unless most of their time is pauses."""
        found: list[Stride] = []
        seconds = 0.0
        for stride in reversed(strides):
            if seconds >= 3 * self._least_s and len(found) >= 2 * PRECISION:
                break
            found.append(stride)
            seconds += stride.seconds
        return found

    def _rate(self, strides: Sequence[Stride]) -> float | None:
        steps, seconds = sum(each.steps for each in strides), sum(each.seconds for each in strides)
        if not strides or seconds < max(self._least_s, PRECISION * _uncertainty_s(strides, seconds / steps)):
            return None
        return steps / seconds


def _uncertainty_s(strides: Iterable[Stride], step_s: float) -> float:
    """How long before a look the run may have reported: since the look before, or its report before."""
    _, _, steps, lags = zip(*strides, strict=True)
    return float(min(sorted(lags)[len(lags) // 2], math.gcd(*steps) * step_s))


def _without_pauses(strides: Sequence[Stride]) -> list[Stride]:
    if not strides:
        return []
    step_s = _median_step_s(strides)
    slack_s = _uncertainty_s(strides, step_s)
    return [
        each
        for each in strides
        if each.seconds - slack_s <= max(PAUSE_FACTOR * each.steps * step_s, each.steps * step_s + SHORTEST_PAUSE_S)
    ]


def _median_step_s(strides: Sequence[Stride]) -> float:
    remaining = sum(each.steps for each in strides) / 2
    for stride in sorted(strides, key=lambda each: each.seconds / each.steps):
        remaining -= stride.steps
        if remaining <= 0:
            break
    return stride.seconds / stride.steps
