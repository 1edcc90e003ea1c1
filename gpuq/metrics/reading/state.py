"""A run's curves together with how far its files have been read, as one value.

Since the two are only ever saved together, whoever goes on from a saved state neither loses nor doubles a point.
"""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpuq.base import codec, files
from gpuq.metrics import names
from gpuq.metrics.curves.run_metrics import RunMetrics
from gpuq.metrics.reading import state_format_1
from gpuq.metrics.reading.cursor import Cursor

FORMAT = 2
_ENCODER = json.JSONEncoder(
    default=lambda value: {name: getattr(value, name) for name in value.__dataclass_fields__}, separators=(",", ":")
)


@dataclass
class MetricsState:
    metrics: RunMetrics = field(default_factory=RunMetrics)
    logs: list[Cursor] = field(default_factory=list)  # by attempt
    files: dict[str, Cursor] = field(default_factory=dict)  # by path, in the order in which they are read
    revision: int = 0  # grows whenever something has been reported
    attempts_read: int = 0  # to their end
    wanted: str | None = None  # the ranking metric when reading began, which decides how its name is spelled
    since: float | None = None  # when the first attempt began, by the clock as it was then
    format: int = FORMAT

    def dumps(self) -> str:
        """The state as ASCII JSON, with NaN and Infinity as Python writes them."""
        # The encoder holds all of its numbers as strings at once, so it gets one trace at a time.
        empty = replace(self, metrics=RunMetrics([], self.metrics.left_out))
        head, _, tail = _ENCODER.encode(empty).partition('"traces":[]')
        return f'{head}"traces":[{",".join(map(_ENCODER.encode, self.metrics.traces))}]{tail}'

    @classmethod
    def loads(cls, text: str | bytes, only: str | None = None) -> "MetricsState":
        """Parses a state. It is empty if the text is damaged or of a later format, so that the files are read again.

        With `only` it has just the curves that bear on that name, which is quicker, and is not one to go on from.
        """
        try:
            stored = json.loads(text)
            if stored["format"] == 1:
                return cls(state_format_1.metrics_of(stored), revision=stored["revision"])
            if only is not None:
                words = set(names.words(only))
                traces = [each for each in stored["metrics"]["traces"] if names.core_words(each["place"][1]) <= words]
                stored = {"metrics": {"traces": traces}, "revision": stored["revision"], "format": stored["format"]}
            return codec.load(cls, stored) if stored["format"] == FORMAT else cls()
        except (ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError):
            return cls()

    @classmethod
    def load(cls, path: Path, only: str | None = None) -> "MetricsState":
        try:
            return cls.loads(path.read_bytes(), only) if path.is_file() else cls()
        except OSError:
            return cls()

    def save(self, path: Path) -> None:
        """Replaces the file whole. It is not synced, since what a power cut loses of it can be read again."""
        files.write_private(path, self.dumps(), sync=False)
