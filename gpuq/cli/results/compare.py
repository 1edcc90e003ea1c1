"""`gpuq compare`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import click

from gpuq.base import codec
from gpuq.base.text import id_ranges, printable, some
from gpuq.cli.common import STATE_COLOURS, json_option, remark, say
from gpuq.cli.output.plot import MARKS, plot
from gpuq.cli.output.spreadsheet import write_csv
from gpuq.cli.output.table import GAP, Cell, Row, clip, render, terminal_width, width_of
from gpuq.cli.results import paper
from gpuq.cli.results.result_table import Column, columns_of, differing, names_in, notes_of
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.errors import InvalidRequest, NotFound
from gpuq.metrics.results.conditions import CODE, OBJECTIVE, RunCondition
from gpuq.metrics.results.rows import metrics_of
from gpuq.views import Comparison, Run, RunGroup, Spread
from gpuq.views.codes import RankBy

MAX_CELL = 24
MAX_NAME = 36
MAX_WARNINGS = 3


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

    A row has the metrics of one step: that of the run's best value.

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
        write_csv(_run_records(found.runs, at) if found.groups is None else _group_records(found.groups))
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
    warned: dict[str, list[int]] = {}
    for run in found.runs:
        for warning in run.metric_warnings:
            warned.setdefault(warning, []).append(run.id)
    for warning, ids in list(warned.items())[:MAX_WARNINGS]:
        remark(f"warning: run {some(id_ranges(ids))}: {warning}")
    if found.ranked_by and found.ranked_by != found.metric:
        direction = "highest" if found.highest_first else "lowest"
        remark(f"by {found.ranked_by}, {direction} first: --reverse turns it round")
    if others := [run.id for run in found.runs if found.metric and _is_ranked_otherwise(run, found)]:
        remark(
            f"run {some(id_ranges(others))}: the latest {found.metric}, and not the best. `gpuq set` ranks them by it"
        )


def _is_ranked_otherwise(run: Run, found: Comparison) -> bool:
    is_own = (run.objective_metric, run.rank_by) == (found.metric, found.rank_by)
    return found.rank_by == "best" and found.metric in run.metrics and not is_own


def _remark_on_unknown_names(client: Client, chosen: Chosen) -> None:
    """Points out a name in --where that no run has: it matches nothing, just as an unmet bound does."""
    named = [RunCondition.parse(each).name for each in chosen.get("where", [])]
    if not named:
        return
    with contextlib.suppress(InvalidRequest):  # they are too many to look at
        runs = client.compare(**chosen | {"where": []}).runs
        known = sorted(names_in([*(run.params for run in runs), *(run.metrics for run in runs)]))
        if runs and (unknown := [name for name in named if name not in (*known, OBJECTIVE, CODE)]):
            remark(f"no run has a metric or parameter {unknown[0][:100]!r}: they have {some(known, 20) or 'none'}")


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

    return plot(name, {label(run): client.metrics(run.id).get(name, []) for run in reporting})


def _run_records(runs: list[Run], at: str | None) -> Iterator[list[object]]:
    params, metrics = names_in([run.params for run in runs]), names_in([run.metrics for run in runs])
    first, last = ["id", "name", "state", "reason_code", "objective"], ["diverged", "code"]
    titles = [*first, *_distinct(params, first, "param"), *_distinct(metrics, [*first, *params], "metric")]
    yield [*titles, *_distinct(last, titles, "run")]
    for run in runs:
        values = [*map(run.params.get, params), *map(metrics_of(run, at).get, metrics)]
        yield [*(getattr(run, name) for name in first), *values, *(getattr(run, name) for name in last)]


def _group_records(groups: list[RunGroup]) -> Iterator[list[object]]:
    params, metrics = names_in([group.params for group in groups]), names_in([group.metrics for group in groups])
    names = ["objective", *_distinct(metrics, ["objective"], "metric")]
    spreads = [f"{name}_{part}" for name in names for part in ("mean", "std")]
    titles = ["run_ids", *_distinct(params, ["run_ids", *spreads], "param"), *spreads]
    yield [*titles, *_distinct(["n", "code", "left_out"], titles, "group")]
    for group in groups:
        found = [each or Spread(None, None) for each in (group.objective, *map(group.metrics.get, metrics))]
        numbers = [number for each in found for number in (each.mean, each.std)]
        counted, left_out = (" ".join(map(str, ids)) for ids in (group.run_ids, group.left_out))
        yield [counted, *map(group.params.get, params), *numbers, group.n, group.code, left_out]


def _distinct(names: list[str], taken: list[str], prefix: str) -> list[str]:
    """Column titles that are not those of earlier columns."""
    return [f"{prefix}.{name}" if name in taken else name for name in names]
