"""The dashboard's table of runs. Its rows, its counts and what a bulk action means all come of one filter."""

import itertools
from dataclasses import dataclass, field, replace

from fastapi import APIRouter

from gpuq.base.text import id_ranges
from gpuq.store.scope import Scope
from gpuq.views import Run, State
from gpuq.views.codes import ENDED_STATES
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries import text_index
from gpuq_api.queries.overview import overview
from gpuq_api.queries.run_filter import TextSelection, ids_between, ids_by_state
from gpuq_api.queries.selection import scope_of
from gpuq_api.routes.paging import CURSOR, Order, ids_after, next_cursor

router = APIRouter(prefix="/v1/dashboard", tags=["dashboard"], route_class=LazyRoute)

PAGE = 50


@dataclass(frozen=True)
class TableQuery(TextSelection):
    state: State | None = field(default=None, metadata={"description": "Of the rows. The counts are of all states"})
    current: bool = field(default=False, metadata={"strict": True, "description": "Running, next and latest runs"})
    cursor: str | None = field(default=None, metadata={"pattern": CURSOR})
    order: Order = "newest"


@dataclass(frozen=True)
class RunTable:
    runs: list[Run]
    next: str | None
    counts: dict[str, int]
    changeable: int  # how many of the runs in `state` the caller may change


@dataclass(frozen=True)
class RunIds:
    runs: list[str]  # ranges
    count: int


@router.post("/runs", response_model=RunTable)
def get_run_table(service: Service, query: TableQuery) -> Json:
    if query.text.strip():
        return Json(_table_by_text(service, query))
    table = _table(service, query)
    service.text_index.update_in_background()
    return Json(table)


@router.post("/changeable", response_model=RunIds)
def get_changeable(service: Service, query: TableQuery) -> Json:
    """The runs of all pages that the caller may change."""
    ids = _changeable_ids(service, query)
    return Json(RunIds(id_ranges(ids), len(ids)))


def _table(service: Context, query: TableQuery) -> RunTable:
    runs, scope = service.store.runs, scope_of(service, query)
    if query.current:
        found = overview(service.store, service.run_presenter(), scope)
        return RunTable(found.runs, None, found.counts, 0)
    counts, own = runs.counts(scope), _changeable_scope(service, scope)
    changeable = runs.counts(own)[query.state] if query.state else 0
    rows = scope.only(*_states(query)).between(*ids_after(query.cursor, query.order))
    return _page(service, runs.first_ids(rows, PAGE + 1, newest_first=query.order == "newest"), counts, changeable)


def _table_by_text(service: Context, query: TableQuery) -> RunTable:
    found = _matches_by_state(service, query)
    counts = {state.value: len(found[state]) for state in State}
    if query.current:
        waiting = [*found[State.STAGED][:PAGE], *found[State.HELD][:PAGE]]
        ended = sorted((run for state in ENDED_STATES for run in found[state][-PAGE:]), reverse=True)
        most_waiting = max(PAGE // 2, PAGE - len(ended))
        ids = [*found[State.RUNNING], *waiting[:most_waiting], *ended]
        return RunTable(service.runs(ids[:PAGE]), None, counts, 0)
    ids = sorted(itertools.chain(*(found[state] for state in _states(query))))
    ids = ids_between(ids, *ids_after(query.cursor, query.order))
    changeable = len(_changeable_among(service, found[query.state], query.state)) if query.state else 0
    return _page(service, ids[::-1] if query.order == "newest" else ids, counts, changeable)


def _page(service: Context, ids: list[int], counts: dict[str, int], changeable: int) -> RunTable:
    return RunTable(service.runs(ids[:PAGE]), next_cursor(ids, PAGE), counts, changeable)


def _changeable_ids(service: Context, query: TableQuery) -> list[int]:
    if not query.text.strip():
        return list(service.store.runs.ids(_changeable_scope(service, scope_of(service, query)).only(*_states(query))))
    found = _matches_by_state(service, query)
    return [run for state in _states(query) for run in _changeable_among(service, found[state], state)]


def _matches_by_state(service: Context, query: TableQuery) -> dict[State, list[int]]:
    return ids_by_state(service, query, list(map(text_index.filter_pattern, query.text.split())))


def _changeable_scope(service: Context, scope: Scope) -> Scope:
    caller = service.caller
    if caller.is_admin:
        return scope
    return scope.of(caller.name) if scope.owner in (None, caller.name) else replace(scope, ranges=())


def _changeable_among(service: Context, ids: list[int], state: State) -> list[int]:
    if service.caller.is_admin:
        return ids
    return sorted(set(ids).intersection(service.store.runs.ids(_changeable_scope(service, Scope().only(state)))))


def _states(query: TableQuery) -> tuple[State, ...]:
    return (query.state,) if query.state else tuple(State)
