"""Tables to paste into a paper, in which users' text stays text."""

import re
from collections.abc import Callable

from gpuq.base.text import printable
from gpuq.metrics.tables.result_table import PLUS_MINUS, Column

# An underscore between two letters is no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$@]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", PLUS_MINUS: r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def markdown(columns: list[Column], notes: list[str]) -> str:
    header, *rows = _rows(columns, _as_markdown)
    rule = ["---:" if column.is_number else "---" for column in columns]
    table = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*table, *(f"\n{_as_markdown(note)}" for note in notes)])


def latex(columns: list[Column], notes: list[str]) -> str:
    """A tabular that needs no package."""
    header, *rows = (" & ".join(row) + r" \\" for row in _rows(columns, lambda text: printable(text).translate(_LATEX)))
    alignment = "".join("r" if column.is_number else "l" for column in columns)
    table = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([*table, *(f"% {printable(note)}" for note in notes)])


def _rows(columns: list[Column], escape: Callable[[str], str]) -> list[list[str]]:
    return [list(map(escape, row)) for row in zip(*([each.title, *each.cells] for each in columns), strict=True)]


def _as_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))
