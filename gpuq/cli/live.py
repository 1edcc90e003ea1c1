"""Redrawing a view until Ctrl-C."""

import contextlib
import sys
import time
from collections.abc import Callable

import click

from gpuq.cli.common import has_colour, say
from gpuq.errors import Unavailable
from gpuq.text import printable

INTERVAL_S = 1.0


def watch(view: Callable[[], list[str]]) -> None:
    """In a pipe, it prints the view again each time that it has changed."""

    def current() -> str:
        try:
            return "\n".join(view())
        except Unavailable as error:
            return f"{printable(str(error))}\nTrying again…"

    with contextlib.suppress(KeyboardInterrupt):
        if sys.stdout.isatty():
            _redraw(current)
        shown = None
        while True:
            if (text := current()) != shown:
                say(f"{text}\n")
            shown = text
            time.sleep(INTERVAL_S)


def _redraw(current: Callable[[], str]) -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(screen=True, auto_refresh=False) as live:
        while True:
            text = current()
            lines, height = (text if has_colour() else click.unstyle(text)).split("\n"), live.console.height
            if len(lines) > height:  # the header and the end matter most: ended runs are at the top
                lines = [lines[0], "…", *lines[len(lines) - height + 2 :]]
            live.update(Text.from_ansi("\n".join(lines), no_wrap=True), refresh=True)
            time.sleep(INTERVAL_S)
