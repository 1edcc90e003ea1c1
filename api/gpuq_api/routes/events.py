"""Changes as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from fastapi import APIRouter
from fastapi.concurrency import run_in_threadpool
from sse_starlette import EventSourceResponse, ServerSentEvent

from gpuq.base import codec
from gpuq.errors import GpuqError
from gpuq.store.scope import Scope
from gpuq.views import GpuList, Run
from gpuq_api.context import Context, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.hub import ChangedRuns

router = APIRouter(prefix="/v1", tags=["service"], route_class=LazyRoute)

READINGS_S = 1.0
# A busy queue changes hundreds of times a second. What happens within this time goes out as one event.
GATHER_S = 0.2
PING_S = 5


@dataclass(frozen=True)
class RunsEvent:
    runs: list[Run]
    removed: list[int]
    counts: dict[str, int]
    partial: bool  # other runs may have changed too


@router.get(
    "/events",
    response_class=EventSourceResponse,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def get_events(service: Service) -> EventSourceResponse:
    """Streams changes as server-sent events.

    `runs` has the runs that changed, `gpus` is as GET /v1/gpus, and `unavailable` says why there is no news.
    A `runs` event with `partial` true, as the first one is, means that others may have changed too.
    """
    return EventSourceResponse(_events(service), ping=PING_S, sep="\n")


async def _events(service: Context) -> AsyncIterator[ServerSentEvent]:
    last: dict[str, str] = {}
    with service.hub.watch() as watcher:
        while not service.hub.is_closing:
            changed = watcher.take()
            if "gpus" not in last:
                changed = ChangedRuns(changed.runs, is_partial=True)
            if (renewed := await run_in_threadpool(service.renewed)) is None:
                return
            events = await run_in_threadpool(_current_events, renewed, changed)
            for name, data in events.items():
                if name == "runs" or last.get(name) != data:
                    yield ServerSentEvent(data, event=name, sep="\n")
            last = events
            await asyncio.sleep(GATHER_S)
            await watcher.wait(READINGS_S - GATHER_S)


def _current_events(service: Context, changed: ChangedRuns) -> dict[str, str]:
    try:
        events: dict[str, object] = {}
        if changed.runs or changed.is_partial:
            runs = service.runs(changed.runs)
            removed = sorted(set(changed.runs) - {run.id for run in runs})
            events["runs"] = RunsEvent(runs, removed, service.store.runs.counts(Scope()), changed.is_partial)
        events["gpus"] = GpuList(service.gpu_presenter().gpus())
    except GpuqError as error:
        events = {"unavailable": {"detail": str(error), "code": error.code}}
    return {name: codec.public_json(value) for name, value in events.items()}
