"""The named numbers in one line of a run's output."""

import re
from typing import NamedTuple

from gpuq.metrics import names
from gpuq.metrics.reading.output import line_shapes
from gpuq.metrics.reading.output.line_shapes import Form, Shape
from gpuq.metrics.reports import Place, Report, Source

MAX_CHARACTERS = 20_000
MAX_NUMBERS = 1000

_NUMBER = re.compile(
    r"""
    (?=[-+.\dnNiI]) (
        (?: (?<![\w.])[-+] )? (?: (?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+) (?:\.\d+)? | (?<![\w.])\.\d+ ) (?:[eE][-+]?\d+)?
      | (?<![\w.])[-+]? (?: nan | NaN | NAN | [iI]nf(?:inity)? | INF ) \b
    )
    """,
    re.VERBOSE | re.ASCII,
)


class Line(NamedTuple):
    shape: Shape
    report: Report  # with the position that the line itself gives
    numbers: list[str]
    averages: list[float | None]  # the number in brackets after each value


def read(text: str, source: Source, wanted: str | None) -> Line:
    """Reads a line's metrics. `wanted` is read whatever its name suggests, and in any case of letters."""
    parts = _NUMBER.split(text[:MAX_CHARACTERS], MAX_NUMBERS)
    numbers = [number.replace(",", "") for number in parts[1::2]] if "," in text else parts[1::2]
    if len(numbers) == MAX_NUMBERS:
        parts[-1] = ""
    shape = line_shapes.read("0".join(parts[::2]), source, wanted)
    places, values, averages = [], [], []
    for place, index, form, beside in shape.values:
        value = float(numbers[index]) if form is Form.NUMBER else _value(numbers, index, form)
        if value is not None:
            places.append(_spelled(place, numbers, wanted) if shape.has_numbered_names else place)
            values.append(value)
            averages.append(None if beside is None else float(numbers[beside]))
    report = Report(places, values, _position(numbers, shape.epoch), _position(numbers, shape.step))
    return Line(shape, report, numbers, averages)


def _value(numbers: list[str], index: int, form: Form) -> float | None:
    if form is Form.DECIMAL:
        return None if numbers[index].isdecimal() else float(numbers[index])
    part, whole = numbers[index : index + 2]
    if not (whole.isdecimal() and 0 <= float(part) <= float(whole) > 0) or float(part) % 1:
        return None
    return float(part) * (100 if form is Form.PERCENT else 1) / float(whole)


def _position(numbers: list[str], index: int | None) -> float | None:
    return None if index is None else names.position(float(numbers[index]))


def _spelled(place: Place, numbers: list[str], wanted: str | None) -> Place:
    """The place with the numbers that are part of its name and labels."""
    name = names.as_wanted(place.name.format(*numbers)[: names.MAX_NAME], wanted)
    labels = place.labels and tuple(label.format(*numbers)[: names.MAX_NAME] for label in place.labels)
    origin = place.origin.format(*numbers)[: 4 * names.MAX_NAME]
    return Place(place.source, name, origin, labels, *place[4:])
