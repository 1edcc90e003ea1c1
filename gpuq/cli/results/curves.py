"""`gpuq metrics`."""

import click

from gpuq.base.text import some
from gpuq.base.units import show_number
from gpuq.cli.common import json_option, print_json, remark, say
from gpuq.cli.output.plot import plot, sparkline
from gpuq.cli.output.table import Row, render
from gpuq.client import Client
from gpuq.errors import NotFound

SPARKLINE_WIDTH = 24


@click.command()
@click.argument("run_id", metavar="ID", type=int)
@click.option("--plot", "plotted", metavar="NAME", help="Draw this curve. Default: the ranking metric.")
@json_option
def metrics(run_id: int, plotted: str | None, as_json: bool) -> None:
    """Show one run's curves.

    \b
      gpuq metrics 7
      gpuq metrics 7 --plot val_acc
    """
    client = Client()
    curves = client.metrics(run_id)
    if as_json:
        print_json(curves)
        return
    run = client.run(run_id)
    if plotted is not None and plotted not in curves:
        raise NotFound(f"run {run_id} has not reported {plotted!r}: it has {some(curves, 20) or 'no metric'}")
    if not curves:
        remark(f"run {run_id} ({run.state}) has reported no metric. A printed line such as `loss=0.31` is enough")
        return
    rows: list[Row] = []
    for name, points in curves.items():
        finite = [value for _, value in points if value is not None]
        ends = [show_number(value) for value in (points[-1][1], min(finite, default=None), max(finite, default=None))]
        rows.append([name, show_number(points[-1][0]), *ends, sparkline(points, SPARKLINE_WIDTH)])
    numbers = ("STEP", "LATEST", "LOWEST", "HIGHEST")
    say("\n".join(render(["METRIC", *numbers, "CURVE"], rows, right=numbers, flexible="METRIC")))
    drawn = plotted or run.objective_metric or ""
    if len(curves.get(drawn, ())) > 1:
        say("\n".join(["", *plot(drawn, {f"run {run_id}": curves[drawn]})]))
