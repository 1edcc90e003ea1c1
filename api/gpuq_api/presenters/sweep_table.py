"""The table of `gpuq compare`, laid out for a sweep's page."""

from dataclasses import dataclass
from typing import Literal

from gpuq.metrics.results.rows import flaw_of
from gpuq.metrics.tables.result_table import Column, columns_of, differing, names_in
from gpuq.views import Comparison, Run, State

_FACT_TITLES = {"ID": "Run", "N": "n"}
_FACT_SORTS = {"ID": "id", "STATE": "state"}


@dataclass(frozen=True)
class Heading:
    title: str
    kind: Literal["fact", "parameter", "metric"]
    sort: str | None  # what orders the table by this column, if anything does


@dataclass(frozen=True)
class TableRow:
    run: int | None  # None in a table of groups
    cells: list[str]
    flaw: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class Table:
    headings: list[Heading]
    rows: list[TableRow]
    size: int  # its rows, with those that were not asked for


def table_of(found: Comparison, sort: str, max_rows: int) -> Table:
    """The first rows of the comparison. `sort` matters only if it is by id or state, by which no comparison is."""
    columns = columns_of(found, None)
    if found.groups and not any(group.run_ids for group in found.groups):  # a row's first cell has its runs
        columns.insert(0, Column("RUNS", [""] * len(found.groups)))
    places = list(range(len(found.runs if found.groups is None else found.groups)))
    if found.groups is None and sort.removeprefix("-") == "id":
        places.sort(key=lambda place: found.runs[place].id, reverse=sort.startswith("-"))
    elif found.groups is None and sort.removeprefix("-") == "state":
        places.sort(key=lambda place: flaw_of(found.runs[place]) or "", reverse=sort.startswith("-"))
    rows = []
    for place in places[:max_rows]:
        cells = [column.cells[place] for column in columns]
        if found.groups is None:
            run = found.runs[place]
            rows.append(TableRow(run.id, cells, flaw_of(run), note_on(run, found.metric, found.objectives[place])))
        else:
            rows.append(TableRow(None, cells))
    return Table(_headings(found, columns), rows, len(places))


def note_on(run: Run, metric: str | None, objective: float | None) -> str | None:
    """Why the run ended early, that it was retried, and that it has no result."""
    notes = []
    if run.state in (State.FAILED, State.CANCELLED) and run.reason not in (None, run.state):
        notes.append(run.reason or "")
    if run.attempt > 1:
        notes.append(f"retried: attempt {run.attempt}")
    if run.state is State.COMPLETED and objective is None and not run.diverged:
        if not run.metrics:
            notes.append("reported nothing")
        elif metric:
            notes.append(f"reported no {metric}")
    return "; ".join(notes) or None


def _headings(found: Comparison, columns: list[Column]) -> list[Heading]:
    params = names_in([run.params for run in found.runs])
    unplaced = differing([each.params for each in found.groups or found.runs])
    headings = []
    # From the right, since a parameter may be called as a fact is, such as N.
    for column in reversed(columns):
        title = column.title
        if column.is_metric and title == f"{found.rank_by} {found.metric}":
            headings.append(Heading(title, "metric", f"metric.{found.metric}"))
        elif column.is_metric and title in params:  # a comparison sorts by the parameter
            headings.append(Heading(f"reported {title}", "metric", None))
        elif column.is_metric:
            headings.append(Heading(title, "metric", f"metric.{title}"))
        elif title in unplaced:
            unplaced.remove(title)
            headings.append(Heading(title, "parameter", f"param.{title}"))
        else:
            headings.append(Heading(_FACT_TITLES.get(title, title.capitalize()), "fact", _FACT_SORTS.get(title)))
    return headings[::-1]
