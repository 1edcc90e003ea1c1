"""The commands that change the state of runs, or delete them."""

import re
from collections.abc import Callable

import click

from gpuq.base.text import count, id_ranges, some
from gpuq.cli.common import json_option, print_json, remark, say
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.errors import Conflict
from gpuq.views import Changes


def report_changes(changes: Changes, done: str, needs: str) -> None:
    """Says which runs were changed. It fails only if none was, since a sweep usually has some that are past it."""
    if not changes.run_ids and not changes.skipped:
        remark("no runs match")
    elif not changes.run_ids:
        if len(changes.skipped) == 1:
            raise Conflict(f"run {changes.skipped[0]} is {Client().run(changes.skipped[0]).state}: {needs}")
        raise Conflict(f"none of the {len(changes.skipped):,} runs was changed: {needs}")
    else:
        left = f", and left {some(id_ranges(changes.skipped))}: {needs}" if changes.skipped else ""
        remark(f"{done} {count(len(changes.run_ids), 'run')}{left}")


def _command(name: str, method: Callable[..., Changes], done: str, needs: str, text: str) -> click.Command:
    @click.command(name, help=text)
    @selects_runs(required=True)
    @json_option
    def command(chosen: Chosen, as_json: bool) -> None:
        report_changes(changes := method(Client(), **chosen), done, needs)
        for warning in changes.warnings:
            remark(f"warning: {warning}")
        if as_json:
            print_json(changes)

    return command


cancel = _command(
    "cancel",
    Client.cancel,
    "cancelled",
    "only a run that has not ended can be cancelled",
    "Cancel runs.\n\nA running one gets TERM or its --signal, and KILL after its --grace.\n\n"
    "\b\n  gpuq cancel 7 9-12\n  gpuq cancel --sweep 3",
)
hold = _command(
    "hold",
    Client.hold,
    "held",
    "only a run that waits can be held",
    "Keep waiting runs from starting.\n\n\b\n  gpuq hold --sweep 3",
)
release = _command(
    "release",
    Client.release,
    "released",
    "only a held run can be released",
    "Let held runs start.\n\n\b\n  gpuq release --state held",
)
requeue = _command(
    "requeue",
    Client.requeue,
    "requeued",
    "only a running run can be requeued, and not once it is being cancelled",
    "Stop running runs and stage them again.\n\nThey keep their ids, and spend no retry.\n\n\b\n  gpuq requeue 7",
)
freeze = _command(
    "freeze",
    Client.freeze,
    "froze",
    "only a running run can be frozen, and not while it is ending or its worker is down",
    "Pause runs, and free their GPUs.\n\nTheir GPU memory moves to the host, and no work is lost.\n\n"
    "\b\n  gpuq freeze 7",
)
thaw = _command(
    "thaw",
    Client.thaw,
    "will thaw",
    "only a frozen run can be thawed",
    "Let frozen runs go on where they were.\n\nThey wait for their GPUs in their old place.\n\n"
    "\b\n  gpuq thaw --state frozen",
)
abandon = _command(
    "abandon",
    Client.abandon,
    "gave up",
    "only a running run whose worker is unreachable can be given up",
    "Give up on runs whose host is unreachable.\n\nThey fail, or are staged again if they were requeued first. "
    "Should the host come back, their commands are ended and their results ignored. "
    "A frozen run is cancelled without its thaw.\n\n\b\n  gpuq abandon 7",
)


@click.command()
@click.option("--older-than", required=True, metavar="TIME", help="How long ago a run must have ended, such as 30d.")
@click.option("--logs-only", is_flag=True, help="Keep the runs and their metrics, and delete logs and snapshots.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@click.option("--user", metavar="NAME", help="That person's runs. On a shared queue the default is yours.")
@click.option("--all-users", is_flag=True, help="For an admin of a shared queue: everybody's runs.")
@json_option
def prune(older_than: str, logs_only: bool, dry_run: bool, user: str | None, all_users: bool, as_json: bool) -> None:
    """Delete old runs that have ended.

    Their own directories stay, and `gpuq usage` still counts them.

    \b
      gpuq prune --older-than 30d --dry-run
      gpuq prune --older-than 7d --logs-only
    """
    if re.fullmatch(r"[\d.]+", older_than.strip()) and older_than != "0":
        raise click.BadParameter(f"give it a unit, such as {older_than}d", param_hint="--older-than")
    pruned = Client().prune(older_than, logs_only=logs_only, dry_run=dry_run, user=user, all_users=all_users)
    if as_json:
        print_json(pruned)
        return
    if not pruned.run_ids:
        remark("there is nothing to prune")
        return
    runs = f"{count(len(pruned.run_ids), 'run')} ({some(id_ranges(pruned.run_ids))})"
    what = f"the logs and snapshots of {runs}" if logs_only else runs
    say(f"{'would remove' if dry_run else 'removed'} {what}, with {pruned.log_bytes / 2**20:,.1f} MiB of output")
