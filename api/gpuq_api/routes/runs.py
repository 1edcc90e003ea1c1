"""Looking at runs, and waiting for them."""

import asyncio
import itertools
import time
from dataclasses import dataclass, field, replace
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, model_validator

from gpuq.base import units
from gpuq.errors import Conflict, NotFound
from gpuq.store.scope import Scope
from gpuq.views import Overview, Report, Run, RunPage, Tally
from gpuq.wire.options import request_of
from gpuq.wire.selection import Selection
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.presenters.runs import size_of
from gpuq_api.queries import packing
from gpuq_api.queries.overview import overview
from gpuq_api.queries.reports import report_and_ranking
from gpuq_api.queries.selection import indexed_scope_of, matching, own_scope_of, scope_of, scope_to_wait_for
from gpuq_api.queries.wait_progress import wait_progress
from gpuq_api.routes.paging import CURSOR, Order, ids_after, next_cursor

router = APIRouter(prefix="/v1", tags=["runs"], route_class=LazyRoute)

MAX_PAGE = 10_000
MAX_PAGE_CHARACTERS = 8 * 2**20  # a page of large runs ends early
# A busy queue changes hundreds of times a second, and a waiter need not count after each.
RECOUNT_S = 0.02

Compact = Annotated[bool, Query(include_in_schema=False)]  # for gpuq's own client


@dataclass(frozen=True)
class Search(Selection):
    limit: int = field(default=100, metadata={"strict": True, "ge": 1, "le": MAX_PAGE})
    cursor: str | None = field(default=None, metadata={"pattern": CURSOR})
    order: Order = "oldest"


@dataclass(frozen=True)
class Wait(Selection):
    timeout: float = field(default=30, metadata={"strict": True, "ge": 0, "le": 60})
    any: bool = field(default=False, metadata={"strict": True, "description": "Answer as soon as one has ended"})


class Listing(BaseModel, extra="forbid"):
    """The query of GET /v1/runs. A misspelt filter is refused, as it would list every run. An empty one is none."""

    state: list[str] = Field([], description="Repeat it, or separate states with commas")
    sweep: int | None = Field(None, ge=0, le=units.MAX_ID)
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    cursor: str | None = Field(None, pattern=CURSOR, description="`next` of the page before")
    order: Order = "oldest"
    where: list[str] = Field([], max_length=20, description="Such as lr=0.1 or val_loss<0.3. Repeat it for several")
    name: str | None = Field(None, max_length=1000, description="A glob")
    user: str | None = Field(None, max_length=200, description="The runs' owner")
    mine: bool = Field(False, description="The caller's runs")

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, query: dict[str, object]) -> dict[str, object]:
        return {name: value for name, value in query.items() if value != ""}


@router.get("/runs", response_model=RunPage)
def list_runs(service: Service, query: Annotated[Listing, Query()]) -> Json:
    states = [name for names in query.state for name in names.split(",") if name]
    conditions = query.model_dump(include={"where", "name", "user", "mine"})
    return search_runs(service, Search([], query.sweep, states, query.limit, query.cursor, query.order, **conditions))


@router.post("/search", response_model=RunPage)
def search_runs(service: Service, search: Search, compact: Compact = False) -> Json:
    """As GET /v1/runs, with ids and ranges."""
    scope = indexed_scope_of(service, search).between(*ids_after(search.cursor, search.order))
    is_newest_first = search.order == "newest"
    candidates = service.store.runs.ids(scope, newest_first=is_newest_first, page_size=max(search.limit + 1, 200))
    ids = list(itertools.islice(matching(service, search, candidates), search.limit + 1))
    presenter, stored = service.run_presenter(), service.store.runs.read(ids[: search.limit])
    runs, size = [], 0
    for run in presenter.compact_runs(stored) if compact else map(vars, map(presenter.listed_run, stored)):
        runs.append(run)
        size += size_of(run)
        if size > MAX_PAGE_CHARACTERS and run["id"] != ids[-1]:
            return Json({"runs": runs, "next": str(run["id"])})
    return Json({"runs": runs, "next": next_cursor(ids, search.limit)})


@router.get("/runs/{run_id}", response_model=Run)
def get_run(service: Service, run_id: int) -> Json:
    """One run with its `request`, in which `env` has the variables' names alone, and `notify` only its host."""
    stored = service.store.runs.get(run_id)
    run = service.run_presenter().run(stored)
    if run.redacted:
        return Json(run)
    try:
        variables = service.store.staging.environment(stored.submission.env_blob)
    except Conflict:
        raise NotFound(f"run {run_id} does not exist") from None
    return Json(replace(run, request=request_of(stored, variables) | {"begin": run.begin_at}))


@router.post("/overview", response_model=Overview)
def get_overview(service: Service, selection: Selection) -> Json:
    """Running, next and latest runs, bounded, with totals."""
    return Json(overview(service.store, service.run_presenter(), scope_of(service, selection)))


@router.post("/report", response_model=Report)
def get_report(service: Service, selection: Selection) -> Json:
    report, _ = report_and_ranking(service, selection)
    return Json(replace(report, packing=packing.of_report(service.store, own_scope_of(service, selection))))


@router.post("/wait", response_model=Tally)
async def wait_for_runs(service: Service, wait: Wait) -> Json:
    """Answers when none of the runs is staged or running, or after `timeout` seconds.

    A selection by state is fixed when the request arrives. To go on waiting, send the `runs` of the answer.
    """
    deadline = time.monotonic() + wait.timeout
    with service.hub.watch() as watcher:
        scope = await run_in_threadpool(_fixed_scope, service, wait)
        while True:
            progress = await run_in_threadpool(wait_progress, service.store, scope, wait.any)
            if progress.is_settled or service.hub.is_closing or time.monotonic() >= deadline:
                return Json(progress)
            await asyncio.sleep(RECOUNT_S)
            await watcher.wait(min(5, deadline - time.monotonic()))


def _fixed_scope(service: Context, selection: Selection) -> Scope:
    scope = scope_to_wait_for(service, selection)
    return scope if scope == Scope(scope.ranges) else Scope.of_ids(service.store.runs.ids(scope))
