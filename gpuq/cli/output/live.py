"""Redrawing a view until the user quits."""

import contextlib
import os
import re
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from typing import Any

import click

from gpuq.cli.common import has_colour
from gpuq.cli.output.table import terminal_width, wrap
from gpuq.client import Client
from gpuq.errors import Unavailable

INTERVAL_S = 1.0

_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_LINE_KEYS = {"j": 1, "\x1b[B": 1, "\x1bOB": 1, "k": -1, "\x1b[A": -1, "\x1bOA": -1}
_PAGE_KEYS = {" ": 1, "\x1b[6~": 1, "b": -1, "\x1b[5~": -1}

# Takes the number of lines that there is room for.
View = Callable[[int], list[str]]


def watch(client: Client, view: Callable[[], list[str]]) -> None:
    """Redraws a view, cut to its header and end if it is long. In a pipe, prints it each time that it changes."""

    def cropped(height: int) -> list[str]:
        lines = view()
        return lines if len(lines) <= height else [lines[0], "…", *lines[len(lines) - height + 2 :]]

    if sys.stdout.isatty():
        return browse(client, cropped)
    with contextlib.suppress(KeyboardInterrupt):
        refresher, shown = _Refresher(client, cropped), None
        while True:
            if (lines := refresher.lines(sys.maxsize)) != shown:
                click.echo("\n".join([*lines, ""]))  # unlike `say`, this ends the command once its reader has left
            shown = lines
            time.sleep(INTERVAL_S)


def browse(client: Client, view: View) -> None:
    """Fills the terminal, and scrolls what does not fit."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the terminal is put back
    refresher, first, due = _Refresher(client, view), 0, 0.0
    # rich 13 takes an empty NO_COLOR for a set one, and its stand-in for stdout denies being a terminal.
    live = Live(console=Console(no_color=not has_colour()), screen=True, auto_refresh=False, redirect_stdout=False)
    with contextlib.suppress(KeyboardInterrupt), _keyboard() as keys, live:
        while True:
            height = max(3, live.console.height - 1)
            if time.monotonic() >= due:
                lines, due = refresher.lines(height), time.monotonic() + INTERVAL_S
            first = max(0, min(first, len(lines) - height))
            shown = lines[first : first + height]
            footer = "q quits"
            if len(lines) > height:
                footer += f" · ↑↓ scroll · lines {first + 1}-{first + height} of {len(lines)}"
            text = "\n".join([*shown, *[""] * (height - len(shown)), click.style(footer, dim=True)])
            screen = Text.from_ansi(text if has_colour() else click.unstyle(text), no_wrap=True, overflow="ellipsis")
            live.update(screen, refresh=True)
            for key in keys(max(0, due - time.monotonic())):
                if key in ("q", "Q"):
                    return
                first += _LINE_KEYS.get(key, 0) + _PAGE_KEYS.get(key, 0) * (height - 1)


class _Refresher:
    """Fetches a view's lines. Only the first fetch starts the service, so later ones don't undo a `gpuq down`."""

    def __init__(self, client: Client, view: View) -> None:
        self._client, self._view = client, view
        self._is_first = True

    def lines(self, height: int) -> list[str]:
        try:
            with contextlib.nullcontext() if self._is_first else self._client.waiting():
                return self._view(height)
        except Unavailable as error:
            return [*wrap(str(error), "", terminal_width()), "Trying again…"]
        finally:
            self._is_first = False


@contextlib.contextmanager
def _keyboard() -> Iterator[Callable[[float], list[str]]]:
    """Yields a function that waits so many seconds for keys."""
    terminals = [0] if os.isatty(0) else []

    def keys(timeout_s: float) -> list[str]:
        if not select.select(terminals, [], [], timeout_s)[0]:
            return []
        return _KEY.findall(os.read(0, 256).decode(errors="replace")) or ["q"]  # nothing: the terminal has hung up

    with contextlib.ExitStack() as stack:
        for terminal in terminals:
            stack.callback(_restore, terminal, termios.tcgetattr(terminal))
            tty.setcbreak(terminal)
        yield keys


def _restore(terminal: int, attributes: list[Any]) -> None:
    with contextlib.suppress(termios.error):  # it has hung up
        termios.tcsetattr(terminal, termios.TCSAFLUSH, attributes)
