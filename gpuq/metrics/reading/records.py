"""Reports from records with named fields: the rows of a table, and JSON objects."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gpuq.metrics import names
from gpuq.metrics.reports import Place, Report, Source

# Fields whose text says what the record's numbers are of.
_LABEL_FIELDS = frozenset(
    {"", "split", "phase", "mode", "stage", "subset", "set", "dataset", "loader", "task", "model", "class", "type"}
)
# In a long table one of these holds the metric's name, and "value" its number.
_NAME_FIELDS = frozenset({"metric", "name", "tag", "key"})

MAX_FIELDS = 1000

Fields = Mapping[str, float | str]


class _Layout(NamedTuple):
    metrics: tuple[str, ...]
    places: tuple[Place, ...]
    epoch: str | None
    step: str | None
    folds: tuple[str, ...]
    time: str | None


def report_of(fields: Fields, where: Place, wanted: str | None = None) -> Report:
    """Sorts a record's fields into its position, its labels and its metrics. `where` lacks only their names."""
    if len(fields) > MAX_FIELDS:
        fields = dict(itertools.islice(fields.items(), MAX_FIELDS))
    numbers = {name: value for name, value in fields.items() if not isinstance(value, str)}
    labels = _labels(fields) if len(numbers) < len(fields) else ()
    layout = _layout(tuple(numbers), labels, where, wanted)
    return Report(
        layout.places,
        [numbers[name] for name in layout.metrics],
        names.position(numbers[layout.epoch]) if layout.epoch else None,
        names.position(numbers[layout.step]) if layout.step else None,
        " ".join(f"{name.lower()} {numbers[name]:g}" for name in layout.folds) if layout.folds else None,
        names.timestamp(numbers[layout.time]) if layout.time else None,
    )


def _labels(fields: Fields) -> tuple[tuple[str, str], ...]:
    return tuple(
        (name.lower(), names.safe_name(text))
        for name, text in fields.items()
        if isinstance(text, str) and text and (name.lower() in _LABEL_FIELDS | _NAME_FIELDS or _names_a_split(text))
    )


def _names_a_split(text: str) -> bool:
    """Whether the text names a split, as "val" and "val_end" do, but no path and no sentence."""
    return len(text) <= 20 and text.replace("_", "").isalpha() and names.split_of(text) is not None


@functools.lru_cache(maxsize=128)
def _layout(numbers: tuple[str, ...], texts: tuple[tuple[str, str], ...], where: Place, wanted: str | None) -> _Layout:
    by_lower = {name.lower(): name for name in numbers}
    folds = tuple(by_lower[name] for name in names.FOLD_NAMES if name in by_lower)
    metrics = [name for name in numbers if name and not names.is_position(name) and name not in folds]
    if where.source in (Source.LOG, Source.BAR):
        metrics = [name for name in metrics if name == wanted or not names.is_no_metric(name)]
    long_name = next((text for field, text in texts if field in _NAME_FIELDS), None) if "value" in by_lower else None
    labels = (*where.labels, *(text for _, text in texts if text != long_name))
    split = next((label for label in reversed(labels) if names.split_of(label)), "")
    step = next((by_lower[name] for name in names.STEP_NAMES if name in by_lower), None)
    origin = f"{where.origin} by epoch" if "epoch" in by_lower and step is None else where.origin
    places, neighbours = [], distinguishing_names(metrics)
    for name in metrics:
        # What is printed has only its shape to tell it from the record that another place prints.
        own_origin = origin_of(name, origin, neighbours) if where.source is Source.LOG else origin
        shown = long_name if long_name and name.lower() == "value" else names.safe_name(name)
        places.append(where._replace(name=shown, origin=own_origin, labels=labels, split=split))
    time = next((by_lower[name] for name in names.TIME_NAMES if name in by_lower), None)
    return _Layout(tuple(metrics), tuple(places), by_lower.get("epoch"), step, folds, time)


def distinguishing_names(neighbours: Iterable[str]) -> str:
    """The metrics that tell a line from others. Those of a split don't: val_loss may come only in some epochs."""
    return " ".join(itertools.islice((name for name in neighbours if not names.split_of(name)), 8))


def origin_of(name: str, words: str, neighbours: str) -> str:
    """What tells one printed line from another, for one of its metrics. A name such as val_loss says that itself."""
    return (words if names.split_of(name) else f"{words} {neighbours}")[: 2 * names.MAX_NAME]
