"""Watching the runs of one GPU, and comparing each with itself as neighbours come and go.

Runs of a sweep may differ in pace, so one is never compared with another.
"""

import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from gpuq.scheduling.packing.evidence import Comparison, Duration, Evidence
from gpuq.scheduling.packing.gains import Gains

# A run's pace may drift, so only so many measurements on each side of a change are compared.
COMPARED = 4
MAX_SPANS = 50


class Pace(Protocol):
    @property
    def steps_per_s(self) -> float: ...
    @property
    def counter(self) -> str: ...
    @property
    def until(self) -> float: ...


class Resident(NamedTuple):
    """An attempt on the GPU that is neither paused nor frozen."""

    lease: int
    sweep: int | None
    is_stepping: bool
    pace_within: Callable[[Sequence[tuple[float, float]]], Pace | None]


@dataclass(frozen=True)
class Finding:
    """One measurement of one run."""

    sweep: int | None
    crowd: int
    steps_per_s: float
    is_first: bool
    comparison: Comparison | None

    def added_to(self, evidence: Evidence) -> Evidence:
        if self.is_first:
            slowdown = self.crowd / Gains(evidence).of(self.crowd)
            is_known = self.crowd <= evidence.most_compared
            evidence = evidence.with_new_run(self.steps_per_s * slowdown, self.crowd) if is_known else evidence
        if self.comparison:
            evidence = evidence.with_comparison(self.comparison)
        # A crowd counts as measured once it can be compared, or is where the comparing begins.
        return replace(evidence, crowd=self.crowd) if self.comparison or self.crowd == 1 else evidence


@dataclass
class _Stay:
    """A run's latest measurements in one crowd."""

    crowd: int
    counter: str
    paces: list[float] = field(default_factory=list)


@dataclass
class History:
    """What one attempt has been through."""

    seconds: dict[int, float] = field(default_factory=dict)  # by crowd
    spans: dict[int, list[tuple[float, float]]] = field(default_factory=dict)  # by crowd: not yet measured
    before: _Stay | None = None
    stay: _Stay | None = None
    changes: int = 0
    paused_s: float = 0
    steady_s: float = 0  # in which it could be measured
    is_disturbed: bool = False  # it was paused or frozen, or had a neighbour of another sweep

    def duration(self, seconds: float) -> Duration | None:
        """For a run that has completed. None if its time says nothing of its crowd."""
        if not (self.seconds and seconds) or self.is_disturbed:
            return None
        return Duration(statistics.fmean(self.seconds.keys(), self.seconds.values()), seconds)

    def seconds_lost(self, gains: Gains) -> float | None:
        """To its neighbours. None if no crowd of two or more has been measured, and it was in one."""
        if len(gains.crowds) == 1 and max(list(self.seconds), default=1) > 1:
            return None
        slowed_s = sum(time * max(0, 1 - gains.of(crowd) / crowd) for crowd, time in list(self.seconds.items()))
        return self.paused_s + slowed_s


class Observer:
    def __init__(self) -> None:
        self.histories: dict[int, History] = {}  # by lease. The caller takes out those that have ended
        self._looked_at: float | None = None
        self._steady: set[int] = set()

    def look(self, now: float, residents: Sequence[Resident], paused: Collection[int] = ()) -> list[Finding]:
        """To be called about once a second. It measures only while all the `residents` are of one sweep."""
        crowd, looked_at = len(residents), now if self._looked_at is None else self._looked_at
        is_one_sweep = len({each.sweep for each in residents}) == 1
        # A run that is starting up may or may not be using the GPU.
        steady = (
            {each.lease for each in residents}
            if is_one_sweep and all(each.is_stepping for each in residents)
            else set()
        )
        findings = []
        for resident in residents:
            history = self.histories.setdefault(resident.lease, History())
            history.is_disturbed |= not is_one_sweep
            if now > looked_at:
                history.seconds[crowd] = history.seconds.get(crowd, 0) + now - looked_at
            if steady and steady == self._steady:
                spans = _extended(history.spans.get(crowd, []), looked_at, now)
                pace = resident.pace_within(spans)
                history.spans[crowd], history.steady_s = spans, history.steady_s + now - looked_at
                if pace:
                    history.spans = {crowd: [(pace.until, now)]}
                    findings += _measured(resident, history, crowd, pace)
        for lease in self.histories.keys() - {each.lease for each in residents}:
            self.histories[lease].is_disturbed = True
            self.histories[lease].paused_s += now - looked_at if lease in paused else 0
        self._looked_at, self._steady = now, steady
        return findings


def _extended(spans: list[tuple[float, float]], start: float, end: float) -> list[tuple[float, float]]:
    if spans and spans[-1][1] == start:
        return [*spans[:-1], (spans[-1][0], end)]
    return [*spans, (start, end)][-MAX_SPANS:]


def _measured(resident: Resident, history: History, crowd: int, pace: Pace) -> list[Finding]:
    stay, is_first = history.stay, history.stay is None
    if stay is None or (stay.crowd, stay.counter) != (crowd, pace.counter):
        history.before = stay if stay and stay.counter == pace.counter else None
        stay = history.stay = _Stay(crowd, pace.counter)
        history.changes += 1
    is_news = len(stay.paces) < (COMPARED if history.before else 1)
    stay.paces = [*stay.paces, pace.steps_per_s][-COMPARED:]
    if not is_news:
        return []
    comparison = _compared(f"{resident.lease}.{history.changes}", history.before, stay) if history.before else None
    return [Finding(resident.sweep, crowd, pace.steps_per_s, is_first, comparison)]


def _compared(name: str, one: _Stay, other: _Stay) -> Comparison:
    fewer, more = sorted((one, other), key=lambda stay: stay.crowd)
    ratio = statistics.fmean(more.paces) / statistics.fmean(fewer.paces)
    return Comparison(name, fewer.crowd, more.crowd, ratio, 1 / (1 / len(fewer.paces) + 1 / len(more.paces)))
