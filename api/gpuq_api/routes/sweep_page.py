"""What the dashboard shows of a sweep, but for its curves."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Path

from gpuq.base import units
from gpuq.base.text import shown_params
from gpuq.errors import NotFound
from gpuq.metrics.results.ranking import Ranked
from gpuq.model import MetricSummary
from gpuq.store.runs import Runs, RunText
from gpuq.store.scope import Scope
from gpuq.views import Report, State
from gpuq.views.codes import UNENDED_STATES
from gpuq.wire.requests import Selection
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries.reports import report_and_ranking
from gpuq_api.queries.selection import own_scope_of

router = APIRouter(prefix="/v1/dashboard", tags=["dashboard"], route_class=LazyRoute)

MAX_ROWS = 2000
MAX_PARAMS_CHARACTERS = 2000


@dataclass(frozen=True)
class SweepRow:
    id: int
    state: State
    stopped_early: bool
    params: dict[str, str]
    metrics: dict[str, float | None]
    at_objective: dict[str, float | None]
    objective: float | None
    diverged: bool
    place: int | None  # in the ranking, from 0


@dataclass(frozen=True)
class SweepPage:
    id: int
    name: str | None
    owner: str | None
    metric: str | None  # that ranks its runs
    maximize: bool
    rank_by: str
    candidates: list[str]  # to choose from, if it can't be told which curve is meant
    report: Report
    expected_end_at: str | None
    runs: list[SweepRow]


@router.get("/sweeps/{sweep}", response_model=SweepPage)
def get_sweep_page(service: Service, sweep: Annotated[int, Path(ge=0, le=units.MAX_ID)]) -> Json:
    """A sweep's results. Of a very large one, `runs` has the best, the running, the latest ended and the next."""
    store = service.store
    scope = own_scope_of(service, Selection(sweep=sweep))
    report, order = report_and_ranking(store, scope, service.caller.visible_owner)
    states, stopped = _states_of_rows(store.runs, scope, report.best_run), set(store.runs.stopped_early(scope))
    texts = list(store.runs.texts(sorted(states), with_metrics=True))
    if not texts:
        raise NotFound(f"sweep {sweep} has no runs")
    options = next((run for run in texts if run.id == report.best_run), texts[-1]).options
    ranking, places = order.ranking or options.ranking, {run: place for place, run in enumerate(order.values)}
    is_open = any(report.counts[state] for state in UNENDED_STATES)
    page = SweepPage(
        id=sweep,
        name=options.name,
        owner=options.owner,
        metric=order.metric or (ranking.name if ranking else None),
        maximize=bool(ranking and ranking.maximize),
        rank_by=ranking.rank_by if ranking else "best",
        candidates=list(order.candidates),
        report=report,
        expected_end_at=service.run_presenter().end_of_sweep(sweep, report.counts) if is_open else None,
        runs=[_row(run, states[run.id], run.id in stopped, order, places.get(run.id)) for run in texts],
    )
    return Json(page)


def _states_of_rows(runs: Runs, scope: Scope, best: int | None) -> dict[int, State]:
    states = {run.id: run.state for run in runs.read([best] if best else [])}
    for state in (State.RUNNING, State.COMPLETED, State.FAILED, State.CANCELLED, State.STAGED, State.HELD):
        ids = runs.first_ids(scope.only(state), MAX_ROWS - len(states), newest_first=state.has_ended)
        states |= dict.fromkeys(ids, state)
    return states


def _row(run: RunText, state: State, stopped_early: bool, order: Ranked, place: int | None) -> SweepRow:
    metrics = run.metrics or MetricSummary()
    params = shown_params(run.row.params, MAX_PARAMS_CHARACTERS)
    row = metrics.at_best if run.options.rank_by == "best" and metrics.at_best else metrics.latest
    diverged = bool(metrics.score and metrics.score.diverged)
    return SweepRow(
        run.id, state, stopped_early, params, metrics.latest, row, order.values.get(run.id), diverged, place
    )
