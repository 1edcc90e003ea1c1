"""Curves drawn with characters. Each has its own mark, so that they can be told apart without colour."""

import bisect
import math
from collections.abc import Sequence

import click

from gpuq.base.text import printable
from gpuq.base.units import show_number
from gpuq.cli.output.table import clip, terminal_width

Points = Sequence[tuple[float, float | None]]

MARKS = "*o+x#@%="
COLOURS = ("green", "cyan", "yellow", "magenta", "blue", "red", "white", "bright_black")
HEIGHT = 14
# Values that span more than this factor are drawn on a logarithmic scale.
LOGARITHMIC_ABOVE = 100
_LEVELS = "▁▂▃▄▅▆▇█"


class _Scale:
    def __init__(self, values: list[float]) -> None:
        self.low, self.high = min(values), max(values)
        self.is_logarithmic = self.low > 0 and self.high > LOGARITHMIC_ABOVE * self.low

    def height(self, value: float) -> float:
        """A value's height: 0 at the lowest value and 1 at the highest."""
        if self.is_logarithmic:
            return (math.log(value) - math.log(self.low)) / (math.log(self.high) - math.log(self.low))
        span = self.high / 2 - self.low / 2  # halves, so that the difference of two huge values is finite
        return (value / 2 - self.low / 2) / span if span else 0.5


def plot(title: str, curves: dict[str, Points]) -> list[str]:
    """Draws the first of the curves, which are keyed by label. Where they cross, the earlier is on top."""
    shown = {label: points for label, points in curves.items() if any(value is not None for _, value in points)}
    shown = dict(list(shown.items())[: len(MARKS)])
    if not shown:
        return [f"{printable(title)} has no finite value"]
    scale = _Scale([value for points in shown.values() for _, value in points if value is not None])
    first, last = min(points[0][0] for points in shown.values()), max(points[-1][0] for points in shown.values())
    labels = {HEIGHT - 1: show_number(scale.high), 0: show_number(scale.low)}
    margin = max(map(len, labels.values()))
    width = max(20, min(terminal_width(), 120) - margin - 2)
    grid = [[" "] * width for _ in range(HEIGHT)]
    for number, points in reversed(list(enumerate(shown.values()))):
        for column, height in _heights(points, scale, first, last, width).items():
            grid[round(height * (HEIGHT - 1))][column] = _mark(number)
    return [
        printable(title) + (" (logarithmic)" if scale.is_logarithmic else ""),
        *(f"{labels.get(row, ''):>{margin}} │{''.join(grid[row])}".rstrip() for row in reversed(range(HEIGHT))),
        f"{'':>{margin}} └{'─' * width}",
        f"{'':>{margin}}  {show_number(first)}{show_number(last):>{width - len(show_number(first))}}",
        *(f"{'':>{margin}}  {_mark(number)} {clip(printable(label), width - 2)}" for number, label in enumerate(shown)),
    ]


def sparkline(points: Points, width: int) -> str:
    finite = [value for _, value in points if value is not None]
    if not finite:
        return ""
    width = min(width, len(points))
    heights = _heights(points, _Scale(finite), points[0][0], points[-1][0], width)
    return "".join(_LEVELS[round(heights[column] * 7)] if column in heights else " " for column in range(width))


def _mark(number: int) -> str:
    return click.style(MARKS[number], fg=COLOURS[number])


def _heights(points: Points, scale: _Scale, first: float, last: float, width: int) -> dict[int, float]:
    """The curve's height at each column that it spans. There is a gap where a value is not finite."""
    span = last / 2 - first / 2
    columns = [round((step / 2 - first / 2) / span * (width - 1)) if span else 0 for step, _ in points]
    heights = {}
    for column in range(columns[0], columns[-1] + 1):
        after = bisect.bisect_right(columns, column)
        before_value, past = points[after - 1][1], column - columns[after - 1]
        after_value = points[after][1] if past else before_value
        if before_value is not None and after_value is not None:
            part = past / (columns[after] - columns[after - 1]) if past else 0
            heights[column] = scale.height(before_value) * (1 - part) + scale.height(after_value) * part
    return heights
