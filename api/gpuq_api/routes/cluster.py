"""Feeding the queue with the allocations of a real Slurm cluster."""

import os
import re
from dataclasses import dataclass, field

from fastapi import APIRouter

from gpuq.base import settings, units
from gpuq.devices.cuda_variables import MASK
from gpuq.errors import Forbidden, InvalidRequest
from gpuq.model import Board
from gpuq.slurm.cluster import options, programs
from gpuq.slurm.cluster.demand import JobSize
from gpuq.slurm.cluster.keeper import Keeper
from gpuq.slurm.cluster.ledger import PENDING, RUNNING, SUBMITTING, Dismissal, Job, Order
from gpuq.slurm.cluster.this_job import MARGIN_S
from gpuq.slurm.runtime.environment import outside_any_job
from gpuq.views import Cluster, ClusterJob
from gpuq.wire.body import Body, Number
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.presenters.timestamps import optional_timestamp

router = APIRouter(prefix="/v1/cluster", tags=["cluster"], route_class=LazyRoute)

MAX_JOBS = 100
# With less, a job might leave before the scheduler has given it a run.
MIN_IDLE_S = 1
# A job's workers have their own, and the secrets are not for Slurm to keep.
_LOGIN_NODE_VARIABLES = (*settings.SECRETS, "GPUQ_HOME", "GPUQ_HOST", "GPUQ_PORT", "GPUQ_URL", MASK)
_DISMISSALS = {Dismissal.GIVE_BACK: "it is being given back", Dismissal.CANCEL: "it is being cancelled"}
_NO_GPU = "the options ask for no GPU that gpuq can see, and a job that gets none fails: add one such as --gres=gpu:4"
_NO_FIT = (
    "runs wait that no such job can take: they need more GPUs on one node, other GPUs, or with their --time and "
    f"--grace more than its time limit less {MARGIN_S} s"
)


@dataclass(frozen=True, kw_only=True, repr=False)
class StartCluster(Body):
    options: list[str] = field(default_factory=list, metadata={"description": "For sbatch, word by word"})
    max_jobs: int = field(default=1, metadata={"strict": True, "ge": 1, "le": MAX_JOBS})
    idle: str | Number = field(default="2m", metadata={"description": "How long a job waits for another run"})
    poll: str | Number = field(default="30s", metadata={"description": "The least time between two calls of squeue"})
    address: str | None = field(default=None, metadata={"description": "By which the nodes reach the service's host"})
    port: int | None = field(default=None, metadata={"strict": True, "ge": 1, "le": 65535})
    env: dict[str, str] | None = field(default=None, metadata={"description": "For sbatch. Default: the service's"})
    cwd: str | None = field(default=None, metadata={"description": "For sbatch. Default: the state directory"})


@dataclass(frozen=True, kw_only=True)
class StopCluster(Body):
    cancel: bool = field(default=False, metadata={"strict": True})


@router.get("", response_model=Cluster)
def get_cluster(service: Service) -> Json:
    """The cluster's jobs as they were last seen: it does not ask Slurm."""
    return Json(_cluster_view(service))


@router.post("/start", response_model=Cluster)
def start_cluster(service: Service, request: StartCluster) -> Json:
    """Starts asking for jobs. It tries the options with `sbatch --test-only`, and opens Redis to the network."""
    _require_private(service)
    _check_start(request, service)
    given = os.environ if request.env is None else request.env
    env = {name: value for name, value in outside_any_job(given).items() if name not in _LOGIN_NODE_VARIABLES}
    requested = options.read(request.options, env)
    order = Order(
        options=request.options,
        env=env,
        cwd=request.cwd or str(service.home.path),
        max_jobs=request.max_jobs,
        idle_s=max(units.seconds(request.idle), MIN_IDLE_S),
        poll_s=units.seconds(request.poll),
        sbatch=programs.find("sbatch", env),
        squeue=programs.find("squeue", env),
        scancel=programs.find("scancel", env),
        clusters=requested.clusters,
    )
    with service.writing():
        service.cluster.start(order, JobSize.guessed(requested), request.address, request.port)
        return Json(_cluster_view(service, [] if requested.gpus else [_NO_GPU]))


@router.post("/stop", response_model=Cluster)
def stop_cluster(service: Service, request: StopCluster) -> Json:
    """Stops asking for jobs. Jobs finish their runs; with `cancel` they end now, and the runs are staged again."""
    _require_private(service)
    with service.writing():
        service.cluster.stop(cancel=request.cancel)
        return Json(_cluster_view(service))


def _require_private(service: Context) -> None:
    """Refuses a shared queue: `sbatch` would run as root, and a job's workers can't become each run's owner."""
    if service.members:
        raise Forbidden("a shared queue can't ask Slurm for jobs: use your own, with `gpuq --private cluster ...`")


def _check_start(request: StartCluster, service: Context) -> None:
    env = request.env or {}
    texts = [*request.options, *env, *env.values(), request.cwd or ""]
    if any(re.search("[\0\ud800-\udc7f\udd00-\udfff]", text) for text in texts) or any("=" in name for name in env):
        raise InvalidRequest("options, env and cwd can't hold a NUL or a lone surrogate, nor a variable's name a =")
    if units.seconds(request.poll) < 1:
        raise InvalidRequest("--poll must be at least 1s")
    if request.address is not None and not re.fullmatch(r"[A-Za-z0-9_.:-]{1,253}", request.address):
        raise InvalidRequest(f"--address {request.address[:60]!r} is not a host name or an IP address")
    if not service.server and (request.address or request.port):
        raise InvalidRequest("--address and --port are for the private Redis, and this queue uses GPUQ_REDIS_URL")


def _cluster_view(service: Context, warnings: list[str] | None = None) -> Cluster:
    keeper, board = service.cluster, service.store.board.read()
    ledger, order = keeper.ledger, keeper.ledger.order
    return Cluster(
        active=ledger.is_active,
        options=order.options if order else None,
        max_jobs=order.max_jobs if order else None,
        idle_s=order.idle_s if order else None,
        poll_s=order.poll_s if order else None,
        store_address=keeper.network.address if keeper.network else None,
        jobs=[_job_view(keeper, job, board) for job in ledger.jobs],
        error=keeper.last_error or ledger.error,
        warnings=[*(warnings or []), *([_NO_FIT] if keeper.has_only_unfit_runs(board) else [])],
    )


def _job_view(keeper: Keeper, job: Job, board: Board) -> ClusterJob:
    gpus = keeper.gpus_of(job, board)
    hosts = list(dict.fromkeys(gpu.host for gpu in gpus))
    ends = [each.ends_at for gpu in gpus if (each := gpu.worker.allocation) and each.ends_at]
    has_started_since = bool(gpus) and job.state in (SUBMITTING, PENDING)
    reason = None if has_started_since else job.refusal or job.reason
    if gpus and not job.is_over and not any(gpu.online for gpu in gpus):
        reason = "its workers have left"
    elif job.dismissal:
        reason = _DISMISSALS[job.dismissal]
    return ClusterJob(
        id=job.id,
        state=(RUNNING if has_started_since else job.state).lower(),
        reason=reason,
        host=hosts[0] if hosts else None,
        hosts=hosts,
        gpus=len(gpus) or None,
        runs=sorted(lease.run for lease in board.leases if lease.host in hosts),
        ends_at=optional_timestamp(min(ends, default=None)),
        log=str(keeper.layout.log(job.id)) if job.id else None,
    )
