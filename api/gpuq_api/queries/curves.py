"""Reads one metric's curve of many runs, through a cache: a sweep's page asks often, and most have not changed."""

import collections
import hashlib
import math
import os
import threading
from collections.abc import Hashable, Iterator
from pathlib import Path

from gpuq.base.settings import Home
from gpuq.metrics import paths
from gpuq.metrics.reading.state import MetricsState
from gpuq.store import Store
from gpuq.store.measured.metrics import unpacked
from gpuq.store.runs import chunks
from gpuq.views import RunCurve

MAX_CACHED_POINTS = 300_000
READ_AT_ONCE = 250


class CurveReader:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._lock = threading.Lock()
        self._cache = collections.OrderedDict[Hashable, RunCurve]()
        self._cached_points = 0

    def read(self, ids: list[int], metric: str, max_points: int) -> Iterator[RunCurve]:
        """Yields the curve of each run that has reported the metric."""
        for chunk in chunks(ids, READ_AT_ONCE):
            for run_id, packed in zip(chunk, self._store.metrics.packed_states(chunk), strict=True):
                path = paths.checkpoint(self._home, self._store.id, run_id)
                key = (
                    run_id,
                    metric,
                    max_points,
                    _version_of(path),
                    packed and hashlib.blake2b(packed.encode()).digest(),
                )
                curve = self._cache.get(key) or self._add_to_cache(
                    key, _curve(run_id, path, packed, metric, max_points)
                )
                if curve.steps:
                    yield curve

    def _add_to_cache(self, key: Hashable, curve: RunCurve) -> RunCurve:
        with self._lock:
            if key not in self._cache:
                self._cache[key] = curve
                self._cached_points += _size_of(curve)
            while self._cached_points > MAX_CACHED_POINTS:
                self._cached_points -= _size_of(self._cache.popitem(last=False)[1])
        return curve


def latest_state(path: Path, packed: str | None, only: str | None = None) -> MetricsState:
    """Returns the later of this host's file and the store's copy."""
    here = MetricsState.load(path, only)
    return max(here, MetricsState.loads(unpacked(packed), only), key=lambda each: each.revision) if packed else here


def shown_step(step: float) -> float:
    return int(step) if float(step).is_integer() else step


def shown_value(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _size_of(curve: RunCurve) -> int:
    """Returns a curve's weight in the cache: its points, and ten for its key."""
    return len(curve.steps) + 10


def _version_of(path: Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _curve(run_id: int, path: Path, packed: str | None, metric: str, max_points: int) -> RunCurve:
    points = _thinned(latest_state(path, packed, metric).metrics.curves().get(metric, []), max_points)
    return RunCurve(run_id, [shown_step(step) for step, _ in points], [shown_value(value) for _, value in points])


def _thinned(points: list[tuple[float, float]], max_points: int) -> list[tuple[float, float]]:
    """Picks points evenly, and always the first, the last, the lowest and the highest."""
    if len(points) <= max_points:
        return points
    finite = [(value, place) for place, (_, value) in enumerate(points) if math.isfinite(value)]
    extremes = [min(finite)[1], max(finite)[1]] if finite else []
    even = (round(each * (len(points) - 1) / (max_points - 3)) for each in range(max_points - 2))
    return [points[place] for place in sorted({*even, *extremes})]
