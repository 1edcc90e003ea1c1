"""What the commands share: writing results to stdout and remarks to stderr."""

import os
import sys
import time
from collections.abc import Iterable
from datetime import datetime

import click

from gpuq.base import codec
from gpuq.base.text import id_ranges, printable, some
from gpuq.base.units import show_seconds
from gpuq.cli.output import streams

STATE_COLOURS = {
    "running": "cyan",
    "completed": "green",
    "failed": "red",
    "diverged": "red",
    "held": "yellow",
    "frozen": "blue",
    "stopped": "bright_black",
    "cancelled": "bright_black",
    "free": "green",
    "busy": "cyan",
    "foreign": "magenta",
    "paused": "yellow",
    "offline": "bright_black",
    "error": "red",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def split_commas(words: Iterable[str]) -> list[str]:
    return [item for word in words for item in word.replace(",", " ").split()]


def has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    """Writes a result. Users' text in it must have been through `printable`."""
    streams.write_result(text, colour=has_colour())


def say_staged(text: str, ids: list[int]) -> None:
    """Writes the result of a submit. The runs exist by now, so a failure to write must not fail the command."""
    try:
        say(text)
    except OSError as error:
        streams.discard(1)
        remark(f"warning: stdout can't be written ({error.strerror}), but this is staged: {some(id_ranges(ids))}")


def remark(text: str) -> None:
    streams.write_remark(printable(text))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        remark(f"warning: {warning}")


def print_json(value: object) -> None:
    streams.write_result(codec.public_json(value, indent=2))


def summary(counts: dict[str, int], stopped_early: int = 0) -> str:
    counts = {**counts, "stopped early": stopped_early, "cancelled": counts.get("cancelled", 0) - stopped_early}
    order = ["running", "frozen", "staged", "held", "completed", "stopped early", "failed", "cancelled"]
    return ", ".join(f"{counts[state]:,} {state}" for state in order if counts.get(state)) or "no runs"


def about_in(timestamp: str) -> str:
    """An estimated time as the time from now, such as `in ~5m00s`."""
    return f"in ~{show_seconds(max(0, datetime.fromisoformat(timestamp).timestamp() - time.time()))}"
