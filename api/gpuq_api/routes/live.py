"""What an open dashboard asks again and again. No answer is a stream: a browser has six connections for all windows."""

import functools
from dataclasses import dataclass
from typing import Annotated

import anyio
import anyio.to_thread
from fastapi import APIRouter, Query

from gpuq.errors import StoreUnavailable
from gpuq.store.scope import Scope
from gpuq.views import Gpu, Run
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries.conditions import Condition, conditions_of, frozen_runs, with_frozen_apart
from gpuq_api.queries.drawn_log import DrawnLog, LogPart
from gpuq_api.routes.logs import open_log

router = APIRouter(prefix="/v1/dashboard", tags=["dashboard"], route_class=LazyRoute)

# Less than the page waits for an answer, or it would take a store that hangs for a service that does.
STORE_ANSWER_S = 4
KEPT_LOGS = 32
SHOWN_CHILDREN = 20

Cursor = Annotated[str, Query(pattern=r"^([0-9a-f]{16}\.[0-9]{1,18})?$", description="Of the last answer")]


@dataclass(frozen=True)
class Pulse:
    version: str  # changes whenever a run has
    counts: dict[str, int]  # frozen runs are counted apart from the running
    gpus: list[Gpu]
    conditions: list[Condition]
    is_admin: bool


@dataclass(frozen=True)
class LogNews(LogPart):
    is_final: bool  # the run writes no more
    missing_host: str | None  # it has a part of a final log, and can't be reached


@dataclass(frozen=True)
class Children:
    runs: list[Run]
    count: int


@router.get("/pulse", response_model=Pulse)
async def get_pulse(service: Service) -> Json:
    with anyio.move_on_after(STORE_ANSWER_S):
        return Json(await anyio.to_thread.run_sync(_pulse, service, abandon_on_cancel=True))
    raise StoreUnavailable("the store does not answer")


@router.get("/runs/{run_id}/log", response_model=LogNews)
def get_log_news(service: Service, run_id: int, cursor: Cursor = "") -> Json:
    """The end of a run's log as `gpuq logs` prints it, or with a cursor what is new in it."""
    log, is_final, missing_host = open_log(service, run_id, None)
    drawn = _drawn_log(run_id, service.own_run(run_id).submitted_at)
    return Json(LogNews(**vars(drawn.part_after(cursor, log)), is_final=is_final, missing_host=missing_host))


@router.get("/runs/{run_id}/children", response_model=Children)
def get_children(service: Service, run_id: int) -> Json:
    """The first of the runs that stages have for this one."""
    service.own_run(run_id)
    ids = [child for _, child in service.store.staging.stages.children([run_id])]
    return Json(Children(service.runs(ids[:SHOWN_CHILDREN]), len(ids)))


def _pulse(service: Context) -> Pulse:
    version = f"{service.hub.connection_count}.{service.hub.event_count}"
    presenter = service.gpu_presenter()
    counts = with_frozen_apart(service.store.runs.counts(Scope()), len(frozen_runs(presenter.board)))
    return Pulse(
        version, counts, presenter.gpus(), conditions_of(presenter.board, service.hub), service.caller.is_admin
    )


@functools.lru_cache(KEPT_LOGS)
def _drawn_log(run_id: int, submitted_at: float) -> DrawnLog:
    """One for each run. The time tells runs apart, since a store that has gone back in time gives ids out again."""
    return DrawnLog()
