"""Where in a training a rung lies, and how each setting stood there."""

import bisect
import enum
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuq.model import Standing
from gpuq.model.rungs import Trace
from gpuq.scheduling.early_stopping.rule import window


class Axis(enum.Enum):
    """What tells how far a run has come."""

    EPOCH = enum.auto()
    STEP = enum.auto()
    REPORT = enum.auto()


class Position(NamedTuple):
    """How far a run has come: its finished folds, then its position on an axis. After the first fold that is 0."""

    folds: int
    within: float


class Sample(NamedTuple):
    """One report of a run, with its position."""

    position: Position
    number: int
    loss: float | None


@dataclass(frozen=True)
class Place:
    """A rung's position, and those one and two windows before it."""

    axis: Axis
    position: Position
    earlier: tuple[Position, ...] = ()

    def arrival(self, trace: Trace) -> Sample | None:
        """The run's first report at or past the place, if it has come that far."""
        return next((each for each in samples(trace, self.axis) if each.position >= self.position), None)

    def standing(self, traces: Iterable[Trace]) -> Standing | None:
        """The mean of a setting's seeds that have come this far, less the diverged. None if no seed has come."""
        arrived = [standing for trace in traces if (standing := self._standing_of_run(trace))]
        losses = [each.loss for each in arrived if each.loss is not None]
        if not losses:
            return Standing() if arrived else None
        finite = [each for each in arrived if each.loss is not None]
        latest = statistics.mean(each.latest for each in finite if each.latest is not None)
        earlier = tuple(map(statistics.mean, zip(*(each.earlier for each in finite), strict=False)))
        return Standing(statistics.mean(losses), latest, earlier)

    def _standing_of_run(self, trace: Trace) -> Standing | None:
        """One run's standing at the place. None if its reports end before it, or begin after it."""
        known = samples(trace, self.axis)
        if not known or not known[0].position <= self.position <= known[-1].position:
            return None
        if next(each for each in known if each.position >= self.position).loss is None:
            return Standing()
        finite = [(each.position, each.loss) for each in known if each.loss is not None]
        earlier = tuple(_loss_at(position, finite) for position in self.earlier if position >= finite[0][0])
        return Standing(_loss_at(self.position, finite), finite[-1][1], earlier)


def place_of(rung: int, own: Trace, others: Collection[Trace]) -> Place | None:
    """The place of a rung: where the run that reports least often made that report.

    None until the own run can be placed there.
    """
    axis = _common_axis(own, others)
    if not (place := _place_in_run(own, rung, axis)):
        return None
    places = [place, *filter(None, (_place_in_run(trace, rung, axis) for trace in others))]
    return max(places, key=lambda each: each.position)


def samples(trace: Trace, axis: Axis) -> list[Sample]:
    """The reports whose position is known."""
    return [
        Sample(Position(folds, 0 if folds or within is None else round(within, 9)), number, loss)
        for number, folds, within, loss in zip(
            trace.numbers, trace.folds, _positions_on(trace, axis), trace.losses, strict=False
        )
        if folds or within is not None
    ]


def _positions_on(trace: Trace, axis: Axis) -> Sequence[float | None]:
    """Each report's position on the axis. It is empty if the run does not print that."""
    return {Axis.EPOCH: trace.epochs, Axis.STEP: trace.steps, Axis.REPORT: trace.numbers}[axis] or ()


def _common_axis(own: Trace, others: Collection[Trace]) -> Axis:
    """The axis on which to compare: epochs or steps if most runs print them and they rise, or else reports.

    Epochs come first, since a smaller batch makes more steps of the same data.
    """
    for axis in Axis.EPOCH, Axis.STEP:
        columns = [column for trace in (own, *others) if (column := _positions_on(trace, axis))]
        is_common = _positions_on(own, axis) and 2 * len(columns) > len(others)
        if is_common and any(position is not None for column in columns for position in column):
            return axis
    return Axis.REPORT


def _place_in_run(trace: Trace, rung: int, axis: Axis) -> Place | None:
    """Where one run made the rung's report. None if it has not yet."""
    known = samples(trace, axis)
    if not (at := next((each for each in known if each.number >= rung), None)):
        return None
    if at.position.folds or at is known[0]:
        return Place(axis, at.position)
    per_report = (at.position.within - known[0].position.within) / (at.number - known[0].number)
    earlier = (at.position.within - windows * window(rung) * per_report for windows in (1, 2))
    return Place(axis, at.position, tuple(Position(0, round(within, 9)) for within in earlier))


def _loss_at(position: Position, curve: list[tuple[Position, float]]) -> float:
    """The loss at a position, interpolated between the reports on either side."""
    index = bisect.bisect_left(curve, position, key=lambda point: point[0])
    after, loss_after = curve[index]
    if index == 0 or after == position:
        return loss_after
    before, loss_before = curve[index - 1]
    if after.folds:
        return loss_before
    return loss_before + (loss_after - loss_before) * (position.within - before.within) / (after.within - before.within)
