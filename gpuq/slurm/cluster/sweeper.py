"""Ends a queue that was started inside a Slurm job, once that job is over.

Without cgroups, Slurm ends only what is still below the job's script, and gpuq's processes have left it.
"""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

from gpuq.attempt import record
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.base.waiting import wait_until
from gpuq.daemons import control
from gpuq.errors import Conflict
from gpuq.linux import procs, slurm_job
from gpuq.linux.procs import Process
from gpuq.slurm.cluster import guard, this_job

POLL_S = 0.2
# For the workers and the service to record the runs that were cut off.
SETTLE_S = 5
HAND_OVER_S = 30


def start(home: Home) -> None:
    """Starts this watcher for a service, which does so before it starts Redis. Refuses if the job is over already."""
    if leader := slurm_job.leader():
        words = map(str, [home.path, slurm_job.job_id(), *leader, *procs.identify(os.getpid())])
        command = [sys.executable, "-P", "-m", __name__, *words]
        child = subprocess.Popen(command, cwd="/", stdin=subprocess.DEVNULL, start_new_session=True)
        child.returncode = 0  # it is meant to outlive us, which Popen would warn of
    else:
        this_job.note_end()


def await_earlier_job(home: Home) -> None:
    """Waits until the last job's queue has ended: Slurm may start a state directory's next job before that."""
    own = _lock_path(home, str(slurm_job.job_id()))

    def others() -> list[Path]:
        return [path for path in home.path.glob("slurm-job-*.lock") if path != own and files.is_locked(path)]

    wait_until(lambda: not others(), HAND_OVER_S, POLL_S)
    if held := others():
        job = held[0].stem.removeprefix("slurm-job-")
        raise Conflict(f"{home.path} is in use by Slurm job {job}: give this job a GPUQ_HOME of its own")


def _lock_path(home: Home, job: str) -> Path:
    return home.path / f"slurm-job-{job}.lock"


def _is_queue_down(home: Home, service: Process) -> bool:
    """Whether this service is gone for good: after `gpuq down`, or for another with a watcher of its own."""
    if procs.is_alive(service):
        return False
    return control.service_pid_file(home).holder() is not None or not files.is_locked(home.redis / "lock")


def _end_queue(home: Home, job: str) -> None:
    from gpuq.redis_server.server import PrivateServer
    from gpuq.store.connection import Connection  # not while it only waits

    wait_until(lambda: not record.paths(home), SETTLE_S, POLL_S)
    workers = control.worker_processes(home)
    own = [worker for worker in workers if procs.variable(worker.pid, "SLURM_JOB_ID") == job]
    control.stop(own)
    control.stop_service(home)
    if not control.worker_processes(home):
        server = PrivateServer(home)
        server.stop(Connection(server.url))
        home.remove_sockets()


def main(path: str, job: str, *numbers: str) -> None:
    pid, born, service_pid, service_born = map(int, numbers)
    home, leader, service = Home(Path(path)), Process(pid, born), Process(service_pid, service_born)
    lock = None
    try:
        while procs.is_alive(leader) or guard.find(home, job):
            if _is_queue_down(home, service):
                return
            with contextlib.suppress(OSError):
                lock = files.try_lock(_lock_path(home, job)) if lock is None else lock
            time.sleep(POLL_S)
        _end_queue(home, job)
    finally:
        if lock is not None:
            _lock_path(home, job).unlink(missing_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
