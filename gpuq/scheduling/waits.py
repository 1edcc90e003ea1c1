"""Why a run that is ready has not started: a code, and the facts behind it."""

from dataclasses import dataclass, field

from gpuq.model import Board, Shape, Waiting
from gpuq.scheduling.capacity import Survey
from gpuq.scheduling.eligibility import can_be_served, on_suitable_hosts
from gpuq.scheduling.fairness import Holdings
from gpuq.scheduling.gpu_load import Obstacle
from gpuq.scheduling.host_load import HostLoad
from gpuq.scheduling.placement import Plan
from gpuq.scheduling.topology import hosts_with
from gpuq.views import ReasonCode

_SHORTAGES = {Obstacle.NO_HOST_MEMORY: ReasonCode.WAITING_FOR_MEMORY, Obstacle.NO_CORES: ReasonCode.WAITING_FOR_CPUS}


@dataclass(frozen=True)
class WaitReason:
    code: ReasonCode
    shape: Shape
    survey: Survey = field(default_factory=list)
    hosts: list[HostLoad] = field(default_factory=list)  # those whose cores or memory are all that it lacks
    holdings: Holdings | None = None  # of its owner, where a limit of theirs holds it
    line: list[str] = field(default_factory=list)  # the people who wait, in their order


def why_it_cannot_start(shape: Shape, board: Board) -> WaitReason | None:
    """Why no amount of waiting will do, unless a worker is started."""
    if board.gpus and not can_be_served(shape, on_suitable_hosts(shape, board.gpus, board.hosts)):
        return WaitReason(ReasonCode.NO_SUCH_DEVICE, shape)
    return None if any(gpu.online for gpu in board.gpus) else WaitReason(ReasonCode.NO_WORKER, shape)


def explain(plan: Plan, shape: Shape, waiting: Waiting) -> WaitReason:
    """Why the run is still waiting after this plan."""
    if plan.is_partial or any(grant.run == waiting.run for grant in plan.grants):
        return WaitReason(ReasonCode.STARTING, shape)
    if wait := why_it_cannot_start(shape, plan.board):
        return wait
    if plan.is_at_max_parallel(shape):
        return WaitReason(ReasonCode.MAX_PARALLEL, shape)
    if plan.order.is_held_back(shape):
        return WaitReason(ReasonCode.QUOTA, shape, holdings=plan.order.of(shape.owner))
    survey = plan.survey(shape, waiting)
    is_on_a_cluster = any(gpu.worker.allocation for gpu in plan.board.gpus)
    if is_on_a_cluster and not hosts_with((load for load, _ in survey), shape.gpus):  # they end too soon for it
        return WaitReason(ReasonCode.WAITING_FOR_ALLOCATION, shape)
    for shortage, code in _SHORTAGES.items():
        if by_host := hosts_with((load for load, obstacle in survey if obstacle is shortage), shape.gpus):
            return WaitReason(code, shape, survey, [plan.hosts[loads[0].gpu.host] for loads in by_host])
    if not shape.gpus:
        obstacles = {obstacle for _, obstacle in survey}
        if None in obstacles:
            return WaitReason(ReasonCode.STARTING, shape)
        code = ReasonCode.NO_WORKER if obstacles == {Obstacle.OFFLINE} else ReasonCode.WAITING_FOR_CPUS
        return WaitReason(code, shape, survey)
    return WaitReason(ReasonCode.WAITING_FOR_GPUS, shape, survey, line=plan.line)
