"""`gpuq set`."""

from typing import Any

import click

from gpuq.cli.common import json_option, print_json, warn
from gpuq.cli.runs.actions import report_changes
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.cli.submit.flags import begin_warnings, given, set_flags
from gpuq.client import Client
from gpuq.options.declaration import Changeable
from gpuq.wire.requests import CHANGEABLE


@click.command("set")
@selects_runs(required=True)
@set_flags()
@click.option("--max-parallel", type=click.IntRange(0), metavar="N", help="With --sweep: runs at once; 0 is no limit.")
@json_option
def set_options(chosen: Chosen, as_json: bool, **options: Any) -> None:
    """Change the options of runs that have not ended, or the ranking of any.

    \b
      gpuq set 12 --priority 10
      gpuq set 7 --time 2d
      gpuq set --sweep 3 --max-parallel 2
      gpuq set --sweep 3 --maximize val_acc
    """
    if not (fields := given(options)):
        raise click.UsageError("say what to change, such as --priority 10 or --time 2h")
    changes = Client().set(**chosen, **fields)
    warn([*begin_warnings(fields.get("begin")), *changes.warnings])
    is_for_waiting = any(each.changeable is Changeable.WAITING for name, each in CHANGEABLE.items() if name in fields)
    changeable = "waits" if is_for_waiting else "has not ended, and is not being stopped,"
    report_changes(changes, "changed", f"only a run that {changeable} can be changed")
    if as_json:
        print_json(changes)
