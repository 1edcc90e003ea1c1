"""`gpuq rerun`."""

from typing import Any

import click

from gpuq.base import codec
from gpuq.base.text import count, id_ranges, some
from gpuq.cli.common import json_option, print_json, remark, say_staged, warn
from gpuq.cli.runs.actions import report_changes
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.cli.submit.command import print_ids, wait_for
from gpuq.cli.submit.flags import SectionedCommand, request_fields, submit_flags, wait_option
from gpuq.client import Client
from gpuq.views import RerunPreview


@click.command(cls=SectionedCommand)
@selects_runs(required=True)
@click.option("--current-code", is_flag=True, help="In place of a snapshot's code, freeze the code as it is now.")
@click.option("--new-name", metavar="NAME", help="A label for the new runs.")
@submit_flags(without=("name", "extend", "current_code", "after_each"))
@wait_option
@click.option("--dry-run", is_flag=True, help="Print the commands and stage nothing.")
@json_option
def rerun(chosen: Chosen, wait: bool, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Stage new runs like ones that have ended.

    They have the same command, environment, options and snapshot, but for the options given here.
    -p replaces a parameter's values. Their children come again, as do the runs that their failure cancelled.

    \b
      gpuq rerun --sweep 3 --state failed --current-code
      gpuq rerun 7 -p 'seed=range[5]' --time 4h
    """
    client, (fields, warnings) = Client(), request_fields(options)
    changes = client.rerun(**chosen, **fields, dry_run=dry_run)
    warn([*warnings, *changes.warnings])
    if isinstance(changes, RerunPreview):
        _print_preview(changes, as_json=as_json)
        return
    if changes.skipped or not changes.run_ids:
        needs = "only a run that has ended can be rerun"
        if any(client.run(run_id).parent for run_id in changes.skipped[:1]):
            needs += ", and a child only if its parent has not failed"
        report_changes(
            changes, "staged", f"{needs}, and --skip-done leaves out what is done" if "skip_done" in fields else needs
        )
    if as_json:
        say_staged(codec.public_json(changes, indent=2), changes.run_ids)
    elif changes.run_ids:
        first, last = (client.run(changes.run_ids[end]).sweep for end in (0, -1))
        print_ids(changes.run_ids, first if first == last else None)
    if wait and changes.run_ids:
        wait_for(client, changes.run_ids)


def _print_preview(found: RerunPreview, *, as_json: bool) -> None:
    from gpuq.cli.submit.preview import print_lines

    if as_json:
        print_json({"commands": found.commands, "skipped": found.skipped, "warnings": found.warnings})
    else:
        print_lines(found.commands)
    left_out = f", and {some(id_ranges(found.skipped))} left out" if found.skipped else ""
    remark(f"{count(len(found.commands), 'run')} would be staged{left_out}")
