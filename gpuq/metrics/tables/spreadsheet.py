"""CSV in which users' text stays text."""

import csv
import re
import sys
from collections.abc import Iterable
from typing import TextIO

from gpuq.base.text import printable

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# A spreadsheet set to another separator begins a new cell after it.
_FORMULA = re.compile(r"(^|;)(?= *[=+\-@＝＋－＠])")  # noqa: RUF001


def write_csv(rows: Iterable[Iterable[object]], file: TextIO | None = None) -> None:
    csv.writer(file or sys.stdout, lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would take for a formula."""
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", printable(value))
