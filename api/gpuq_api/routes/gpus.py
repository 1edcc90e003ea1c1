"""GPUs: who is on each, and pausing them."""

import logging
from typing import Annotated

from fastapi import APIRouter, Query

from gpuq.base import settings
from gpuq.base.text import printable, some
from gpuq.errors import Conflict, NotFound
from gpuq.model import Pause, StoredGpu
from gpuq.reasons.gpu_words import label
from gpuq.scheduling.eligibility import is_named
from gpuq.store.jobs import Jobs
from gpuq.views import Gpu, GpuList
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute

router = APIRouter(prefix="/v1", tags=["gpus"], route_class=LazyRoute)
log = logging.getLogger(__name__)

Reason = Annotated[str | None, Query(max_length=200, description="Everybody sees that of a pause")]


@router.get("/gpus", response_model=GpuList)
def list_gpus(service: Service) -> Json:
    return Json(GpuList(service.gpu_presenter().gpus()))


@router.post("/gpus/pause", response_model=GpuList)
def pause_gpus(service: Service, host: str | None = None, reason: Reason = None) -> Json:
    """Pauses every GPU, or those of one host. Runs without a GPU don't start there either."""
    return Json(
        GpuList(_set_pause(service, _gpus_of_host(service, host), Pause(reason=reason, is_of_host=True), reason))
    )


@router.post("/gpus/resume", response_model=GpuList)
def resume_gpus(service: Service, host: str | None = None, reason: Reason = None) -> Json:
    return Json(GpuList(_set_pause(service, _gpus_of_host(service, host), None, reason)))


@router.post("/gpus/{gpu}/pause", response_model=Gpu)
def pause_gpu(service: Service, gpu: str, host: str | None = None, reason: Reason = None) -> Json:
    """Pauses a GPU: it finishes its runs and takes no more. `gpu` is an index or a UUID."""
    return Json(_set_pause(service, [_find_gpu(service, gpu, host)], Pause(reason=reason), reason)[0])


@router.post("/gpus/{gpu}/resume", response_model=Gpu)
def resume_gpu(service: Service, gpu: str, host: str | None = None, reason: Reason = None) -> Json:
    return Json(_set_pause(service, [_find_gpu(service, gpu, host)], None, reason)[0])


@router.delete("/gpus/{gpu}", response_model=Gpu)
def forget_gpu(service: Service, gpu: str, host: str | None = None) -> Json:
    """Drops an offline GPU from the listing, until a worker starts for it again."""
    service.caller.require_admin("drop a GPU")
    found = _find_gpu(service, gpu, host)
    before = service.gpu_presenter().gpu(found)
    with service.writing():
        if not service.store.gpus.forget(found.key):
            raise Conflict(f"GPU {found.hardware.index} on {found.host} still has a worker or a run")
        Jobs(service.store.connection).close_queue(found.key)
    return Json(before)


def _set_pause(service: Context, gpus: list[StoredGpu], pause: Pause | None, reason: str | None) -> list[Gpu]:
    service.caller.require_admin("pause or resume GPUs")
    keys = {gpu.key for gpu in gpus}
    with service.writing():
        for gpu in gpus:
            service.store.gpus.set_pause(gpu.key, pause)
        verb = "paused" if pause else "resumed"
        log.info("%s", printable(f"{service.caller.name} {verb} {some(sorted(keys))}: {reason or 'no reason given'}"))
        service.await_placement(lambda grant: any(each.key in keys for each in grant.gpus))
        presenter = service.gpu_presenter()
    now = {gpu.key: gpu for gpu in presenter.board.gpus}
    return [presenter.gpu(now.get(gpu.key, gpu)) for gpu in gpus]


def _gpus_of_host(service: Context, host: str | None) -> list[StoredGpu]:
    board = service.store.board.read()
    if not (found := [gpu for gpu in board.gpus if host in (None, gpu.host)]):
        hosts = some(dict.fromkeys(gpu.host for gpu in board.gpus))
        raise NotFound(
            f"the queue has no GPU on {host}: its hosts are {hosts}" if hosts else "the queue has no GPU yet"
        )
    return found


def _find_gpu(service: Context, name: str, host: str | None) -> StoredGpu:
    board = service.store.board.read()
    matches = [gpu for gpu in board.gpus if is_named(gpu, name) and host in (None, gpu.host)]
    if not matches:
        known = some(label(gpu, board) for gpu in board.gpus) or f"none yet: run `gpuq up` on {settings.host()}"
        raise NotFound(f"GPU {name} not found{f' on {host}' if host else ''}: the queue has {known}")
    if len(matches) > 1:
        raise Conflict(
            f"GPU {name} may mean {some(label(each, board) for each in matches)}: add --host, or give a UUID"
        )
    return matches[0]
