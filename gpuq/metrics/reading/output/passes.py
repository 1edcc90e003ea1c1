"""Bars and meters, which repeat their numbers all through a pass over the data. Each pass is one report."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuq.metrics.reports import Place, Report

MAX_OPEN = 100


@dataclass
class Shown:
    """What one place of a bar or a meter shows now."""

    place: Place
    value: float
    epoch: float | None = None
    fold: str | None = None
    done: float = 0
    is_full: bool = False
    is_reported: bool = False  # in this pass
    reported: str = ""  # the last value that was, as text, since NaN equals no NaN
    time: float | None = None  # of the latest draw
    elapsed_s: int | None = None  # as that draw shows it

    def report(self, step: float | None = None) -> Report:
        self.is_reported, self.reported = True, repr(self.value)
        return Report([self.place], [self.value], self.epoch, step, self.fold, self.time)

    def set_time(self, written_at: float | None, elapsed_s: int | None) -> None:
        """Follows a bar's own clock from draw to draw, but never past the time by which the draw was written."""
        if self.time and written_at and elapsed_s is not None and self.elapsed_s is not None:
            own = self.time + (elapsed_s - self.elapsed_s)
            written_at = own if self.time <= own < written_at else written_at
        self.time, self.elapsed_s = written_at, elapsed_s

    @property
    def is_new(self) -> bool:
        return repr(self.value) != self.reported


@dataclass
class Passes:
    shown: list[Shown] = field(default_factory=list)

    def show(
        self, place: Place, value: float, at: Report, done: float, elapsed_s: int | None, *, is_full: bool
    ) -> Iterator[Report]:
        """Notes a value, and reports the last one of the pass before, if this begins another."""
        shown = next((each for each in self.shown if each.place == place), None)
        if shown is None:
            shown = Shown(place, value, at.epoch, at.fold)
            self.shown = [*self.shown[1 - MAX_OPEN :], shown]
        elif (at.epoch, at.fold) != (shown.epoch, shown.fold) or done < shown.done:
            if not shown.is_reported:
                yield shown.report()
            shown.epoch, shown.fold, shown.is_full, shown.is_reported = at.epoch, at.fold, False, False
            shown.elapsed_s = None
        shown.set_time(at.time, elapsed_s)
        shown.value, shown.done, shown.is_full = value, done, shown.is_full or is_full

    def report_change(self, place: Place, step: float | None) -> Iterator[Report]:
        """Reports the place's value if it has changed, for a value that is a result each time."""
        yield from [each.report(step) for each in self.shown if each.place == place and each.is_new]

    def close_before(self, epoch: float | None, fold: str | None) -> Iterator[Report]:
        """Reports the open passes of other epochs, which are over."""
        open_passes = (each for each in self.shown if not each.is_reported)
        yield from [each.report() for each in open_passes if (each.epoch, each.fold) != (epoch, fold)]

    def close(self, places: list[Place]) -> Iterator[Report]:
        yield from [each.report() for each in self.shown if each.place in places and not each.is_reported]

    def finish(self, *, was_killed: bool) -> Iterator[Report]:
        """Reports the passes that are open at the end, unless they were cut short or show nothing new."""
        open_passes = (each for each in self.shown if not each.is_reported)
        yield from [each.report() for each in open_passes if each.is_full or (each.is_new and not was_killed)]
