"""Changing runs."""

import re
from collections.abc import Callable
from typing import Any, get_args

import click

from gpuq.base.text import count, id_ranges, some
from gpuq.cli.common import Chosen, json_option, print_json, remark, say, selects_runs
from gpuq.cli.submit.options import about_begin
from gpuq.client import Client
from gpuq.errors import Conflict
from gpuq.views import Changes
from gpuq.views.codes import RankBy


def tell_outcome(changes: Changes, done: str, needs: str) -> None:
    """It is a failure only if no run could be changed: a sweep usually has some that are past it."""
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
        tell_outcome(changes := method(Client(), **chosen), done, needs)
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
abandon = _command(
    "abandon",
    Client.abandon,
    "gave up",
    "only a running run whose worker is unreachable can be given up",
    "Give up on runs whose host is unreachable.\n\nThey fail, or are staged again if they were requeued first. "
    "Should the host come back, their commands are ended and their results ignored.\n\n\b\n  gpuq abandon 7",
)
rm = _command(
    "rm",
    Client.remove,
    "removed",
    "a running run must be cancelled first, and have stopped",
    "Delete runs and their logs.\n\n\b\n  gpuq rm --state completed",
)


@click.command("set")
@selects_runs(required=True)
@click.option("--priority", type=int, metavar="N", help="Higher goes first.")
@click.option("--time", metavar="TIME", help="The time limit, or unlimited. Also of a running run.")
@click.option("--retries", type=click.IntRange(0), metavar="N", help="Further attempts in all. Also of a running run.")
@click.option("--begin", metavar="WHEN", help="Not before then: 22:00, +2h, or now.")
@click.option("--max-parallel", type=click.IntRange(0), metavar="N", help="With --sweep: runs at once; 0 is no limit.")
@click.option("--minimize", metavar="NAME", help="Rank the runs anew by this metric, ended ones too.")
@click.option("--maximize", metavar="NAME", help="Likewise, highest first.")
@click.option("--rank-by", type=click.Choice(get_args(RankBy)), help="Likewise, by its best or its last value.")
@json_option
def set_options(chosen: Chosen, as_json: bool, **options: Any) -> None:
    """Change the options of runs that have not ended, or the ranking of any.

    \b
      gpuq set 12 --priority 10
      gpuq set 7 --time 2d
      gpuq set --sweep 3 --max-parallel 2
      gpuq set --sweep 3 --maximize val_acc
    """
    if all(value is None for value in options.values()):
        raise click.UsageError(
            "say what to change: --priority, --time, --retries, --begin, --max-parallel or the ranking"
        )
    changes = Client().set(**chosen, **options)
    for warning in [*about_begin(options["begin"]), *changes.warnings]:
        remark(f"warning: {warning}")
    is_for_waiting = options["priority"] is not None or options["begin"] is not None
    changeable = "waits" if is_for_waiting else "has not ended, and is not being stopped,"
    tell_outcome(changes, "changed", f"only a run that {changeable} can be changed")
    if as_json:
        print_json(changes)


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
