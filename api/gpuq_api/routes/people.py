"""Who holds what on a shared queue, and whose turn is next."""

from dataclasses import dataclass

from fastapi import APIRouter

from gpuq.reasons.wording import label
from gpuq.scheduling.fairness import FairOrder
from gpuq.views import Share
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute

router = APIRouter(prefix="/v1", tags=["hosts"], route_class=LazyRoute)


@dataclass(frozen=True)
class ShareList:
    users: list[Share]


@router.get("/shares", response_model=ShareList)
def list_shares(service: Service) -> Json:
    """Everybody who has runs that run or could start, in the order of their turns. A private queue has nobody."""
    board = service.store.board.read()
    order = FairOrder(board)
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
            )
        )
    return Json(ShareList(shares))
