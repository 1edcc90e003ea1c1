"""What the hosts offer, and who has used them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from gpuq.base import units
from gpuq.scheduling.hosts import host_loads_of
from gpuq.store.usage import read_usage
from gpuq.views import Confinement, Host, Usage
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries.presenter import optional_timestamp

router = APIRouter(prefix="/v1", tags=["hosts"], route_class=LazyRoute)


@dataclass(frozen=True)
class HostList:
    hosts: list[Host]


@dataclass(frozen=True)
class UsageList:
    users: list[Usage]


@router.get("/hosts", response_model=HostList)
def list_hosts(service: Service) -> Json:
    board = service.store.board.read()
    loads, online = host_loads_of(board), {gpu.host for gpu in board.gpus if gpu.online}
    jobs = {gpu.host: gpu.worker.allocation for gpu in board.gpus if gpu.worker.allocation}
    hosts = [
        Host(
            name=load.host.name,
            state="online" if load.host.name in online else "offline",
            cpus=load.host.cores,
            cpus_reserved=int(sum(occupant.need.cpus for occupant in load.occupants)),
            memory_mib=load.host.memory_mib,
            memory_reserved_mib=int(sum(occupant.need.mem_mib for occupant in load.occupants)),
            confinement=Confinement(load.host.memory_confinement, load.host.device_confinement),
            slurm_job=job.job if (job := jobs.get(load.host.name)) else None,
            ends_at=optional_timestamp(job.ends_at if job else None),
        )
        for load in (loads[name] for name in dict.fromkeys(gpu.host for gpu in board.gpus))
    ]
    return Json(HostList(hosts))


@router.get("/usage", response_model=UsageList)
def get_usage(service: Service, since: Annotated[str, Query(description="How far back, such as 7d")] = "30d") -> Json:
    """Runs that have been removed still count."""
    store = service.store
    start = store.connection.now() - units.seconds(since)
    is_measured = any(gpu.hardware.uuid for gpu in store.board.read().gpus)
    return Json(UsageList(read_usage(store.connection, start, is_measured=is_measured)))
