"""`gpuq compare`."""

import contextlib
from collections.abc import Sequence
from typing import Any, get_args

import click

from gpuq.base import codec
from gpuq.base.text import printable, some
from gpuq.cli.common import STATE_COLOURS, json_option, remark, say
from gpuq.cli.output.plot import MARKS, plot
from gpuq.cli.output.table import GAP, Cell, Row, clip, render, terminal_width, width_of
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.errors import InvalidRequest, NotFound
from gpuq.metrics.results.conditions import RunCondition
from gpuq.metrics.tables import paper
from gpuq.metrics.tables.records import records_of
from gpuq.metrics.tables.remarks import about_other_rankings, about_unknown_names, metric_warnings_of
from gpuq.metrics.tables.result_table import Column, columns_of, differing, names_in, notes_of
from gpuq.metrics.tables.spreadsheet import write_csv
from gpuq.views import Comparison, Run
from gpuq.views.codes import RankBy

MAX_CELL = 24
MAX_NAME = 36


@click.command()
@selects_runs(required=False)
@click.option("--sort", metavar="NAME", help="A metric or parameter. Default: the ranking metric.")
@click.option("--reverse", is_flag=True, help="The other way round.")
@click.option("--over", metavar="PARAM", help="Means over this parameter, such as seed.")
@click.option("--at", type=click.Choice(get_args(RankBy)), help="The step of a row. Default: its objective's.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the best N.")
@click.option("--plot", "plotted", metavar="NAME", help="Also draw this metric's curves, for the best runs.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with every parameter and metric.")
@click.option("--markdown", is_flag=True, help="Print the table in Markdown.")
@click.option("--latex", is_flag=True, help="Print the table in LaTeX.")
def compare(
    chosen: Chosen, plotted: str | None, as_json: bool, as_csv: bool, markdown: bool, latex: bool, **layout: Any
) -> None:
    """Show runs' parameters beside their metrics, best first.

    A row has the metrics of one step: that of the run's best value. It also has those of the run's children.
    A single --sweep comes with its reruns.

    \b
      gpuq compare --sweep 3 --plot val_loss
      gpuq compare --sweep 3 --sweep 5 --over seed --latex
      gpuq compare --where 'val_loss<0.3' --csv > good.csv
    """
    if as_json + as_csv + markdown + latex + (plotted is not None) > 1:
        raise click.UsageError("give one of --json, --csv, --markdown, --latex and --plot")
    client, at = Client(), layout["at"]
    found = client.compare(**chosen, **layout)
    if as_json:
        entries: Sequence[object] = found.runs if found.groups is None else found.groups
        say("[\n" + ",\n".join(map(codec.public_json, entries)) + "\n]" if entries else "[]")
    elif as_csv:
        write_csv(records_of(found, at))
        for note in notes_of(found):
            remark(note)
    elif not found.runs:
        say("No runs match.")
    elif markdown or latex:
        say((paper.markdown if markdown else paper.latex)(columns_of(found, at), notes_of(found)))
    else:
        drawing = [] if plotted is None else ["", *_drawing(client, found, plotted)]
        say("\n".join([*_table(columns_of(found, at)), *map(printable, notes_of(found)), *drawing]))
    if not found.runs:
        _remark_on_unknown_names(client, chosen)
    elif not as_json:
        _remark_on_ranking(found)


def _table(columns: list[Column]) -> list[str]:
    """The table's lines, without the metrics that don't fit the terminal."""
    shown: list[Column] = []
    used = 0
    for column in columns:
        most = MAX_NAME if column.title == "NAME" else MAX_CELL
        cells = column.cells if column.is_number else [clip(cell, most) for cell in column.cells]
        title = clip(printable(column.title), MAX_NAME if column.is_metric else MAX_CELL)
        used += max(map(width_of, [title, *cells])) + len(GAP)
        if column.is_metric and shown[-1].is_metric and used - len(GAP) > terminal_width():
            break
        shown.append(Column(title, cells, column.is_number, column.is_metric))
    rows: list[Row] = [list(row) for row in zip(*map(_coloured, shown), strict=True)]
    lines = render([each.title for each in shown], rows, right=tuple(each.title for each in shown if each.is_number))
    hidden = [column.title for column in columns[len(shown) :]]
    return [*lines, printable(f"not shown: {some(hidden)}. --csv and --json have all")] if hidden else lines


def _coloured(column: Column) -> Sequence[str | Cell]:
    if column.title != "STATE":
        return column.cells
    return [Cell(cell, STATE_COLOURS.get(cell.partition(",")[0])) for cell in column.cells]


def _remark_on_ranking(found: Comparison) -> None:
    """Says how the runs are ranked, and each warning about that once, with the runs that have it."""
    for warning in metric_warnings_of(found):
        remark(f"warning: {warning}")
    if found.ranked_by and found.ranked_by != found.metric:
        direction = "highest" if found.highest_first else "lowest"
        remark(f"by {found.ranked_by}, {direction} first: --reverse turns it round")
    if others := about_other_rankings(found):
        remark(others)


def _remark_on_unknown_names(client: Client, chosen: Chosen) -> None:
    """Points out a name in --where that no run has: it matches nothing, just as an unmet bound does."""
    named = [RunCondition.parse(each).name for each in chosen.get("where", [])]
    if not named:
        return
    with contextlib.suppress(InvalidRequest):  # they are too many to look at
        runs = client.compare(**chosen | {"where": []}).runs
        if unknown := about_unknown_names(named, runs):
            remark(unknown)


def _drawing(client: Client, found: Comparison, name: str) -> list[str]:
    runs = found.runs
    if found.metric and any(name in (run.minimize, run.maximize) and name not in run.metrics for run in runs):
        name = found.metric
    reporting = [run for run in runs if name in run.metrics][: len(MARKS)]
    if not reporting:
        known = some(names_in([run.metrics for run in runs]), 20)
        raise NotFound(f"no run has reported {name!r}: they have {known or 'no metric'}")
    params = differing([run.params for run in runs])

    def label(run: Run) -> str:
        return " ".join([f"run {run.id}", *(f"{each}={run.params[each]}" for each in params if each in run.params)])

    curves = {label(run): client.metrics(run.id).get(name, []) for run in reporting}
    if not any(curves.values()) and any(name not in client.run(run.id).metrics for run in reporting):
        raise NotFound(f"{name!r} is a metric of these runs' children: draw it from the sweep that they are in")
    return plot(name, {**curves})
