"""RUNS, and the flags that select runs."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import click

from gpuq.cli.common import split_commas
from gpuq.client.selection import Filters
from gpuq.views import State

# Slurm's names for states, and their codes.
_STATE_SPELLINGS = {
    **dict.fromkeys(["pending", "pd"], ("staged", "held")),
    **dict.fromkeys(["canceled", "ca"], ("cancelled",)),
    "stopped_early": ("stopped",),
    **dict.fromkeys(["suspended", "s"], ("frozen",)),
    "r": ("running",),
    "cd": ("completed",),
    "f": ("failed",),
}
# Each is only a part of a state. Taking it for the whole would let `rm` or `rerun` act on runs that were not meant.
_PARTS_OF_STATES = {
    **dict.fromkeys(["timeout", "to", "node_fail", "nf", "out_of_memory", "oom"], "failed"),
    **dict.fromkeys(["completing", "cg"], "running"),
}

_STATE_NAMES = f"{', '.join(State)}, frozen or stopped"


class Chosen(Filters, total=False):
    """The selecting arguments that were given, for a method of the client. If it is empty, it means every run."""

    runs: list[str]


def selects_runs(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds RUNS and the flags that select, and hands them to the command as `chosen`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("runs", nargs=-1)
        @click.option("--sweep", type=click.IntRange(0), multiple=True, metavar="ID", help="The runs of these sweeps.")
        @click.option("--with-reruns", is_flag=True, help="With --sweep: also the runs of its reruns.")
        @click.option("--state", multiple=True, metavar="STATE", help=f"The runs that are {_STATE_NAMES}.")
        @click.option("--where", multiple=True, metavar="EXPR", help="The runs with lr=0.1, or 'val_loss<0.3'.")
        @click.option("--name", metavar="GLOB", help="The runs whose name matches, such as 'resnet*'.")
        @click.option("--user", metavar="NAME", help="That person's runs.")
        @click.option("--mine", is_flag=True, help="Your own runs.")
        @functools.wraps(command)
        def select(**options: Any) -> None:
            chosen = _chosen({name: options.pop(name) for name in Chosen.__optional_keys__})
            if required and not chosen:
                raise click.UsageError(
                    "name the runs: ids and ranges such as 7 9-12, --sweep, --state, --where, --name or --mine"
                )
            command(chosen=chosen, **options)

        return select

    return decorate


def _chosen(flags: dict[str, Any]) -> dict[str, Any]:
    chosen = {name: value for name, value in flags.items() if value not in (None, False, ())}
    chosen |= {name: read(chosen[name]) for name, read in _READERS.items() if name in chosen}
    if "with_reruns" in chosen and "sweep" not in chosen:
        raise click.UsageError("--with-reruns is for --sweep")
    if [] in chosen.values():  # as from an empty shell variable
        raise click.UsageError("RUNS or --state is empty")
    return chosen


def _states(words: Iterable[str]) -> list[str]:
    states: list[str] = []
    for word in split_commas(words):
        if whole := _PARTS_OF_STATES.get(word.lower()):
            raise click.UsageError(f"--state {word} is only some of the {whole} runs: write --state {whole} for all")
        states += _STATE_SPELLINGS.get(word.lower(), [word])
    return states


_READERS: dict[str, Callable[[Any], object]] = {
    "runs": split_commas,
    "sweep": lambda ids: ids[0] if len(ids) == 1 else list(ids),
    "state": _states,
    "where": list,
}
