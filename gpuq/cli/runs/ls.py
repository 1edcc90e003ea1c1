"""`gpuq ls`: the runs as a table, or as JSON."""

import sys
from collections import Counter

import click

from gpuq.base import codec
from gpuq.base.text import count
from gpuq.cli.common import json_option, print_json, remark, say
from gpuq.cli.runs.run_table import overview_lines, run_lines, totals
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.views import ReasonCode


@click.command()
@selects_runs(required=False)
@click.option("--all", "-a", "everything", is_flag=True, help="Every run, however many.")
@click.option("--watch", "-w", is_flag=True, help="Keep the table up to date until Ctrl-C.")
@json_option
def ls(chosen: Chosen, everything: bool, watch: bool, as_json: bool) -> None:
    """List running, next and latest runs.

    Up to 50 runs are all listed. With --json, a selection lists every run that it matches.

    \b
      gpuq ls --watch
      gpuq ls --sweep 3 --state failed --all
    """
    client = Client()

    def view() -> list[str]:
        runs = list(client.runs(**chosen)) if everything else []
        if runs:
            stopped_early = sum(run.reason_code == ReasonCode.STOPPED_EARLY for run in runs)
            return [*run_lines(runs), "", totals(Counter(run.state.value for run in runs), stopped_early, runs)]
        overview = client.overview(**chosen)
        return ["No runs match."] if chosen and not overview.runs else overview_lines(overview)

    if watch and as_json:
        raise click.UsageError("--watch and --json don't go together")
    if watch:
        from gpuq.cli.output import live

        live.watch(client, view)
    elif not as_json:
        say("\n".join(view()))
    elif everything or chosen:
        separator = "["
        for run in client.runs(**chosen):
            sys.stdout.write(f"{separator}\n{codec.public_json(run)}")
            separator = ","
        print("[]" if separator == "[" else "\n]")
    else:
        overview = client.overview()
        print_json(overview.runs)
        if hidden := max(0, sum(overview.counts.values()) - len(overview.runs)):
            remark(f"{count(hidden, 'more run')} not shown: --all lists them")
