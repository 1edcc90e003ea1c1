"""`gpuq set`."""

from typing import Any

import click

from gpuq.cli.common import json_option, print_json, split_commas, warn
from gpuq.cli.runs.actions import report_changes
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.cli.submit.flags import begin_warnings, given, set_flags
from gpuq.client import Client
from gpuq.options.declaration import Changeable
from gpuq.wire.changes import Change
from gpuq.wire.requests import CHANGEABLE


@click.command("set")
@selects_runs(required=True)
@set_flags()
@click.option("--max-parallel", type=click.IntRange(0), metavar="N", help="With --sweep: runs at once; 0 is no limit.")
@click.option("--unset", multiple=True, metavar="NAME", help="Take away an option, such as vram, or env.NAME.")
@json_option
def set_options(chosen: Chosen, unset: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Change runs that wait, or the ranking of any.

    They keep their ids, directories, places and dependants.

    \b
      gpuq set --sweep 3 --current-code
      gpuq set 12-15 -p epochs=50 --mem 32G
      gpuq set 7 --time 2d
      gpuq set --sweep 3 --maximize val_acc
    """
    turned_off: dict[str, Any] = {name: False for name in CHANGEABLE if options.get(name) is False}
    if not (fields := given(options | {"unset": split_commas(unset)}) | turned_off):
        raise click.UsageError("say what to change, such as -p lr=0.1, --priority 10 or --time 2h")
    changes = Client().set(**chosen, **fields)
    warn([*begin_warnings(fields.get("begin")), *changes.warnings])
    report_changes(changes, "changed", f"only a run that {_which_runs(fields)} can be changed")
    if as_json:
        print_json(changes)


def _which_runs(fields: dict[str, Any]) -> str:
    names = Change(**{name: value for name, value in fields.items() if name != "max_parallel"}).names
    if "params" in names:
        return "waits for its first attempt"
    if any(name not in CHANGEABLE or CHANGEABLE[name].changeable is Changeable.WAITING for name in names):
        return "waits"
    return "has not ended, and is not being stopped,"
