"""What a worker does because it is in a Slurm job. No other worker imports this."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Iterable
from dataclasses import replace

from gpuq.attempt import record
from gpuq.attempt.cut_off import cut_off_runs
from gpuq.attempt.freezing import journal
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
LOOK_FOR_FROZEN_S = 2
# What a thaw is expected to take, and how long all the runs of a GPU may take to save, beyond the slowest.
THAW_S, MAX_TURNS_S = 10, 600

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


def wait_for_the_end(store: Store, home: Home, gpu: StoredGpu, supervisor: Supervisor) -> None:
    """Returns once the job is over, and the runs that ended with it are recorded."""
    allocation = gpu.worker.allocation
    assert allocation
    leader = Process(*allocation.leader)

    def is_ending() -> bool:
        return _job_is_ending.is_set() or not procs.is_alive(leader)

    while not wait_until(is_ending, LOOK_FOR_FROZEN_S, ALLOCATION_POLL_S):
        if keys := _gpus_to_end_early(home, supervisor, allocation):
            log.info("Slurm job %d nears its end: its runs here stop now, so that frozen ones can save", allocation.job)
            _drain(store, keys)
            cut_off_runs(home, job=allocation.job, gpu_keys=keys)
    _drain(store, [gpu.key])
    if procs.is_alive(leader):
        cut_off_runs(home, job=allocation.job)
    while procs.is_alive(leader):
        time.sleep(ALLOCATION_POLL_S)
    log.info("Slurm job %d is over", allocation.job)
    wait_until(lambda: not supervisor.supervisions, SETTLE_S, ALLOCATION_POLL_S)


def _drain(store: Store, keys: Iterable[str]) -> None:
    with contextlib.suppress(Unavailable):
        for key in keys:
            store.gpus.drain(key)


def _gpus_to_end_early(home: Home, supervisor: Supervisor, allocation: Allocation) -> set[str]:
    """The GPUs of this worker's frozen runs, once the job has only the time for all their runs to save in turn."""
    attempts = (each.attempt for each in supervisor.supervisions.copy().values() if each.attempt)
    entries = ((attempt, journal.read(str(attempt.record.path))) for attempt in attempts)
    keys = {gpu.key for attempt, entry in entries if entry.is_paused and entry.gpu_process for gpu in attempt.gpus}
    if not keys or allocation.ends_at_uptime is None:
        return set()
    on_them = (facts for _, facts in record.read_all(home) if keys.intersection(facts.devices))
    turns_s = [facts.copy.lease.shape.grace_s + THAW_S for facts in on_them if facts.copy]
    needed_s = min(sum(turns_s), max(turns_s, default=0) + MAX_TURNS_S)
    return keys if procs.uptime() + needed_s >= allocation.ends_at_uptime else set()
