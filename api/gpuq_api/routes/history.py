"""The recent past of each GPU: its readings, and its runs."""

import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from gpuq.base import units
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.hub import HISTORY_POINTS
from gpuq_api.presenters.timestamps import timestamp
from gpuq_api.queries.timeline import Timeline, timeline

router = APIRouter(prefix="/v1", tags=["gpus"], route_class=LazyRoute)

Seconds = Annotated[int, Query(ge=1, le=units.MAX_SECONDS, description="How far back to look")]


@dataclass(frozen=True)
class HistoryPoint:
    at: str
    memory_used_mib: int | None
    utilization: int | None


@dataclass(frozen=True)
class GpuHistory:
    host: str
    index: str
    points: list[HistoryPoint]


@dataclass(frozen=True)
class History:
    now: str
    gpus: list[GpuHistory]


@router.get("/history", response_model=History)
def get_history(service: Service, seconds: Seconds = HISTORY_POINTS) -> Json:
    """Each GPU's readings, about one a second, oldest first. The service keeps ten minutes of them, in memory."""
    now, gpus = time.time(), []
    for gpu in service.store.board.read().gpus:
        recent = [point for point in list(service.hub.history.get(gpu.key, ())) if point.at >= now - seconds]
        points = [HistoryPoint(timestamp(point.at), point.memory_used_mib, point.utilization) for point in recent]
        gpus.append(GpuHistory(gpu.host, gpu.hardware.index, points))
    return Json(History(timestamp(now), gpus))


@router.get("/timeline", response_model=Timeline)
def get_timeline(service: Service, seconds: Seconds = 3600) -> Json:
    """Each GPU's attempts, and the gaps in which it had none. `since` is later than asked if the record is shorter."""
    # In this order, an attempt that ends in between is missed once. In the other it would be there twice.
    ended = service.store.leases.timeline()
    return Json(timeline(service.store.board.read(), ended, service.store.gpus.events(), seconds))
