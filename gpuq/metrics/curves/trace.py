"""What one place in a script has reported, as it came and thinned to a bound."""

import math
import operator
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuq.metrics.reports import Place, Provenance, Report

MAX_STRETCHES = 200


class Point(NamedTuple):
    number: int  # 1 for the first report
    epoch: float | None
    step: float | None
    value: float
    fold: int = 0
    time: float | None = None  # in seconds since 1970. Curves of format 1 have none


VALUE = operator.attrgetter("value")


def position_gap(point: Point, later: Point | Report) -> float | None:
    """How far `later` is past the point, in epochs or steps; negative if before it, and None if they don't say."""
    if point.epoch is not None and later.epoch is not None:
        if point.epoch != later.epoch or point.step is None or later.step is None:
            return later.epoch - point.epoch
    elif point.step is None or later.step is None:
        return None
    return later.step - point.step


def is_cross_validation(fold: str | None) -> bool:
    return not {"fold", "cv"}.isdisjoint((fold or "").split())


def finite(points: list[Point]) -> list[Point]:
    return [point for point in points if math.isfinite(point.value)]


def extremes(points: list[Point]) -> list[Point]:
    """The lowest and the highest, and the last, by any of which a run may be ranked."""
    sound = finite(points)
    return [min(sound, key=VALUE), max(sound, key=VALUE), points[-1]] if sound else points[-1:]


def points_before(points: list[Point], position: Point | Report) -> list[Point]:
    end = len(points)
    while end and (gap := position_gap(points[end - 1], position)) is not None and gap <= 0:
        end -= 1
    return points[:end]


@dataclass
class Stretch:
    """Reports that follow one another, in one attempt and fold. It is never empty."""

    provenance: Provenance  # of the latest
    points: list[Point]
    fold: str | None = None
    is_retry: bool = False  # it is the first of another attempt


@dataclass
class Trace:
    place: Place
    stretches: list[Stretch] = field(default_factory=list)
    size: int = 0  # its points, when they were last counted, and those added since
    thinned_size: int = 0
    has_too_many_stretches: bool = False

    def add(self, report: Report, value: float, time: float | None, provenance: Provenance, *, has_room: bool) -> None:
        """Appends the value to its stretch, or begins one with it if there is room, or drops it as said already."""
        stretch = self._stretch_of(report, provenance)
        is_same_file = stretch and stretch.provenance.file == provenance.file
        if stretch and is_same_file and stretch.provenance.rewrites != provenance.rewrites:
            stretch = self._rewind(stretch, report, value, provenance)
        if stretch is None or stretch.provenance.attempt < provenance.attempt:
            is_retry = bool(self.stretches) and self.stretches[-1].provenance.attempt < provenance.attempt
            if not is_retry and self.stretches and not (has_room and len(self.stretches) < MAX_STRETCHES):
                self.has_too_many_stretches = True
                return
            self._begin(report, value, time, provenance, is_retry=is_retry)
            return
        last = stretch.points[-1]
        gap = position_gap(last, report)
        if gap is not None and gap <= 0:
            is_other_file = stretch.provenance.file != provenance.file
            if is_other_file and not provenance.spans_attempts and _is_written_beside(stretch, report, provenance):
                return
            if not is_other_file and gap == 0 and report.step is not None and value == last.value:
                return  # each process of the run has said it
            starts_again = gap < 0 and (
                provenance.spans_attempts or (position_gap(stretch.points[0], report) or 0) <= 0
            )
            if (is_other_file or starts_again) and has_room and len(self.stretches) < MAX_STRETCHES:
                self._begin(report, value, time, provenance, is_retry=provenance.spans_attempts)
                return
        stretch.points.append(Point(last.number + 1, report.epoch, report.step, value, 0, time))
        stretch.provenance, stretch.fold = provenance, report.fold
        self.size += 1

    def purge(self, step: int) -> None:
        """Forgets the points of the latest training from that step on."""
        if self.stretches and not (kept := points_before(self.stretches[-1].points, Point(0, None, step, 0))):
            self.stretches.pop()
        elif self.stretches:
            self.stretches[-1].points = kept

    def thin(self, most: int, protected: Collection[Point]) -> None:
        """Keeps evenly spaced points, each stretch's ends and extremes, and those beside a protected point."""
        count, stride = sum(stretch.points[-1].number for stretch in self.stretches), 2
        while count > stride * most * 3 // 4:
            stride *= 2
        positions = {(point.epoch, point.step) for point in protected if point.step is not None}
        for stretch in self.stretches:
            numbers = {point.number for point in (*protected, *extremes(stretch.points))}
            stretch.points = [
                point
                for point in stretch.points
                if point.number % stride == 1 or point.number in numbers or (point.epoch, point.step) in positions
            ]
        self.size = self.thinned_size = sum(len(stretch.points) for stretch in self.stretches)

    def _stretch_of(self, report: Report, provenance: Provenance) -> Stretch | None:
        """The latest stretch of the report's fold, and of its file if there is one."""
        if not self.stretches:
            return None
        latest = self.stretches[-1]
        if latest.fold == report.fold and latest.provenance.file == provenance.file:
            return latest
        of_attempt = [each for each in reversed(self.stretches) if each.provenance.attempt == latest.provenance.attempt]
        of_fold = [each for each in of_attempt if each.fold == report.fold]
        if of_fold:
            return next((each for each in of_fold if each.provenance.file == provenance.file), of_fold[0])
        # A seed that changes while the steps go on is that of an episode or a shuffle, and not of another training.
        goes_on = not is_cross_validation(report.fold) and (position_gap(latest.points[-1], report) or 0) > 0
        return latest if goes_on and latest.provenance.file == provenance.file else None

    def _rewind(self, stretch: Stretch, report: Report, value: float, provenance: Provenance) -> Stretch | None:
        """Forgets what a file that has been written anew says again. Returns the stretch that goes on, if any."""
        if stretch.provenance.attempt < provenance.attempt:
            return stretch
        of_file = [each for each in self.stretches if each.provenance[:2] == provenance[:2]]
        first = of_file[0].points[0]
        gap = position_gap(first, report)
        if (value == first.value) if gap is None else gap <= 0:
            self.stretches = [each for each in self.stretches if each.provenance[:2] != provenance[:2]]
            return None
        stretch.points = points_before(stretch.points, report) or stretch.points
        return stretch

    def _begin(
        self, report: Report, value: float, time: float | None, provenance: Provenance, *, is_retry: bool
    ) -> None:
        first = Point(1, report.epoch, report.step, value, 0, time)
        self.stretches.append(Stretch(provenance, [first], report.fold, is_retry))
        self.size += 1


def _is_written_beside(stretch: Stretch, report: Report, provenance: Provenance) -> bool:
    """Whether the report is another process's of the same training, and not the start of the next training."""
    is_next = len(stretch.points) > 2 and (report.time or 0) > (stretch.points[-1].time or 0)
    is_next &= (position_gap(stretch.points[0], report) or 0) <= 0
    return provenance.writers == stretch.provenance.writers and not is_next
