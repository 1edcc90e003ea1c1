"""GPUs: who is on each, and pausing them."""

from fastapi import APIRouter

from gpuq import settings
from gpuq.errors import Conflict, NotFound
from gpuq.model import Device
from gpuq.scheduling.reasons import label
from gpuq.scheduling.seats import device_order, is_named
from gpuq.text import some
from gpuq.views import Gpu, GpuList
from gpuq_api.context import Context, Json, Service

router = APIRouter(prefix="/v1", tags=["gpus"])


@router.get("/gpus", response_model=GpuList)
def list_gpus(service: Service) -> Json:
    return Json(GpuList(service.presenter().gpus()))


@router.post("/gpus/{gpu}/pause", response_model=Gpu)
def pause_gpu(service: Service, gpu: str, host: str | None = None) -> Json:
    """It finishes its runs and takes no more. `gpu` is an index or a UUID."""
    device = _find(service, gpu, host)
    service.store.devices.pause(device.key, f"paused: `gpuq resume {device.card.index}` puts it back to work")
    return _after_change(service, device)


@router.post("/gpus/{gpu}/resume", response_model=Gpu)
def resume_gpu(service: Service, gpu: str, host: str | None = None) -> Json:
    device = _find(service, gpu, host)
    service.store.devices.resume(device.key)
    return _after_change(service, device)


@router.delete("/gpus/{gpu}", response_model=Gpu)
def forget_gpu(service: Service, gpu: str, host: str | None = None) -> Json:
    """Drops an offline GPU from the listing, until a worker starts for it again."""
    device = _find(service, gpu, host)
    before = service.presenter().gpu(device)
    if not service.store.devices.forget(device.key):
        raise Conflict(f"GPU {device.card.index} on {device.host} still has a worker or a run")
    return Json(before)


def _after_change(service: Context, device: Device) -> Json:
    service.dispatch()
    return Json(service.presenter().gpu(_find(service, device.card.uuid or device.card.index, device.host)))


def _find(service: Context, name: str, host: str | None) -> Device:
    board = service.store.leases.board()
    devices = sorted(board.devices, key=device_order)
    matches = [device for device in devices if is_named(device, name) and host in (None, device.host)]
    if not matches:
        known = some(label(device, board) for device in devices) or f"none yet: run `gpuq up` on {settings.host()}"
        raise NotFound(f"GPU {name} not found{f' on {host}' if host else ''}: the queue has {known}")
    if len(matches) > 1:
        raise Conflict(
            f"GPU {name} may mean {some(label(each, board) for each in matches)}: add --host, or give a UUID"
        )
    return matches[0]
