"""The service, Redis and the workers."""

import shlex
from collections.abc import Iterator

from gpuq.base import settings
from gpuq.base.text import count, some
from gpuq.base.waiting import within
from gpuq.cli.doctor.devices import GPU_ERROR_REMEDY, names, working
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.client import Client
from gpuq.daemons import shared_queue
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError
from gpuq.redis_server.binary import INSTALL, NoServer, find_binary
from gpuq.views import Gpu, GpuState, ReasonCode, Status

ANSWER_S = 20


def check_queue(inventory: Inventory) -> Iterator[Finding]:
    """Checks the service, Redis and the workers. It starts the service, since only trying shows whether it can."""
    try:
        status = within(ANSWER_S, lambda: Client().status())
    except (GpuqError, OSError) as error:
        yield from _without_service(str(error) or f"it did not answer in {ANSWER_S} s")
        return
    yield Finding("service", Level.OK, f"gpuq {status.version} answers at {status.url}")
    if status.policy_error:
        yield Finding("policy", Level.WARNING, status.policy_error, "Correct it. Until then the last good one holds")
    yield from _check_store(status)
    try:
        gpus = within(ANSWER_S, lambda: Client().gpus())
    except (GpuqError, OSError):
        yield Finding("workers", Level.NOTE, "not checked, because the store does not answer")
    else:
        yield from _check_workers(inventory, gpus)


def _without_service(problem: str) -> Iterator[Finding]:
    if settings.url():
        remedy = "Check GPUQ_URL and GPUQ_TOKEN against `gpuq url` and `gpuq token` on the service's host"
    elif shared_queue.is_chosen():
        remedy = "Ask an admin to run `gpuq up --shared`"
    else:
        remedy = "Put that right, then run `gpuq down` and `gpuq up`. `gpuq serve` shows the service's own messages"
    yield Finding("service", Level.ERROR, f"the service is not available: {problem}", remedy)
    if not settings.url() and not settings.redis_url():
        try:
            find_binary()
        except NoServer as error:
            yield Finding("redis", Level.ERROR, error.problem, INSTALL)
            yield Finding("workers", Level.NOTE, "not checked without the service")
            return
    for check in ("redis", "workers"):
        yield Finding(check, Level.NOTE, "not checked without the service")


def _check_store(status: Status) -> Iterator[Finding]:
    server = f"Redis {status.redis_version} at {status.redis_url}"
    warnings = [each for each in status.warnings if not (status.policy_error and status.policy_error in each)]
    if not status.ok:
        log = f"{status.home}/redis/redis.log"
        remedy = f"Check that the server is up and takes writes. The log of gpuq's private one is {log}"
        yield Finding("redis", Level.ERROR, "; ".join(status.warnings), remedy)
    elif not warnings:
        yield Finding("redis", Level.OK, f"{server} syncs every write to disk")
    else:
        remedy = f"Change any setting that this names in {server}. After damage, check your latest runs with `gpuq ls`"
        for warning in warnings:
            yield Finding("redis", Level.WARNING, warning, remedy)


def _check_workers(inventory: Inventory, gpus: list[Gpu]) -> Iterator[Finding]:
    online = [gpu for gpu in gpus if gpu.state is not GpuState.OFFLINE]
    served = {gpu.uuid for gpu in online}
    missing = [device for device in working(inventory) if device.uuid not in served]
    if online:
        hosts = some(sorted({gpu.host for gpu in online}))
        yield Finding("workers", Level.OK, f"{count(len(online), 'worker')} up, on {hosts}")
    if missing:
        yield Finding("workers", Level.WARNING, f"no worker for {names(missing)} of this machine", "Run `gpuq up`")
    elif not online:
        remedy = "Run `gpuq up` on a machine with GPUs, or `gpuq cluster start` on a Slurm login node"
        yield Finding("workers", Level.WARNING, "no worker is up, so no run can start", remedy)
    reported = {device.uuid for device in missing}
    for gpu in gpus:
        if gpu.state is not GpuState.OFFLINE or gpu.uuid not in reported:
            yield from _check_gpu(gpu)


def _check_gpu(gpu: Gpu) -> Iterator[Finding]:
    name, which = f"GPU {gpu.index} on {gpu.host}", f"{gpu.index} --host {shlex.quote(gpu.host)}"
    if gpu.reason_code == ReasonCode.HOST_ERROR:
        error_remedy = "Put that right on its host, and the GPU takes runs again by itself"
    else:
        error_remedy = GPU_ERROR_REMEDY.format(index=gpu.index)
    advice = {
        GpuState.OFFLINE: (Level.WARNING, f"Start a worker there, or drop it with `gpuq forget {which}`"),
        GpuState.ERROR: (Level.ERROR, error_remedy),
        GpuState.PAUSED: (Level.WARNING, f"`gpuq resume {which}`"),
        GpuState.FOREIGN: (Level.NOTE, "Wait, ask its owner, or share the GPU with `--vram`"),
    }
    if gpu.reason_code == ReasonCode.OTHER_QUEUE:
        remedy = "Nothing needs doing: queues take turns, and a free GPU goes to the one that has waited longest"
        yield Finding("workers", Level.NOTE, f"{name} is {gpu.reason}", remedy)
    elif gpu.state in advice:
        level, remedy = advice[gpu.state]
        yield Finding("workers", level, f"{name} is in the state {gpu.state}: {gpu.reason}", remedy)
    if not gpu.verified:  # its one warning is that there is no driver, which has a check of its own
        return
    for warning in gpu.warnings:
        remedy = "`gpuq gpus` shows what is known of it. If a run is stuck or astray, see `gpuq logs` and cancel it"
        yield Finding("workers", Level.WARNING, f"{name}: {warning}", remedy)
