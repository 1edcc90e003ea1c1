"""Plain tables that fit the terminal. Importing rich's would take a third of the time of `gpuq ls`."""

import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

import click

from gpuq.base.text import printable

GAP = "  "


class Cell(NamedTuple):
    text: str
    colour: str | None = None


class Note(NamedTuple):
    """A line of its own under a row, indented past the first column."""

    text: str
    colour: str | None = "bright_black"


Row = list[str | Cell] | Note


def terminal_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else shutil.get_terminal_size((80, 24)).columns


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def clip(text: str, width: int) -> str:
    """Fits text to a width by cutting out its middle: the end of a command is often what sets it apart."""
    if width_of(text) <= width:
        return text
    keep = max(0, width - 1)
    while keep and width_of(clipped := f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}") > width:
        keep -= 1
    return clipped if keep else "…"


def render(header: list[str], rows: list[Row], *, right: tuple[str, ...] = (), flexible: str = "") -> list[str]:
    """A table's lines. Empty columns are left out, and the `flexible` one shrinks to fit the terminal."""
    columns = zip(*(row for row in rows if not isinstance(row, Note)), strict=True)
    shown = [_Column(title, cells, title in right) for title, cells in zip(header, columns, strict=False)]
    shown = [column for column in shown if any(column.texts)]
    total = terminal_width()
    for column in shown:
        if column.title == flexible:
            others = sum(each.width + len(GAP) for each in shown if each is not column)
            column.width = min(column.width, max(12, total - others))

    body = (GAP.join(parts).rstrip() for parts in zip(*(column.lines() for column in shown), strict=True))
    lines = [click.style(next(body), bold=True)]
    indent = " " * (shown[0].width + len(GAP))
    for row in rows:
        if isinstance(row, Note):
            lines += [click.style(each, fg=row.colour) for each in wrap(row.text, indent, total)]
        else:
            lines.append(next(body))
    return lines


class _Column:
    """Lays each distinct cell out once: a long listing has few in most of its columns."""

    def __init__(self, title: str, cells: Sequence[str | Cell], is_right: bool) -> None:
        self.title, self._cells, self._is_right = title, cells, is_right
        self._texts = {cell: printable(cell if isinstance(cell, str) else cell.text) for cell in set(cells)}
        self.texts = self._texts.values()
        self.width = max(map(width_of, [title, *self.texts]))

    def lines(self) -> list[str]:
        """The title and the cells, each padded to the column's width."""
        laid_out = {cell: self._fitted(text, cell) for cell, text in self._texts.items()}
        return [self._fitted(self.title, self.title), *map(laid_out.__getitem__, self._cells)]

    def _fitted(self, text: str, cell: str | Cell) -> str:
        if (width := width_of(text)) > self.width:
            width = width_of(text := clip(text, self.width))
        padding = " " * (self.width - width)
        if isinstance(cell, Cell) and cell.colour:
            text = click.style(text, fg=cell.colour)
        return padding + text if self._is_right else text + padding


def wrap(text: str, indent: str, width: int) -> list[str]:
    import textwrap

    return textwrap.wrap(
        printable(text), max(width, 40), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
