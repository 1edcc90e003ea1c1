"""All that one run has reported, in bounded memory, and the curves that come of it."""

from dataclasses import dataclass, field

from gpuq.metrics import names
from gpuq.metrics.curves import naming
from gpuq.metrics.curves.choice import may_mean
from gpuq.metrics.curves.curve import Curve, Point, curves_of
from gpuq.metrics.curves.trace import MAX_STRETCHES, Trace, extremes
from gpuq.metrics.reports import Hyperparameters, Place, Provenance, Purge, Reading, Report, Source

# Each kind of name leaves room for those that matter more: settings, then any, then losses, then the ranking metric.
MAX_CURVES_FOR_UNUSUAL_NAMES = 100
MAX_CURVES = 250
MAX_CURVES_FOR_SCORES = 300
MAX_CURVES_FOR_RANKING = 340
MAX_PLACES_FOR_A_NAME = 32
MAX_REMEMBERED_REFUSALS = 15_000
MAX_CURVE_POINTS = 1000
MAX_POINTS = 16_000
MAX_ALL_STRETCHES = 2000
# Thinning leaves every curve its points beside the best ones of so many others.
MAX_WATCHED = 6


@dataclass
class RunMetrics:
    """What a run has reported, by place. A value may be NaN or infinite."""

    traces: list[Trace] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # by limit: a sentence on what it has dropped

    def __post_init__(self) -> None:
        self._by_place = {trace.place: trace for trace in self.traces}
        self._stretches = sum(len(trace.stretches) for trace in self.traces)
        self._refused: set[int] = set()
        self._watched: list[Trace] | None = None
        self._named: dict[str, Curve] | None = None

    def add(
        self, reading: Reading, provenance: Provenance, wanted: str | None, written_at: float | None = None
    ) -> None:
        """Adds a reading. `written_at` stands in where it has no time. The metric `wanted` always finds room."""
        self._named = None
        if isinstance(reading, Purge):
            for trace in self._of_events(reading.origin):
                trace.purge(reading.step)
        elif isinstance(reading, Hyperparameters):
            self._drop_placeholders(reading.origin, provenance)
        elif reading.values:
            self._add_report(reading, reading.time or written_at, provenance, wanted)
        else:
            self._add_epoch(reading, provenance)

    def named(self) -> dict[str, Curve]:
        if self._named is None:
            self._named = naming.named(curve for trace in self.traces for curve in curves_of(trace))
        return self._named

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        return {name: curve.pairs() for name, curve in self.named().items()}

    def _add_report(self, report: Report, time: float | None, provenance: Provenance, wanted: str | None) -> None:
        for place, value in zip(report.places, report.values, strict=True):
            trace = self._by_place.get(place) or self._begin(place, wanted)
            if trace is None:
                continue
            stretches = len(trace.stretches)
            trace.add(report, value, time, provenance, has_room=self._stretches < MAX_ALL_STRETCHES)
            self._stretches += len(trace.stretches) - stretches
            if trace.has_too_many_stretches and "folds" not in self.left_out:
                self.left_out["folds"] = f"folds of {place.name!r} past the limit of {MAX_STRETCHES} were not read"
            if trace.size > self._most_points():
                self._thin(trace, wanted)

    def _add_epoch(self, report: Report, provenance: Provenance) -> None:
        """Gives a step's points their epoch, which Lightning's event files have in a later record of its own."""
        for trace in self.traces:
            if trace.stretches and trace.stretches[-1].provenance == provenance:
                points = trace.stretches[-1].points
                if points[-1].step == report.step and points[-1].epoch is None:
                    points[-1] = points[-1]._replace(epoch=report.epoch)

    def _of_events(self, origin: str) -> list[Trace]:
        return [each for each in self.traces if (each.place.source, each.place.origin) == (Source.EVENTS, origin)]

    def _drop_placeholders(self, origin: str, provenance: Provenance) -> None:
        for trace in self._of_events(origin):
            if trace.stretches and trace.stretches[-1].provenance == provenance:
                first, *others = trace.stretches[-1].points
                if not others and first.step == 0 and not first.value % 1 > 0:
                    trace.stretches.pop()

    def _begin(self, place: Place, wanted: str | None) -> Trace | None:
        count, key = len(self.traces), hash((place, wanted))
        if key in self._refused:
            return None
        if count >= MAX_CURVES_FOR_UNUSUAL_NAMES and count >= self._most_curves(place, wanted):
            if len(self._refused) < MAX_REMEMBERED_REFUSALS:
                self._refused.add(key)
            if "curves" not in self.left_out:
                self.left_out["curves"] = f"it reports too many metrics: {place.name!r} and later ones were not read"
            return None
        if sum(trace.place.name == place.name for trace in self.traces) >= MAX_PLACES_FOR_A_NAME:
            place = place._replace(origin="", labels=("other",))  # as of lines with a sample of text in each
            if place in self._by_place:
                return self._by_place[place]
        trace = self._by_place[place] = Trace(place)
        self.traces.append(trace)
        self._watched = None
        for each in self.traces:
            if each.size > self._most_points():
                self._thin(each, wanted)
        return trace

    def _most_curves(self, place: Place, wanted: str | None) -> int:
        if wanted and may_mean(wanted, place):
            return MAX_CURVES_FOR_RANKING
        if names.is_loss_or_score(place.name):
            return MAX_CURVES_FOR_SCORES
        is_usual = place.source > Source.LOG or names.is_usual_metric(place.name)
        return MAX_CURVES if is_usual else MAX_CURVES_FOR_UNUSUAL_NAMES

    def _most_points(self) -> int:
        return min(MAX_CURVE_POINTS, MAX_POINTS // len(self.traces))

    def _thin(self, trace: Trace, wanted: str | None) -> None:
        if trace.size < trace.thinned_size * 5 // 4:  # its many folds leave little to drop
            return
        if self._watched is None:
            ranked = [each for each in self.traces if wanted and may_mean(wanted, each.place)]
            scores = [each for each in self.traces if names.is_loss_or_score(each.place.name) and each not in ranked]
            self._watched = [*ranked, *scores][:MAX_WATCHED]
        protected: list[Point] = []
        for other in self._watched:
            if other is not trace:
                protected += (point for stretch in other.stretches[-10:] for point in extremes(stretch.points))
        trace.thin(self._most_points(), protected)
