"""What runs have found: their curves, comparisons, sweeps, and the code that they ran."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from fastapi import APIRouter

from gpuq.errors import Conflict, InvalidRequest, NotFound
from gpuq.metrics import paths
from gpuq.metrics.results.children import Child, with_children
from gpuq.metrics.results.comparison import Layout, compare
from gpuq.metrics.results.conditions import RunCondition
from gpuq.metrics.results.ranking import Entry
from gpuq.model import MetricSummary
from gpuq.source.inspection import Snapshot
from gpuq.source.version import code_id_of
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.sweeps.template import own_params
from gpuq.views import Comparison, RunCurve, State, SweepSummary
from gpuq.views.codes import RankBy
from gpuq.wire.selection import Selection
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.presenters.runs import size_of
from gpuq_api.presenters.sweeps import sweep_summary
from gpuq_api.queries.curves import latest_state, shown_step, shown_value
from gpuq_api.queries.selection import as_compared, conditions_on_children, own_scope_of

router = APIRouter(prefix="/v1", tags=["results"], route_class=LazyRoute)

MAX_COMPARED = 20_000
MAX_COMPARED_CHARACTERS = 64 * 2**20
CHILD_CHARACTERS = 300  # what a child counts for, beside its metrics' names
MAX_CURVES = 5000
MAX_CURVE_POINTS = 1_000_000


@dataclass(frozen=True)
class Compare(Selection):
    sort: str | None = None
    over: str | None = None
    reverse: bool = field(default=False, metadata={"strict": True})
    at: RankBy | None = field(default=None, metadata={"description": "The step of a row. Default: its objective's"})
    top: int | None = field(default=None, metadata={"strict": True, "ge": 1, "description": "Only the best so many"})


@dataclass(frozen=True)
class Curves:
    metrics: dict[str, list[list[float | None]]]


@dataclass(frozen=True, kw_only=True)
class CurveSelection(Selection):
    metric: str = field(metadata={"max_length": 1000})
    points: int = field(default=100, metadata={"strict": True, "ge": 4, "le": 1000, "description": "Of each, at most"})


@dataclass(frozen=True)
class CurveList:
    curves: list[RunCurve]


@dataclass(frozen=True)
class SweepList:
    sweeps: list[SweepSummary]


@router.get("/runs/{run_id}/metrics", response_model=Curves)
def get_curves(service: Service, run_id: int) -> Json:
    """Each metric's points, as [step, value]. A value that is not finite is null."""
    store = service.store
    service.own_run(run_id)
    (packed,) = store.metrics.packed_states([run_id])
    curves = latest_state(paths.checkpoint(service.home, store.id, run_id), packed).metrics.curves()
    shown = {name: [[shown_step(step), shown_value(value)] for step, value in curves[name]] for name in curves}
    return Json(Curves(shown))


@router.post("/curves", response_model=CurveList)
def list_curves(service: Service, request: CurveSelection) -> Json:
    """One metric of the selected runs that have reported it. Each curve keeps its ends and extremes."""
    ids = service.store.runs.first_ids(own_scope_of(service, request), MAX_CURVES + 1)
    if len(ids) > MAX_CURVES or len(ids) * request.points > MAX_CURVE_POINTS:
        most = f"{MAX_CURVES:,} runs and {MAX_CURVE_POINTS:,} points"
        raise InvalidRequest(f"one request for curves takes {most} at most: select fewer runs, or fewer points")
    return Json(CurveList(list(service.curves.read(ids, request.metric, request.points))))


@router.post("/compare", response_model=Comparison)
def compare_runs(service: Service, request: Compare) -> Json:
    """Compares runs, best first by the ranking metric or by `sort`. `over` takes means over a parameter.

    A single sweep comes with its reruns, and a run's metrics with those of its children that have completed.
    """
    return Json(comparison_of(service, request))


def comparison_of(service: Context, request: Compare) -> Comparison:
    store, presenter, runs, size = service.store, service.run_presenter(), [], 0
    templates, scores = {}, {}
    selection = as_compared(request)
    on_children = conditions_on_children(service, selection)
    selection = replace(selection, where=[each for each in selection.where if each not in on_children])
    ids = store.runs.first_ids(own_scope_of(service, selection), MAX_COMPARED + 1)
    for stored in store.runs.read(ids if len(ids) <= MAX_COMPARED else ()):
        runs.append(presenter.listed_run(stored))
        scores[stored.id] = stored.score
        templates[stored.id] = stored.row.line or tuple(stored.submission.options.command)
        if (size := size + size_of(vars(runs[-1]))) > MAX_COMPARED_CHARACTERS:
            break
    if len(ids) > MAX_COMPARED or size > MAX_COMPARED_CHARACTERS:
        raise InvalidRequest(f"one comparison takes {MAX_COMPARED:,} runs or 64 MiB at most: add --sweep or --where")
    runs = with_children(runs, _completed_descendants(service.store, ids))
    for condition in map(RunCondition.parse, on_children):
        runs = [run for run in runs if condition.holds({}, run.metrics, None)]
    entries = [Entry(run.id, run.state, scores[run.id], run.metrics) for run in runs]
    layout = Layout(request.sort, request.over, request.reverse, request.at, request.top)
    return compare(runs, entries, templates, layout)


def _completed_descendants(store: Store, parents: list[int]) -> Iterator[Child]:
    stages, size = store.staging.stages, 0
    stage_of = functools.cache(lambda sweep: min([sweep, *stages.origins(sweep)]))
    for run in store.runs.read(store.runs.ids(Scope.of_ids(stages.descendants(parents)).only(State.COMPLETED))):
        options, summary = run.submission.options, run.metrics or MetricSummary()
        is_at_best = options.rank_by == "best" and run.score and summary.at_best
        metrics = summary.at_best if is_at_best else summary.latest
        if (size := size + CHILD_CHARACTERS + len("".join(metrics))) > MAX_COMPARED_CHARACTERS:
            raise InvalidRequest("these runs have too many children for one comparison: add --where")
        name = options.name if options.name and "{" not in options.name else None
        params = tuple(own_params(run.row).items())
        yield Child(run.id, run.row.parent or 0, stage_of(run.sweep), name, params, metrics, code_id_of(run))


@router.get("/sweeps", response_model=SweepList)
def list_sweeps(service: Service) -> Json:
    sweeps, presenter = [], service.run_presenter()
    for sweep in service.store.runs.sweep_ids():
        with contextlib.suppress(NotFound):  # it has just been removed
            sweeps.append(sweep_summary(service.store, presenter, sweep))
    return Json(SweepList(sweeps))


@router.get("/runs/{run_id}/snapshot", response_model=Snapshot)
def get_snapshot(service: Service, run_id: int) -> Json:
    """The code that a run was submitted with. `archive` is a gzipped tar file in base64."""
    run = service.own_run(run_id)
    source = run.submission.options.source
    if source is None or run.submission.archive_blob is None:
        commit = f": it was submitted at commit {source.commit[:12]}" if source and source.commit else ""
        raise Conflict(f"run {run_id} has no snapshot, which --snapshot makes{commit}")
    return Json(Snapshot(source.root, source.commit, service.store.staging.archive(run)))
