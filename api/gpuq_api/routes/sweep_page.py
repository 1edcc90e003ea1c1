"""What the dashboard shows of a sweep, but for its runs' curves. It is the comparison that `gpuq compare` gets."""

import io
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query

from gpuq.base import units
from gpuq.base.text import id_ranges, shown_params
from gpuq.metrics.results.comparison import is_higher_better
from gpuq.metrics.results.conditions import OBJECTIVE, RunCondition
from gpuq.metrics.results.rows import metrics_of, shown_state
from gpuq.metrics.tables import paper
from gpuq.metrics.tables.records import records_of
from gpuq.metrics.tables.remarks import about_other_rankings, about_unknown_names, metric_warnings_of
from gpuq.metrics.tables.result_table import columns_of, differing, names_in, notes_of
from gpuq.metrics.tables.spreadsheet import write_csv
from gpuq.views import Comparison, Run, Spread, State
from gpuq.wire.selection import Selection
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.presenters.sweep_head import SweepHead, sweep_head
from gpuq_api.presenters.sweep_table import Table, table_of
from gpuq_api.queries.bands import Band, band_of
from gpuq_api.queries.reports import read_results
from gpuq_api.queries.selection import own_scope_of
from gpuq_api.routes.results import Compare, comparison_of

router = APIRouter(prefix="/v1/dashboard", tags=["dashboard"], route_class=LazyRoute)

MAX_PLOTTED = 2000
MAX_PARAMS_CHARACTERS = 2000
MAX_BAND_POINTS = 30_000  # of all runs together
POINTS_OF_A_RUN = 30, 500


@dataclass(frozen=True)
class Wanted:
    """The part of the page's address that says which comparison it shows."""

    sweep: Annotated[int, Path(ge=0, le=units.MAX_ID)]
    beside: Annotated[int | None, Query(ge=0, le=units.MAX_ID, description="A second sweep")] = None
    where: Annotated[list[str] | None, Query(max_length=20)] = None
    over: Annotated[str | None, Query(max_length=1000)] = None
    sort: Annotated[str, Query(max_length=1000, description="A heading's `sort`, after a minus to reverse it")] = ""


@dataclass(frozen=True)
class PlottedRun:
    id: int
    sweep: int | None
    state: State
    stopped_early: bool
    diverged: bool
    name: str | None
    command: list[str]  # only of a run that has no parameters to be told by
    params: dict[str, str]
    metrics: dict[str, float | None]
    objective: float | None
    plotted: float | None  # the metric of the curves, at the step of its row


@dataclass(frozen=True)
class PlottedGroup:
    run_ids: list[int]
    sweeps: list[int]
    params: dict[str, str]
    objective: Spread | None
    plotted: Spread | None  # the metric of the curves
    band: Band | None


@dataclass(frozen=True)
class Order:
    """How the selected runs are ranked and sorted."""

    metric: str | None
    rank_by: str | None
    best_run: int | None
    sorted_by: str | None
    highest_first: bool


@dataclass(frozen=True)
class SweepPage(SweepHead):
    beside: SweepHead | None
    order: Order
    selected: int  # runs
    varying: list[str]
    metrics: list[str]
    child_metrics: list[str]  # of `metrics`: those that only the runs' children have reported
    higher_is_better: list[str]  # of `metrics`, going by their names
    plotted_metric: str | None
    runs: list[PlottedRun]
    groups: list[PlottedGroup] | None  # in the table's order
    table: Table
    ranking_notes: list[str]
    selection_notes: list[str]


@dataclass(frozen=True)
class TableText:
    text: str


@router.get("/sweeps/{sweep}", response_model=SweepPage)
def get_sweep_page(
    service: Service,
    wanted: Annotated[Wanted, Depends()],
    metric: Annotated[str | None, Query(max_length=1000, description="That of the curves")] = None,
    rows: Annotated[int, Query(ge=1, le=9999)] = 50,
) -> Json:
    """A sweep's results, narrowed, grouped and sorted as `gpuq compare` does it."""
    head = sweep_head(service, wanted.sweep)
    beside = None if wanted.beside in (None, wanted.sweep) else sweep_head(service, wanted.beside or 0)
    request = _request_of(service, wanted)
    found = comparison_of(service, request)
    metrics = names_in([run.metrics for run in found.runs])
    has_stages = any(each.stages_after for each in (head, beside) if each)
    own = _own_metrics(service, found, metrics) if has_stages else metrics
    usual = [name for name in (found.metric, found.ranked_by, *own) if name in own]
    plotted_metric = next((name for name in (metric, *usual, *metrics) if name in metrics), None)
    page = SweepPage(
        **vars(head),
        beside=beside,
        order=Order(found.metric, found.rank_by, found.best_run, found.ranked_by, found.highest_first),
        selected=len(found.runs),
        varying=differing([run.params for run in found.runs if run.params]),
        metrics=metrics,
        child_metrics=sorted(set(metrics) - set(own)),
        higher_is_better=list(filter(is_higher_better, metrics)),
        plotted_metric=plotted_metric,
        runs=_plotted_runs(found, plotted_metric),
        groups=None if found.groups is None else _plotted_groups(service, found, plotted_metric),
        table=table_of(found, wanted.sort, rows),
        ranking_notes=[*metric_warnings_of(found), *filter(None, [about_other_rankings(found)])],
        selection_notes=[*_about_selection(service, request, found), *notes_of(found)],
    )
    return Json(page)


