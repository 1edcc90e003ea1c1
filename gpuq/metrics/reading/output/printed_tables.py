"""The rows of a table that a run prints under a header, as fastai, skorch and scikit-learn do."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuq.metrics import names
from gpuq.metrics.reading import records

MAX_COLUMNS = 40
MAX_TEXT_CELLS = 2

_WIDELY_SPACED = re.compile(r"[^\s|│┃,]+(?: [^\s|│┃,]+)*")
_SPACED = re.compile(r"[^\s|│┃,]+")
_OUT_OF = re.compile(r"(?<=\d)/\d+$")  # as in an epoch's "3/10"
_TITLE = re.compile(r"[^\W\d][\w ./@%()-]*|#")


class Cell(NamedTuple):
    text: str
    start: int
    end: int


def _cells(pattern: re.Pattern[str], line: str) -> list[Cell]:
    return [Cell(match[0], *match.span()) for match in pattern.finditer(line[:1000])]


@dataclass
class PrintedTable:
    columns: list[Cell] = field(default_factory=list)

    @property
    def has_splits_as_columns(self) -> bool:
        """Whether the columns are splits. Then each row is a metric, and begins with its name."""
        return len(self.columns) > 1 and all(names.is_split(each.text) for each in self.columns[-2:])

    def read_header(self, line: str) -> bool:
        """Takes the line for the header if it can be one. Words one space apart may be prose, so all must be known."""
        cells = _cells(_WIDELY_SPACED, line)
        if len(cells) == 1:
            cells = _cells(_SPACED, line)
            kinds = names.is_position, names.is_usual_metric, names.is_no_metric
            if not all(any(is_kind(cell.text) for is_kind in kinds) for cell in cells):
                return False
        if not (2 <= len(cells) <= MAX_COLUMNS and all(_TITLE.fullmatch(cell.text) for cell in cells)):
            return False
        is_of_splits = all(names.is_split(cell.text) for cell in cells[-2:]) and len(cells) <= 4
        has_metric = any(names.is_loss_or_score(cell.text) and len(cell.text.split()) <= 3 for cell in cells)
        if not (is_of_splits or has_metric):
            return False
        # Brackets may span several titles, as in "Box(P  R  mAP50)".
        self.columns = [cell if "(" in cell.text else cell._replace(text=cell.text.rstrip(")")) for cell in cells]
        return True

    def read_row(self, line: str) -> records.Fields | None:
        """A row's fields; None if the line is no row of this table. Text under no title is in the field ""."""
        cells = _cells(_SPACED, line)
        values = [names.number_or_text(_OUT_OF.sub("", cell.text)) for cell in cells]
        words = sum(isinstance(value, str) and not value[0].isdigit() for value in values)
        numbers = sum(not isinstance(value, str) for value in values)
        if numbers < 2 or words > MAX_TEXT_CELLS:
            return None
        if self.has_splits_as_columns and isinstance(values[0], str):
            splits = [column.text for column in self.columns if names.is_split(column.text)]
            if len(values) != len(splits) + 1:
                return None
            return {f"{split} {values[0]}": value for split, value in zip(splits, values[1:], strict=True)}
        if len(cells) == len(self.columns):
            fields = {column.text: value for column, value in zip(self.columns, values, strict=True)}
        else:
            fields = self._by_alignment(cells, values)
        if any(names.is_position(name) and isinstance(value, str) for name, value in fields.items()):
            return None  # a row of another table
        return fields if 2 * len(fields) > len(self.columns) else None

    def _by_alignment(self, cells: list[Cell], values: list[float | str]) -> dict[str, float | str]:
        """Matches cells to the titles above them, for a row with empty cells or a label of its own."""
        fields: dict[str, float | str] = {}
        for cell, value in zip(cells, values, strict=True):
            above = [each.text for each in self.columns if each.start < cell.end and cell.start < each.end]
            if not above and cell.end <= self.columns[0].start:
                fields[""] = f"{fields.get('', '')} {cell.text}".strip()
            elif len(above) == 1 and above[0] not in fields:
                fields[above[0]] = value
            elif above or not cell.text[0].isdigit():
                return {}
        if any(map(names.is_position, fields)):
            fields.pop("", None)  # the index that pandas prints
        return fields
