"""`gpuq report`: what came of the runs."""

import click

from gpuq.base import units
from gpuq.base.text import count, id_ranges, printable, some
from gpuq.cli.common import json_option, print_json, say, summary
from gpuq.cli.runs.wait import remark_on_a_missing_metric
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.metrics.results.rows import flaw_of
from gpuq.views import GpuState, State


@click.command()
@selects_runs(required=False)
@json_option
def report(chosen: Chosen, as_json: bool) -> None:
    """Sum up outcomes, GPU-hours, the best run and failures.

    \b
      gpuq report --sweep 3
    """
    client = Client()
    result = client.report(**chosen)
    if as_json:
        print_json(result)
        return
    say(summary(result.counts, result.stopped_early))
    wasted = f", {result.failed_gpu_hours:.2f} of them in runs that failed" if result.failures else ""
    say(f"{result.gpu_hours:.2f} GPU-hours{wasted}")
    if result.stopped_early:
        say(f"early stopping saved about {_gpu_time(result.saved_gpu_hours)}")
    for each in result.packing:
        say(f"sweep {each.sweep}: {each.packing}")
    if result.best_run:
        best = client.run(result.best_run)
        params = " ".join(map("=".join, best.params.items()))
        score = f"{result.metric} {units.show_number(result.objective)}"
        notes = ", ".join(filter(None, [flaw_of(best), f"a rerun of {best.replaces}" if best.replaces else None]))
        say(printable(f"best: run {best.id}{f' ({notes})' if notes else ''}, {score}  {params}".rstrip()))
    if result.counts[State.COMPLETED]:
        remark_on_a_missing_metric(client, chosen)
    if held := result.counts[State.HELD]:
        say(f"{count(held, 'run')} will start only after `gpuq release`")
    for gpu in client.gpus():
        if gpu.state in (GpuState.PAUSED, GpuState.ERROR):
            say(printable(f"GPU {gpu.index} on {gpu.host} takes no runs: {gpu.reason}"))
    for group in result.failures:
        say(f"\n{click.style(count(len(group.run_ids), 'run'), fg='red')}: {printable(group.title)}")
        say(f"  runs      {some(id_ranges(group.run_ids), 12, ' ')}")
        if group.evidence and group.evidence not in group.title:
            say(f"  evidence  {printable(group.evidence)}")
        say(f"  rerun     {group.rerun}")


def _gpu_time(hours: float) -> str:
    return f"{hours:.2f} GPU-hours" if hours >= 0.01 else f"{hours * 3600:.0f} GPU-seconds"
