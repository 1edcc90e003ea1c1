"""What the commands share: selecting runs, and writing results and remarks."""

import functools
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NotRequired, TypedDict

import click

from gpuq.base import codec
from gpuq.base.text import id_ranges, printable, some
from gpuq.base.units import show_seconds
from gpuq.cli.output import streams
from gpuq.views import Run, State

STATE_COLOURS = {
    "running": "cyan",
    "completed": "green",
    "failed": "red",
    "diverged": "red",
    "held": "yellow",
    "stopped": "bright_black",
    "cancelled": "bright_black",
    "free": "green",
    "busy": "cyan",
    "foreign": "magenta",
    "paused": "yellow",
    "offline": "bright_black",
    "error": "red",
}

# Slurm's names for states, and their codes.
_STATE_SPELLINGS = {
    **dict.fromkeys(["pending", "pd"], ("staged", "held")),
    **dict.fromkeys(["canceled", "ca"], ("cancelled",)),
    "stopped_early": ("stopped",),
    "r": ("running",),
    "cd": ("completed",),
    "f": ("failed",),
}
# Each is only a part of a state. Taking it for the whole would let `rm` or `rerun` act on runs that were not meant.
_PARTS_OF_STATES = {
    **dict.fromkeys(["timeout", "to", "node_fail", "nf", "out_of_memory", "oom"], "failed"),
    **dict.fromkeys(["completing", "cg"], "running"),
}

_STATE_NAMES = f"{', '.join(State)} or stopped"

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Chosen(TypedDict):
    runs: list[str] | None
    sweep: int | list[int] | None
    state: list[str]
    where: NotRequired[list[str]]
    name: NotRequired[str | None]
    user: NotRequired[str | None]
    mine: NotRequired[bool]


def split_commas(words: Iterable[str]) -> list[str]:
    return [item for word in words for item in word.replace(",", " ").split()]


def _states(words: Iterable[str]) -> list[str]:
    states: list[str] = []
    for word in split_commas(words):
        if whole := _PARTS_OF_STATES.get(word.lower()):
            raise click.UsageError(f"--state {word} is only some of the {whole} runs: write --state {whole} for all")
        states += _STATE_SPELLINGS.get(word.lower(), [word])
    return states


def selects_runs(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds RUNS and the options that select, and hands them to the command as `chosen`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("runs", nargs=-1)
        @click.option("--sweep", type=click.IntRange(0), multiple=True, metavar="ID", help="The runs of these sweeps.")
        @click.option("--state", multiple=True, metavar="STATE", help=f"The runs that are {_STATE_NAMES}.")
        @click.option("--where", multiple=True, metavar="EXPR", help="The runs with lr=0.1, or 'val_loss<0.3'.")
        @click.option("--name", metavar="GLOB", help="The runs whose name matches, such as 'resnet*'.")
        @click.option("--user", metavar="NAME", help="That person's runs.")
        @click.option("--mine", is_flag=True, help="Your own runs.")
        @functools.wraps(command)
        def select(
            runs: tuple[str, ...],
            sweep: tuple[int, ...],
            state: tuple[str, ...],
            where: tuple[str, ...],
            name: str | None,
            user: str | None,
            mine: bool,
            **options: Any,
        ) -> None:
            chosen = Chosen(
                runs=split_commas(runs) if runs else None,
                sweep=sweep[0] if len(sweep) == 1 else list(sweep) or None,
                state=_states(state),
                where=list(where),
                name=name,
                user=user,
                mine=mine,
            )
            if (runs and not chosen["runs"]) or (state and not chosen["state"]):  # as from an empty shell variable
                raise click.UsageError("RUNS or --state is empty")
            if required and not is_narrowed(chosen):
                raise click.UsageError(
                    "name the runs: ids and ranges such as 7 9-12, --sweep, --state, --where, --name or --mine"
                )
            command(chosen=chosen, **options)

        return select

    return decorate


def is_narrowed(chosen: Chosen) -> bool:
    return (
        chosen["runs"] is not None
        or chosen["sweep"] is not None
        or bool(chosen["state"] or chosen.get("where") or chosen.get("mine"))
        or chosen.get("user") is not None
        or chosen.get("name") is not None
    )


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


def print_json(value: object) -> None:
    streams.write_result(codec.public_json(value, indent=2))


def summary(counts: dict[str, int], stopped_early: int = 0) -> str:
    counts = {**counts, "stopped early": stopped_early, "cancelled": counts.get("cancelled", 0) - stopped_early}
    order = ["running", "staged", "held", "completed", "stopped early", "failed", "cancelled"]
    return ", ".join(f"{counts[state]:,} {state}" for state in order if counts.get(state)) or "no runs"


def about_in(timestamp: str) -> str:
    """An estimate, as the time from now."""
    from datetime import datetime

    return f"in ~{show_seconds(max(0, datetime.fromisoformat(timestamp).timestamp() - time.time()))}"


def command_line(run: Run) -> str:
    return shlex.join(run.command)
