"""What a worker does because it is in a Slurm job. No other worker imports this."""

import contextlib
import logging
import signal
import threading
import time
from dataclasses import replace

from gpuq.attempt.watchdog import ALLOCATION_POLL_S
from gpuq.base.settings import Home
from gpuq.base.waiting import wait_until
from gpuq.errors import Conflict, Unavailable
from gpuq.linux import procs, slurm_job
from gpuq.linux.procs import Process
from gpuq.model import Allocation, StoredGpu
from gpuq.slurm.cluster import guard, this_job
from gpuq.store import Store
from gpuq_workers.supervise.supervisor import Supervisor

log = logging.getLogger(__name__)

SETTLE_S = 3

_job_is_ending = threading.Event()


def join(store: Store, host: str, gpus: int) -> Allocation | None:
    """This worker's allocation. A run may take any GPUs of one host, so all its workers must be in one job."""
    this_job.note_end()
    allocation = this_job.allocation(store.connection.now(), gpus)
    for gpu in store.board.read().gpus if allocation else ():
        other = gpu.worker.allocation
        if allocation and gpu.online and gpu.host == host and (other and other.job) != allocation.job:
            raise Conflict(
                f"{host} has workers outside Slurm job {allocation.job}: give the job a GPUQ_HOST of its own"
            )
    store.board.forget()
    return allocation


def with_guard(allocation: Allocation, home: Home) -> Allocation:
    """The allocation with a guard as its leader, since a script of the user's does not wait for runs to save."""
    if not allocation.leader or slurm_job.is_leader():
        return allocation
    signal.signal(guard.DRAIN, lambda *_: _job_is_ending.set())
    process = guard.ensure(home, str(allocation.job), Process(*allocation.leader))
    if process is None:
        why = f"Slurm started no step for gpuq (see {guard.log_path(home)})"
        log.warning("warning: %s, so runs get no grace if job %d is cancelled or pre-empted", why, allocation.job)
    return replace(allocation, leader=process or allocation.leader)


def wait_for_the_end(store: Store, gpu: StoredGpu, supervisor: Supervisor) -> None:
    """Returns once the job is over, and the runs that ended with it are recorded."""
    allocation = gpu.worker.allocation
    assert allocation
    leader = Process(*allocation.leader)
    while procs.is_alive(leader) and not _job_is_ending.wait(ALLOCATION_POLL_S):
        pass
    with contextlib.suppress(Unavailable):
        store.gpus.drain(gpu.key)
    while procs.is_alive(leader):
        time.sleep(ALLOCATION_POLL_S)
    log.info("Slurm job %d is over", allocation.job)
    wait_until(lambda: not supervisor.supervisions, SETTLE_S, ALLOCATION_POLL_S)
