"""`gpuq sweeps`."""

import click

from gpuq.base.units import show_number
from gpuq.cli.common import about_in, json_option, print_json, say, summary
from gpuq.cli.output.table import Row, clip, render
from gpuq.client import Client


@click.command()
@json_option
def sweeps(as_json: bool) -> None:
    """List the sweeps, each with its best run.

    \b
      gpuq sweeps
    """
    found = Client().sweeps()
    if as_json:
        print_json(found)
        return
    has_owners = len({sweep.owner for sweep in found}) > 1
    rows: list[Row] = [
        [
            str(sweep.id),
            (sweep.owner or "") if has_owners else "",
            clip(sweep.name or "", 20),
            f"{sweep.gpu_hours:.2f}",
            f"{sweep.best_run} ({sweep.best_run_flaw})" if sweep.best_run_flaw else str(sweep.best_run or ""),
            f"{clip(sweep.metric or '', 20)} {show_number(sweep.objective)}" if sweep.best_run else "",
            about_in(sweep.expected_end_at) if sweep.expected_end_at else "",
            summary(sweep.counts, sweep.stopped_early),
        ]
        for sweep in found
    ]
    header = ["SWEEP", "USER", "NAME", "GPU-HOURS", "BEST", "WITH", "ENDS", "RUNS"]
    say("\n".join(render(header, rows, right=("SWEEP", "GPU-HOURS", "BEST"))) if rows else "No sweeps.")
    if notes := [f"sweep {sweep.id}: {sweep.packing}" for sweep in found if sweep.packing]:
        say("\n".join(["", *notes]))
