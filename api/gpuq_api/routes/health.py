"""Whether the service and its store are well."""

import os
from dataclasses import dataclass, replace

from fastapi import APIRouter

from gpuq import __version__
from gpuq.base import settings
from gpuq.errors import GpuqError, Unavailable
from gpuq.reasons import gpu_words
from gpuq.store.scope import Scope
from gpuq.views import SchedulerInfo, Status
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.recovery import through_a_restart

router = APIRouter(prefix="/v1", tags=["service"], route_class=LazyRoute)
open_router = APIRouter(tags=["service"], route_class=LazyRoute)


@dataclass(frozen=True)
class Health:
    ok: bool


@open_router.get("/healthz", response_model=Health, responses={503: {"model": Health}}, openapi_extra={"security": []})
def get_health(service: Service) -> Json:
    try:
        service.store.runs.counts(Scope())
    except GpuqError:
        return Json(Health(False), Unavailable.status)
    return Json(Health(True))


@router.get("/status", response_model=Status)
def get_status(service: Service) -> Json:
    """The queue's status. While the store is unreachable, `ok` is false and `warnings` has the cause."""
    store, server = service.store, service.server
    status = Status(
        ok=False,
        version=__version__,
        url=service.url,
        host=settings.host(),
        home=str(service.home.path),
        service_pid=os.getpid(),
        redis_url=settings.without_password(store.connection.url),
        redis_pid=None,
        redis_version=None,
        workers=None,
        counts=None,
        warnings=list(server.warnings) if server else [],
    )
    if service.caller.is_admin:
        status.warnings.extend(service.credentials.warnings)
    if members := service.members:
        status = replace(status, shared=True, user=service.caller.name, admin=service.caller.is_admin)
        status = replace(status, policy=members.policy_watch.origin, policy_error=members.policy_watch.error)
        status.warnings.extend(members.policy_watch.warnings)
    try:
        info = through_a_restart(store.connection.server_info) if server else store.connection.server_info()
        board, holder = store.board.read(), store.election.holder()
        online = {gpu.key for gpu in board.gpus if gpu.online}
        status = replace(status, pauses=gpu_words.pauses(board))
        scheduler = SchedulerInfo(holder.host, holder.pid) if holder and holder.gpu_key in online else None
        status = replace(status, ok=True, redis_pid=info.pid if server else None, redis_version=info.version)
        status = replace(status, workers=len(online), scheduler=scheduler, counts=store.runs.counts(Scope()))
        status.warnings.extend(info.warnings)
        if server and (failure := server.failure):  # it answers, but refuses writes
            status = replace(status, ok=False, warnings=[*status.warnings, failure])
    except GpuqError as error:
        status.warnings.append((server and server.failure) or str(error))
    return Json(status)
