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
from gpuq_api.queries.conditions import frozen_runs, with_frozen_apart
from gpuq_api.queries.overview import overview
from gpuq_api.queries.run_filter import TextSelection, ids_between, ids_by_state
from gpuq_api.queries.selection import scope_of
from gpuq_api.routes.paging import CURSOR, Order, ids_after, next_cursor

router = APIRouter(prefix="/v1/dashboard", tags=["dashboard"], route_class=LazyRoute)

PAGE = 50
_RERUN_IN_BULK = (State.FAILED, State.CANCELLED)


@dataclass(frozen=True)
class TableQuery(TextSelection):
    state: State | None = field(default=None, metadata={"description": "Of the rows. The counts are of all states"})
    frozen: bool = field(default=False, metadata={"strict": True, "description": "Of `running`: those, or the others"})
    current: bool = field(default=False, metadata={"strict": True, "description": "Running, next and latest runs"})
    cursor: str | None = field(default=None, metadata={"pattern": CURSOR})
    order: Order = "newest"


@dataclass(frozen=True)
class RunTable:
    runs: list[Run]
    next: str | None
    counts: dict[str, int]  # frozen runs are counted apart from the running
    rows_before: int = 0  # on earlier pages, as things stand now
    changeable: int = 0  # how many runs a bulk action on `state` would mean
    already_rerun: int = 0  # how many more it would mean, had they not been rerun
    reruns: dict[str, int] = field(default_factory=dict)  # by the id of a row: the latest run that replaces it


@dataclass(frozen=True)
class RunIds:
    runs: list[str]  # ranges
    count: int
    owners: list[str]  # on a shared queue


@router.post("/runs", response_model=RunTable)
def get_run_table(service: Service, query: TableQuery) -> Json:
    table = _table_by_text(service, query) if query.text.strip() else _table(service, query)
    index = service.text_index
    # Only a bulk rerun is worth waiting for the index.
    reruns = index.reruns(wait=query.state in _RERUN_IN_BULK)
    if reruns and query.state in _RERUN_IN_BULK:
        already = len(reruns.keys() & _changeable_ids(service, query))
        table = replace(table, changeable=table.changeable - already, already_rerun=already)
    index.update_in_background()
    shown = {str(run.id): reruns[run.id] for run in table.runs if run.id in reruns and not run.redacted}
    return Json(replace(table, reruns=shown))


@router.post("/changeable", response_model=RunIds)
def get_changeable(service: Service, query: TableQuery) -> Json:
    """The runs of all pages that the caller may change. Failed and cancelled runs that were rerun are left out."""
    ids = _changeable_ids(service, query)
    if query.state in _RERUN_IN_BULK:
        ids = sorted(set(ids) - service.text_index.reruns(wait=True).keys())
    return Json(RunIds(id_ranges(ids), len(ids), _owners_among(service, ids)))


def _table(service: Context, query: TableQuery) -> RunTable:
    runs, scope = service.store.runs, scope_of(service, query)
    frozen = runs.counts(scope.within(Scope.of_ids(_frozen_runs(service))))[State.RUNNING]
    if query.current:
        found = overview(service.store, service.run_presenter(), scope)
        return RunTable(found.runs, None, with_frozen_apart(found.counts, frozen))
    counts, rows = with_frozen_apart(runs.counts(scope), frozen), _scope_of_rows(service, query, scope)
    changeable = runs.counts(_changeable_scope(service, rows))[query.state] if query.state else 0
    rest = rows.between(*ids_after(query.cursor, query.order))
    before = sum(runs.counts(rows).values()) - sum(runs.counts(rest).values()) if query.cursor else 0
    ids = runs.first_ids(rest, PAGE + 1, newest_first=query.order == "newest")
    return RunTable(service.runs(ids[:PAGE]), next_cursor(ids, PAGE), counts, max(0, before), changeable)


def _table_by_text(service: Context, query: TableQuery) -> RunTable:
    found = _matches_by_state(service, query)
    frozen = len(_frozen_runs(service).intersection(found[State.RUNNING]))
    counts = with_frozen_apart({state.value: len(found[state]) for state in State}, frozen)
    if query.current:
        waiting = [*found[State.STAGED][:PAGE], *found[State.HELD][:PAGE]]
        ended = sorted((run for state in ENDED_STATES for run in found[state][-PAGE:]), reverse=True)
        most_waiting = max(PAGE // 2, PAGE - len(ended))
        ids = [*found[State.RUNNING], *waiting[:most_waiting], *ended]
        return RunTable(service.runs(ids[:PAGE]), None, counts)
    rows = sorted(itertools.chain(*(_rows_among(service, query, found[state]) for state in _states(query))))
    rest = ids_between(rows, *ids_after(query.cursor, query.order))
    ids = rest[::-1] if query.order == "newest" else rest
    changeable = len(_changeable_among(service, rows, query.state)) if query.state else 0
    return RunTable(service.runs(ids[:PAGE]), next_cursor(ids, PAGE), counts, len(rows) - len(rest), changeable)


def _owners_among(service: Context, ids: list[int]) -> list[str]:
    scope, people = Scope.of_ids(ids), service.store.board.read().people
    return [name for name in sorted(people) if service.store.runs.first_ids(scope.of(name), 1)]


def _changeable_ids(service: Context, query: TableQuery) -> list[int]:
    if not query.text.strip():
        rows = _scope_of_rows(service, query, scope_of(service, query))
        return list(service.store.runs.ids(_changeable_scope(service, rows)))
    found = _matches_by_state(service, query)
    ids = [run for state in _states(query) for run in _changeable_among(service, found[state], state)]
    return _rows_among(service, query, ids)


def _scope_of_rows(service: Context, query: TableQuery, scope: Scope) -> Scope:
    rows = scope.only(*_states(query))
    if query.state is not State.RUNNING:
        return rows
    return rows.within(Scope.of_ids(_rows_among(service, query, list(service.store.runs.ids(rows)))))


def _rows_among(service: Context, query: TableQuery, ids: list[int]) -> list[int]:
    """A table of running runs has either those that are frozen or the others."""
    if query.state is not State.RUNNING:
        return ids
    frozen = _frozen_runs(service)
    return [run for run in ids if (run in frozen) == query.frozen]


def _frozen_runs(service: Context) -> set[int]:
    return frozen_runs(service.store.board.read(check_workers=False))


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
