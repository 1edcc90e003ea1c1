"""The step that keeps a job's GPUs on this node until the runs of a `gpuq up` inside the job have saved.

Slurm gives the GPUs away as soon as a job's script and steps are gone, and a script dies of the first TERM. A step has
until the end of KillWait or GraceTime. So shims and workers take this step's end for the job's.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from gpuq.attempt.cut_off import cut_off_runs
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.base.waiting import wait_until
from gpuq.daemons import control
from gpuq.linux import procs
from gpuq.linux.procs import Process
from gpuq.slurm.cluster import steps

POLL_S = 0.1
START_S = 30
# What the guard sends the job's workers, for them to take no more runs.
DRAIN = signal.SIGUSR2


def ensure(home: Home, job: str, script: Process) -> Process | None:
    """Returns the guard of this state directory in this job, started if need be. None if Slurm starts no step."""
    with (
        open(files.open_to_append(home.path / "slurm-guard.lock"), "ab") as lock,
        open(files.open_to_append(log_path(home)), "ab") as log,  # not ours, which may be a pipe that has to close
    ):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if guard := find(home, job):
            return guard
        command = [sys.executable, "-P", "-m", __name__, str(home.path), job, *map(str, script)]
        srun = steps.start_step(command, subprocess.DEVNULL, log)
        if srun is None:
            return None
        wait_until(lambda: find(home, job) or srun.poll() is not None, START_S, POLL_S)
        srun.returncode = 0  # it is meant to outlive us, which Popen would warn of
        return find(home, job)


def find(home: Home, job: str) -> Process | None:
    """Returns the guard, if it is alive and on this node."""
    match files.read_if_usable(_path(home, job)).split():
        case [boot, pid, born] if boot == procs.boot_id() and pid.isdecimal() and born.isdecimal():
            guard = Process(int(pid), int(born))
            return guard if procs.is_alive(guard) else None
    return None


def log_path(home: Home) -> Path:
    return home.path / "slurm-guard.log"


def _path(home: Home, job: str) -> Path:
    return home.path / f"slurm-guard-{job}"


def _guard(home: Home, job: str, script: Process) -> None:
    terms: list[int] = []
    for number in steps.NOTICES:  # any but TERM is a warning that the script has ordered for steps of its own
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda number, _: terms.append(number))
    own = procs.identify(os.getpid())
    files.write_private(_path(home, job), f"{procs.boot_id()} {own.pid} {own.born}")
    while not terms and procs.is_alive(script):
        time.sleep(POLL_S)
    workers = [each for each in control.worker_processes(home) if procs.variable(each.pid, "SLURM_JOB_ID") == job]
    procs.send(workers, DRAIN)
    # This step has no GPUs, and Slurm may hide them from it. So thawing is left to the workers while there are any.
    cut_off_runs(home, job=int(job), may_thaw=lambda: not any(map(procs.is_alive, workers)))
    with contextlib.suppress(OSError):
        _path(home, job).unlink()


if __name__ == "__main__":
    path, job_id, script_pid, script_born = sys.argv[1:]
    _guard(Home(Path(path)), job_id, Process(int(script_pid), int(script_born)))
