"""The format options of squeue, sinfo and sacct."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuq.base.text import printable
from gpuq.errors import InvalidRequest
from gpuq.slurm.listing.columns import SACCT, Column

_USER_TEXT_COLUMNS = ("JobName", "Comment", "WorkDir")


@dataclass(frozen=True)
class Field:
    column: Column
    width: int = 0  # 0 takes what it needs
    is_right: bool = False
    suffix: str = ""

    def fit(self, text: str, cut_mark: str = "") -> str:
        if self.width and len(text) > self.width:
            text = text[: self.width - len(cut_mark)] + cut_mark
        return (text.rjust(self.width) if self.is_right else text.ljust(self.width)) + self.suffix

    def text(self, row: object) -> str:
        return printable(str(self.column.value(row)))

    def cells(self, rows: Sequence[object]) -> list[str]:
        """Lays out the column for all rows, each distinct value once."""
        values = list(map(self.column.value, rows))
        fitted = {value: self.fit(printable(str(value))) for value in set(values)}
        return [fitted[value] for value in values]


def parse_codes(layout: str, columns: Mapping[str, Column]) -> list[Field]:
    """Reads `%.18i %j`, as -o takes it."""
    lead, *parts = re.split(r"%(\.?)([0-9]{0,4})(.?)", layout)
    fields = [Field(Column("", lambda _: ""), suffix=lead)]
    for dot, width, letter, suffix in zip(parts[0::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        if letter not in columns:
            known = " ".join(f"%{each}" for each in columns if len(each) == 1)
            raise InvalidRequest(f"the format code %{letter} is not supported: there are {known}")
        fields.append(Field(columns[letter], int(width or 0), bool(dot), suffix))
    return fields


def parse_names(layout: str, columns: Mapping[str, Column]) -> list[Field]:
    """Reads `JobID:.10,Name`, as -O takes it."""
    named = {name: column for column in columns.values() for name in column.names.split()}
    fields = []
    for name, colon, rest in (item.partition(":") for item in layout.split(",") if item):
        if name.lower() not in named:
            raise InvalidRequest(f"the field {name[:40]} is not supported: there are {', '.join(named)}")
        dot, width, suffix = re.findall(r"(\.?)([0-9]{0,4})(.*)", rest)[0]
        fields.append(Field(named[name.lower()], int(width or 0) if colon else 20, bool(dot), suffix))
    return fields


def lines(fields: list[Field], rows: Sequence[object], *, header: bool) -> list[str]:
    titles = ["".join(field.fit(field.column.title) for field in fields)] if header else []
    return titles + list(map("".join, zip(*(field.cells(rows) for field in fields), strict=True)))


def accounting_fields(layout: str) -> list[Field]:
    """Reads `JobID,JobName%30`, as sacct takes it. A name may be cut short."""
    named = {name: each for each in SACCT for name in [each.title.lower(), *each.names.split()]}
    fields = []
    for item in layout.replace(",", " ").split():
        name, _, size = item.partition("%")
        column = named.get(name.lower()) or next((named[each] for each in named if each.startswith(name.lower())), None)
        if not name or not column or not re.fullmatch(r"(-?[0-9]{1,4})?", size):
            known = ", ".join(each.title for each in SACCT)
            raise InvalidRequest(f"the field {item[:40]} is not supported: there are {known}")
        width = int(size or column.width)
        fields.append(Field(column, abs(width), width > 0, " "))
    return fields


def accounting_lines(fields: list[Field], rows: Sequence[object], *, header: bool) -> list[str]:
    titles = [[field.column.title for field in fields], ["-" * field.width for field in fields]] if header else []
    table = titles + [[field.text(row) for field in fields] for row in rows]
    return ["".join(field.fit(text, "+") for field, text in zip(fields, line, strict=True)) for line in table]


def parsable_lines(fields: list[Field], rows: Sequence[object], delimiter: str, *, header: bool) -> list[str]:
    """Joins each row with the delimiter. In a user's text that is escaped, so that the columns hold."""
    escape = "".join(f"\\x{byte:02x}" for byte in os.fsencode(delimiter))

    def cell(field: Field, row: object) -> str:
        return (
            field.text(row).replace(delimiter, escape) if field.column.title in _USER_TEXT_COLUMNS else field.text(row)
        )

    titles = [delimiter.join(field.column.title for field in fields)] if header else []
    return titles + [delimiter.join(cell(field, row) for field in fields) for row in rows]
