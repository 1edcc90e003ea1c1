"""Curves as version 0.2 stored them: one for each name and source."""

from typing import Any

from gpuq.metrics.curves.run_metrics import RunMetrics
from gpuq.metrics.curves.trace import Point, Stretch, Trace
from gpuq.metrics.reports import Place, Provenance, Source


def metrics_of(stored: dict[str, Any]) -> RunMetrics:
    """Converts a state of format 1. Each name gets the curve that was shown for it."""
    traces = []
    for name, by_source in stored["metrics"]["by_source"].items():
        source = max(by_source, key=lambda each: (each == "METRICS_FILE", by_source[each]["count"] > 1, Source[each]))
        curve = by_source[source]
        kept = [*curve["points"], *([curve["best"]] if curve["best"] else [])]
        points = sorted({point[0]: Point(*point) for point in kept}.values(), key=lambda point: point.number)
        # As if from GPUQ_METRICS, since that is the one source whose names and points are taken as they are.
        traces.append(Trace(Place(Source.METRICS_FILE, name), [Stretch(Provenance(0, 0), points)], len(points)))
    return RunMetrics(traces)
