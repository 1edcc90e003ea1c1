"""The dashboard's table of runs. Its rows, its counts and what a bulk action means all come of one filter."""

import bisect
import itertools
from dataclasses import dataclass, field, replace

from fastapi import APIRouter

from gpuq.base import units
from gpuq.base.text import id_ranges
from gpuq.store.scope import Scope
from gpuq.views import Run, State
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries import text_index
from gpuq_api.queries.overview import overview
from gpuq_api.queries.run_filter import TextSelection, ids_by_state
from gpuq_api.queries.selection import scope_of
from gpuq_api.routes.runs import CURSOR, Order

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
    service.texts.prepare()
    return Json(table)


@router.post("/changeable", response_model=RunIds)
def get_changeable(service: Service, query: TableQuery) -> Json:
    """The runs of all pages that the caller may change."""
    ids = _changeable(service, query)
    return Json(RunIds(id_ranges(ids), len(ids)))


def _table(service: Context, query: TableQuery) -> RunTable:
    runs, scope = service.store.runs, scope_of(service, query)
    if query.current:
        found = overview(service.store, service.presenter(), scope)
        return RunTable(found.runs, None, found.counts, 0)
    counts, own = runs.counts(scope), _own(service, scope)
    changeable = runs.counts(own)[query.state] if query.state else 0
    rows = scope.only(*_states(query)).between(*_after_cursor(query))
    return _page(service, runs.first_ids(rows, PAGE + 1, newest_first=query.order == "newest"), counts, changeable)


def _table_by_text(service: Context, query: TableQuery) -> RunTable:
    found = _found(service, query)
    counts = {state.value: len(found[state]) for state in State}
    if query.current:
        waiting = [*found[State.STAGED][:PAGE], *found[State.HELD][:PAGE]]
        ended = sorted((run for state in State if state.has_ended for run in found[state][-PAGE:]), reverse=True)
        most_waiting = max(PAGE // 2, PAGE - len(ended))
        ids = [*found[State.RUNNING], *waiting[:most_waiting], *ended]
        return RunTable(service.runs(ids[:PAGE]), None, counts, 0)
    first, last = _after_cursor(query)
    ids = sorted(itertools.chain(*(found[state] for state in _states(query))))
    ids = ids[bisect.bisect_left(ids, first) : bisect.bisect_right(ids, last)]
    changeable = len(_only_own(service, found[query.state], query.state)) if query.state else 0
    return _page(service, ids[::-1] if query.order == "newest" else ids, counts, changeable)


def _page(service: Context, ids: list[int], counts: dict[str, int], changeable: int) -> RunTable:
    return RunTable(service.runs(ids[:PAGE]), str(ids[PAGE - 1]) if len(ids) > PAGE else None, counts, changeable)


def _changeable(service: Context, query: TableQuery) -> list[int]:
    if not query.text.strip():
        return list(service.store.runs.ids(_own(service, scope_of(service, query)).only(*_states(query))))
    found = _found(service, query)
    return [run for state in _states(query) for run in _only_own(service, found[state], state)]


def _found(service: Context, query: TableQuery) -> dict[State, list[int]]:
    return ids_by_state(service, query, list(map(text_index.as_filter, query.text.split())))


def _own(service: Context, scope: Scope) -> Scope:
    caller = service.caller
    if caller.is_admin:
        return scope
    return scope.of(caller.name) if scope.owner in (None, caller.name) else replace(scope, ranges=())


def _only_own(service: Context, ids: list[int], state: State) -> list[int]:
    if service.caller.is_admin:
        return ids
    return sorted(set(ids).intersection(service.store.runs.ids(_own(service, Scope().only(state)))))


def _states(query: TableQuery) -> tuple[State, ...]:
    return (query.state,) if query.state else tuple(State)


def _after_cursor(query: TableQuery) -> tuple[int, int]:
    if query.cursor is None:
        return 1, units.MAX_ID
    return (1, int(query.cursor) - 1) if query.order == "newest" else (int(query.cursor) + 1, units.MAX_ID)
