"""The named numbers in one line of a run's output."""

import re
from typing import NamedTuple

from gpuq.metrics import line_shapes, names
from gpuq.metrics.line_shapes import Form, Shape
from gpuq.metrics.reports import Place, Report, Source

MAX_CHARACTERS = 20_000
MAX_NUMBERS = 1000

_NUMBER = re.compile(
    r"""
    (?=[-+.\dnNiI]) (
        (?: (?<![\w.])[-+] )? (?: \d+(?:\.\d+)? | (?<![\w.])\.\d+ ) (?:[eE][-+]?\d+)?
      | (?<![\w.])[-+]? (?: nan | NaN | NAN | [iI]nf(?:inity)? | INF ) \b
    )
    """,
    re.VERBOSE | re.ASCII,
)


class Line(NamedTuple):
    shape: Shape
    report: Report  # with the position that the line itself gives
    numbers: list[str]


def read(text: str, source: Source, wanted: str | None) -> Line:
    """The metric `wanted` is read whatever its name suggests, and in any case of letters."""
    parts = _NUMBER.split(text[:MAX_CHARACTERS], MAX_NUMBERS)
    numbers = parts[1::2]
    if len(numbers) == MAX_NUMBERS:
        parts[-1] = ""
    shape = line_shapes.read("0".join(parts[::2]), source, wanted)
    places, values = [], []
    for place, index, form in shape.values:
        value = float(numbers[index]) if form is Form.NUMBER else _value(numbers, index, form)
        if value is not None:
            places.append(_spelled(place, numbers, wanted) if shape.has_numbered_names else place)
            values.append(value)
    report = Report(places, values, _position(numbers, shape.epoch), _position(numbers, shape.step))
    return Line(shape, report, numbers)


def _value(numbers: list[str], index: int, form: Form) -> float | None:
    if form is Form.DECIMAL:
        return None if numbers[index].isdecimal() else float(numbers[index])
    part, whole = numbers[index : index + 2]
    if not (whole.isdecimal() and 0 <= float(part) <= float(whole) > 0) or float(part) % 1:
        return None
    return float(part) * (100 if form is Form.PERCENT else 1) / float(whole)


def _position(numbers: list[str], indices: range | None) -> float | None:
    if indices is None:
        return None
    text = numbers[indices[0]]
    if len(indices) > 1 and all(len(numbers[index]) == 3 and numbers[index].isdecimal() for index in indices[1:]):
        text = "".join(numbers[index] for index in indices) if text.isdecimal() else text
    return names.position(float(text))


def _spelled(place: Place, numbers: list[str], wanted: str | None) -> Place:
    """With the numbers that are part of its name and labels."""
    name = names.as_wanted(place.name.format(*numbers)[: names.MAX_NAME], wanted)
    labels = place.labels and tuple(label.format(*numbers)[: names.MAX_NAME] for label in place.labels)
    origin = place.origin.format(*numbers)[: 4 * names.MAX_NAME]
    return Place(place.source, name, origin, labels, place.split, "", place.is_running)
