"""What the hosts offer, who holds it now, and who has used it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from gpuq.base import units
from gpuq.reasons.gpu_words import label
from gpuq.scheduling.fairness import FairOrder
from gpuq.store.usage import read_usage
from gpuq.views import Host, Share, Usage
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.presenters.hosts import hosts
from gpuq_api.presenters.timestamps import optional_timestamp
from gpuq_api.queries.estimates import Estimates

router = APIRouter(prefix="/v1", tags=["hosts"], route_class=LazyRoute)


@dataclass(frozen=True)
class HostList:
    hosts: list[Host]


@dataclass(frozen=True)
class UsageList:
    users: list[Usage]


@dataclass(frozen=True)
class ShareList:
    users: list[Share]


@router.get("/hosts", response_model=HostList)
def list_hosts(service: Service) -> Json:
    return Json(HostList(hosts(service.store.board.read())))


@router.get("/usage", response_model=UsageList)
def get_usage(service: Service, since: Annotated[str, Query(description="How far back, such as 7d")] = "30d") -> Json:
    """Each user's GPU use. Runs that have been removed still count."""
    store = service.store
    start = store.connection.now() - units.seconds(since)
    is_measured = any(gpu.hardware.uuid for gpu in store.board.read().gpus)
    return Json(UsageList(read_usage(store.connection, start, is_measured=is_measured)))


@router.get("/shares", response_model=ShareList)
def list_shares(service: Service) -> Json:
    """Everybody who has runs that run or could start, in the order of their turns. A private queue has nobody."""
    board = service.store.board.read()
    order, estimates = FairOrder(board), Estimates(service.store, service.hub, board)
    line = order.line()
    held_back = {lane.least.owner for lane in board.lanes if order.is_held_back(lane.least)}
    owners = {lease.shape.owner for lease in board.leases} | {lane.least.owner for lane in board.lanes}
    shares = []
    for user in [*line, *sorted(owner for owner in owners if owner and owner not in line)]:
        holdings = order.of(user)
        shares.append(
            Share(
                user=user,
                turn=line.index(user) + 1 if user in line else None,
                is_at_limit=user in held_back,
                gpus_held=round(holdings.gpus, 6),
                gpus=[label(gpu, board) for gpu in board.gpus if gpu.key in holdings.keys],
                max_gpus=holdings.limits.max_gpus,
                weight=holdings.limits.weight,
                expected_start_at=optional_timestamp(estimates.next_start_of(user)),
            )
        )
    return Json(ShareList(shares))
