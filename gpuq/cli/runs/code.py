"""The code that a run had: `gpuq diff` and `checkout`."""

import os
import sys

import click

from gpuq.base.text import count, printable
from gpuq.cli.common import json_option, print_json, remark, say
from gpuq.client import Client

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("run_id", metavar="ID", type=int)
@click.argument("other_id", metavar="[ID]", type=int, required=False)
def diff(run_id: int, other_id: int | None) -> None:
    """Compare a run's snapshot with another's, or with your files.

    \b
      gpuq diff 7
      gpuq diff 7 12
    """
    text = Client().diff(run_id, other_id)
    if not text:
        remark("they are the same")
    elif sys.stdout.isatty():
        lines = (printable(line.expandtabs()) for line in text.removesuffix("\n").split("\n"))
        say("\n".join(click.style(line, fg=_COLOURS.get(line[:1])) for line in lines))
    else:
        sys.stdout.buffer.write(os.fsencode(text))


@click.command()
@click.argument("run_id", metavar="ID", type=int)
@click.argument("directory", metavar="DIR")
@json_option
def checkout(run_id: int, directory: str, as_json: bool) -> None:
    """Write the files of a run's snapshot to a new directory.

    \b
      gpuq checkout 7 ../as-run-7
    """
    names = Client().checkout(run_id, directory)
    remark(f"wrote {count(len(names), 'file')} to {directory}")
    if as_json:
        print_json({"files": names})
