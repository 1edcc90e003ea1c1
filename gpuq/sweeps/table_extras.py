"""What a table holds beside its runs: an index column, a row of types or units, a row of totals."""

import itertools
import math
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuq.sweeps.values import NUMBER

_TYPE = re.compile(
    r"<?(?:u?int\d*|integer|float\d*|double|dbl|real|decimal|num|number|numeric|str|string|text|chr|char|object|"
    r"bool|boolean|lgl|category|categorical|enum|choice|fct|list|path|date|datetime|[iuf](?:32|64))>?",
    re.IGNORECASE,
)
_RULE = re.compile(r":?-{2,}:?|={2,}")
_UNIT = re.compile(r"[(\[](?:1/)?[^\d,]*[)\]]|-")
_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|mean|average|avg)\b ?[:(]?[^,]{0,20}", re.IGNORECASE)
# A value that people give in place of a number.
_SPECIAL = re.compile(r"none|null|auto|default|all|full|off|max|min|[+-]?inf|nan|true|false|", re.IGNORECASE)
_NUMBER_OR_SPECIAL = re.compile(f"{NUMBER.pattern}|{_SPECIAL.pattern}", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[str]


def index_width(header: list[str], body: list[Line]) -> int:
    """How many of the first columns have no name, and tell the rows apart, as the index that pandas saves."""
    width = next((column for column, name in enumerate(header) if name), 0)
    labels = [tuple(line.cells[:width]) for line in body]
    if not any(map(any, labels)):
        return 0
    is_counter = all(cell.isdecimal() for label in labels for cell in label if cell)
    return width if is_counter or len(set(labels)) == len(labels) else 0


def without_extra_rows(body: list[Line], index_width: int) -> tuple[list[Line], list[str]]:
    """The lines that are runs, with remarks. All have as many cells, and a total's label may stand in the index."""
    remarks: list[str] = []
    if len(body) > 1 and all(_RULE.fullmatch(cell) for cell in body[0].cells if cell):  # as in Markdown
        body = body[1:]
    while len(body) > 1 and _is_total(body[-1].cells, body[:-1]) and len(remarks) < 5:
        remarks.insert(0, f"line {body[-1].number} seems to hold totals, and is passed over")
        body = body[:-1]
    if len(body) > 1:
        first, *rest = (Line(number, cells[index_width:]) for number, cells in body)
        if _describes_columns(first.cells, rest):
            return body[1:], [f"line {first.number} seems to hold types or units, and is passed over", *remarks]
    return body, remarks


def stray_words(names: list[str], runs: list[Line]) -> Iterator[str]:
    """Remarks on a single cell that is no number in a column of numbers, such as a spreadsheet's #DIV/0!."""
    for column, name in enumerate(names):
        words = (line for line in runs if not _NUMBER_OR_SPECIAL.fullmatch(line.cells[column]))
        found = list(itertools.islice(words, 2))
        if len(found) == 1 and len(runs) > 2 and _is_numeric([line for line in runs if line is not found[0]], column):
            number, cells = found[0]
            yield f"line {number} has {cells[column][:40]!r} for {name}, where the others have numbers: is it meant?"


def seems_a_value(name: str, body: list[Line]) -> bool:
    """Whether the header of a single column looks like the lines under it, as resnet18 above resnet50."""
    return any(_shape(name) == _shape(line.cells[0]) != name for line in body[:20])


def _shape(text: str) -> str:
    directory, extension = os.path.dirname(text), os.path.splitext(text)[1]
    return f"{directory}/*{extension}" if directory or extension[1:].isalpha() else re.sub(r"\d+", "#", text)


def _is_numeric(lines: list[Line], column: int) -> bool:
    cells = [line.cells[column] for line in lines if not _SPECIAL.fullmatch(line.cells[column])]
    return bool(cells) and all(map(NUMBER.fullmatch, cells))


def _describes_columns(cells: list[str], rest: list[Line]) -> bool:
    """Whether the row gives types or units. `float16` may be a value, so the rows below must differ from it."""
    if not all(_TYPE.fullmatch(cell) or _UNIT.fullmatch(cell) or not cell for cell in cells):
        return False
    if any(cell and _is_numeric(rest, column) for column, cell in enumerate(cells)):
        return True
    are_types = len(cells) > 1 and all(map(_TYPE.fullmatch, cells))
    return are_types and not any(_TYPE.fullmatch(cell) for line in rest for cell in line.cells)


def _is_total(cells: list[str], above: list[Line]) -> bool:
    """Whether the row holds totals. `sum` may be a value, so any label but `Total` needs more evidence."""
    column, label = next(((column, cell) for column, cell in enumerate(cells) if cell), (0, ""))
    if not _TOTAL.fullmatch(label):
        return False
    if re.fullmatch(r"(?:Grand |Sub)?(?:[Tt]otals?|TOTALS?):?", label) and label[0].isupper():
        return not any(_TOTAL.fullmatch(line.cells[column]) and line.cells[column].islower() for line in above)
    if not label.lower().startswith(("total", "grand", "subtotal")) and label.islower():
        return False
    has_gaps = any(not cell and all(line.cells[each] for line in above) for each, cell in enumerate(cells))
    return has_gaps or _is_numeric(above, column) or _adds_up(cells, above)


def _adds_up(cells: list[str], above: list[Line]) -> bool:
    numeric = [column for column, cell in enumerate(cells) if NUMBER.fullmatch(cell)]
    if len(above) < 2 or not numeric or not all(NUMBER.fullmatch(line.cells[c]) for line in above for c in numeric):
        return False
    return all(math.isclose(float(cells[c]), sum(float(line.cells[c]) for line in above)) for c in numeric)
