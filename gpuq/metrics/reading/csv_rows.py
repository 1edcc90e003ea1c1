"""Reports from a CSV file with a row for each step."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuq.metrics import names
from gpuq.metrics.reading import records
from gpuq.metrics.reports import Place, Report, Source

MAX_COLUMNS = 1000
MAX_LINES_ABOVE_HEADER = 20
_SEPARATORS = ",;\t|"


@dataclass
class CsvReader:
    """Reads a CSV file's rows. A file that the submit did not name may be a data set, so it needs a step.

    Without one, only two things can't be samples: columns such as val_loss, and a table of one row.
    """

    is_named: bool = False
    separator: str = ","
    columns: list[str] = field(default_factory=list)
    width: int = 0
    rows: int = 0
    lines_without_header: int = 0
    is_curve: bool = False  # it is named, or has a step
    first_row: dict[str, float | str] = field(default_factory=dict)  # while it is the only one, of what is no curve

    @property
    def has_given_up(self) -> bool:
        if self.columns:
            return not self.is_curve and self.rows > 1 and not any(map(names.split_of, self.columns))
        return self.lines_without_header > MAX_LINES_ABOVE_HEADER

    def read(self, data: bytes, where: Place, wanted: str | None) -> Iterator[Report]:
        whole_lines = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1].decode(errors="replace")
        for line in whole_lines.replace("\ufeff", "").replace("\r", "\n").split("\n"):
            if not line.strip() or line.startswith("#") or (not self.is_curve and self.has_given_up):
                continue
            cells = _cells(line, self.separator)
            fields = self._fields(cells)
            if float not in map(type, fields.values()):
                self._read_header(line, wanted)
            elif len(cells) == self.width or (len(cells) > self.width and not any(cells[self.width :])):
                self.rows += 1
                yield records.report_of(fields, where) if self.is_curve else self._without_step(fields, where)

    def finish(self, where: Place) -> Iterator[Report]:
        """Reports a table of one row as a summary, once the file is whole."""
        fields, self.first_row = self.first_row, {}
        if fields:
            yield records.report_of(fields, where._replace(source=Source.SUMMARY))

    def _without_step(self, fields: dict[str, float | str], where: Place) -> Report:
        is_of_a_sample = any(isinstance(value, str) for value in fields.values())
        of_a_split = {name: value for name, value in fields.items() if names.split_of(name) and not is_of_a_sample}
        self.first_row = {name: fields[name] for name in fields if name not in of_a_split} if self.rows == 1 else {}
        return records.report_of(of_a_split, where._replace(source=Source.SUMMARY))

    def _fields(self, cells: list[str]) -> dict[str, float | str]:
        if self.separator != ",":  # then a comma is a decimal point
            cells = [cell.replace(",", ".") for cell in cells]
        return {name: names.number_or_text(cell) for name, cell in zip(self.columns, cells, strict=False) if cell}

    def _read_header(self, line: str, wanted: str | None) -> None:
        """Takes the line for the header if it can be one. A retry that appends may write another."""
        self.lines_without_header += 1
        separator = max(_SEPARATORS, key=lambda each: len(_cells(line, each)))
        cells = [names.column_name(cell) for cell in _cells(line, separator)]
        if not any(cells) or not all(isinstance(names.number_or_text(cell), str) for cell in cells):
            return
        cells = _distinct(cells)
        if self.rows:
            is_header = len(cells) >= self.width and any(cell and cell in self.columns for cell in cells)
        else:
            is_header = (self.is_named and len(cells) > self.width) or any(
                cell == wanted or names.is_position(cell) or names.is_usual_metric(cell[: names.MAX_NAME])
                for cell in cells
            )
        if is_header:
            self.separator, self.width = separator, max(index for index, cell in enumerate(cells, 1) if cell)
            self.columns = [cell[: names.MAX_NAME] for cell in cells[:MAX_COLUMNS]]
            self.is_curve = self.is_named or any(names.is_position(cell) or cell.lower() == "fold" for cell in cells)


def _distinct(titles: list[str]) -> list[str]:
    """Numbers the titles that repeat, since two columns are two curves."""
    counts, seen = Counter(titles), Counter[str]()
    distinct = []
    for title in titles:
        seen[title] += 1
        is_repeated = counts[title] > 1 and title and not names.is_position(title)
        distinct.append(f"{title}#{seen[title]}" if is_repeated else title)
    return distinct


def _cells(line: str, separator: str) -> list[str]:
    """Splits one line into cells. Each line is parsed alone, so that a stray quote spoils no other row."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []
