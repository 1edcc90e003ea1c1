"""Plain tables that fit the terminal. Importing rich's would take a third of the time of `gpuq ls`."""

import shutil
import sys
from typing import NamedTuple

import click

from gpuq.text import printable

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
    """Cuts out the middle: the end of a command is often what sets it apart."""
    if width_of(text) <= width:
        return text
    keep = max(0, width - 1)
    while keep and width_of(clipped := f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}") > width:
        keep -= 1
    return clipped if keep else "…"


def render(header: list[str], rows: list[Row], *, right: tuple[str, ...] = (), flexible: str = "") -> list[str]:
    """Columns with nothing in them are left out, and the `flexible` one gives way to the terminal's width."""
    cells = [[_cell(each) for each in row] for row in rows if not isinstance(row, Note)]
    shown = [column for column in range(len(header)) if any(row[column].text for row in cells)]
    widths = {column: max(len(header[column]), *(width_of(row[column].text) for row in cells)) for column in shown}
    total = terminal_width()
    for column in shown:
        if header[column] == flexible:
            others = sum(widths.values()) - widths[column] + len(GAP) * (len(shown) - 1)
            widths[column] = min(widths[column], max(12, total - others))

    def line(row: list[Cell]) -> str:
        parts = []
        for column in shown:
            text = clip(row[column].text, widths[column])
            padding = " " * (widths[column] - width_of(text))
            styled = click.style(text, fg=row[column].colour) if row[column].colour else text
            parts.append(padding + styled if header[column] in right else styled + padding)
        return GAP.join(parts).rstrip()

    lines = [click.style(line([Cell(title) for title in header]), bold=True)]
    indent, remaining = " " * (widths[shown[0]] + len(GAP)), iter(cells)
    for row in rows:
        if isinstance(row, Note):
            lines += [click.style(each, fg=row.colour) for each in wrap(row.text, indent, total)]
        else:
            lines.append(line(next(remaining)))
    return lines


def wrap(text: str, indent: str, width: int) -> list[str]:
    import textwrap

    return textwrap.wrap(
        printable(text), max(width, 40), initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _cell(value: str | Cell) -> Cell:
    return Cell(printable(value.text), value.colour) if isinstance(value, Cell) else Cell(printable(value))