@router.get("/sweeps/{sweep}/table", response_model=TableText)
def get_sweep_table(
    service: Service, wanted: Annotated[Wanted, Depends()], form: Literal["csv", "markdown", "latex"] = "csv"
) -> Json:
    """The page's table with all of its rows, as `gpuq compare --csv`, `--markdown` or `--latex` prints it."""
    found = comparison_of(service, _request_of(service, wanted))
    if not found.runs:
        return Json(TableText(""))
    if form == "csv":
        write_csv(records_of(found, None), file := io.StringIO())
        return Json(TableText(file.getvalue()))
    write = paper.markdown if form == "markdown" else paper.latex
    return Json(TableText(write(columns_of(found, None), notes_of(found)) + "\n"))


def _request_of(service: Context, wanted: Wanted) -> Compare:
    """Of a very large sweep it selects only the runs that have a result, since the page asks again and again."""
    sweeps = [wanted.sweep] if wanted.beside is None else [wanted.sweep, wanted.beside]
    name = wanted.sort.partition(".")[2] or None
    is_reversed = name is not None and wanted.sort.startswith("-")
    request = Compare(sweep=sweeps, where=wanted.where or [], over=wanted.over, sort=name, reverse=is_reversed)
    runs, scope = service.store.runs, own_scope_of(service, Selection(sweep=sweeps, with_reruns=len(sweeps) == 1))
    if sum(runs.counts(scope).values()) <= MAX_PLOTTED:
        return request
    ended, _ = read_results(service.store, scope.only(State.COMPLETED, State.FAILED, State.CANCELLED))
    ids = [*(each.run for each in ended), *runs.ids(scope.only(State.RUNNING))]
    return replace(request, runs=[*id_ranges(ids or runs.first_ids(scope, MAX_PLOTTED))])


def _own_metrics(service: Context, found: Comparison, metrics: list[str]) -> list[str]:
    runs = service.store.runs.texts([run.id for run in found.runs], with_metrics=True)
    reported = {name for run in runs if run.metrics for name in run.metrics.latest}
    return [name for name in metrics if name in reported]


def _about_selection(service: Context, request: Compare, found: Comparison) -> list[str]:
    notes, names = [], [RunCondition.parse(each).name for each in request.where]
    if request.runs:
        notes.append(f"there are over {MAX_PLOTTED:,} runs, so those that have reported nothing are left out")
    if found.metric in names and found.rank_by == "best":
        notes.append(f"a condition on {found.metric} is about its latest value. One on `{OBJECTIVE}` is about its best")
    if names and not found.runs:
        everything = comparison_of(service, Compare(request.runs, request.sweep)).runs
        notes += filter(None, [about_unknown_names(names, everything)])
    return notes


def _plotted_runs(found: Comparison, metric: str | None) -> list[PlottedRun]:
    """The first runs of the table, the best and the running, in the order of their ids."""
    plotted = [
        _plotted_run(run, objective, metric)
        for place, (run, objective) in enumerate(zip(found.runs, found.objectives, strict=True))
        if place < MAX_PLOTTED or run.id == found.best_run or run.state is State.RUNNING
    ]
    return sorted(plotted, key=lambda run: run.id)


def _plotted_run(run: Run, objective: float | None, metric: str | None) -> PlottedRun:
    return PlottedRun(
        id=run.id,
        sweep=run.sweep,
        state=run.state,
        stopped_early=shown_state(run) == "stopped",
        diverged=run.diverged,
        name=run.name,
        command=[] if run.params else run.command,
        params=shown_params(run.params, MAX_PARAMS_CHARACTERS),
        metrics=run.metrics,
        objective=objective,
        plotted=metrics_of(run, None).get(metric or ""),
    )


def _plotted_groups(service: Context, found: Comparison, metric: str | None) -> list[PlottedGroup]:
    """The first groups of the table, until they have as many runs as are plotted."""
    ids: list[int] = []
    first = []
    for group in (found.groups or [])[:MAX_PLOTTED]:
        if len(ids) < MAX_PLOTTED:
            first.append(group)
            ids += group.run_ids
    fewest, most = POINTS_OF_A_RUN
    points = min(most, max(fewest, MAX_BAND_POINTS // max(1, len(ids))))
    curves = {curve.run: curve for curve in service.curves.read(ids, metric, points)} if metric else {}
    sweep_of = {run.id: run.sweep for run in found.runs}
    plotted = []
    for group in first:
        members = [curves[run] for run in group.run_ids if run in curves]
        params, band = shown_params(group.params, MAX_PARAMS_CHARACTERS), band_of(members) if members else None
        sweeps = sorted(filter(None, {sweep_of[run] for run in group.run_ids or group.left_out}))
        spread = group.metrics.get(metric or "")
        plotted.append(PlottedGroup(group.run_ids, sweeps, params, group.objective, spread, band))
    return plotted
