"""The job of a real Slurm that this process is in, as far as its variables and /proc tell."""

import os

from gpuq.linux import procs
from gpuq.linux.procs import Process


def job_id() -> str | None:
    """The id of the Slurm job, if any. A batch job of gpuq's own has Slurm's variables too, and is none."""
    return None if "GPUQ_SLURM_JOB" in os.environ else os.environ.get("SLURM_JOB_ID") or None


def leader() -> Process | None:
    """The batch script or task that Slurm started, if it is alive and in sight. Its end is the job's on this node."""
    job, pid = job_id(), os.environ.get("SLURM_TASK_PID", "")
    if job and pid.isdecimal() and procs.variable(int(pid), "SLURM_JOB_ID") == job:
        return procs.identify(int(pid))
    return None


def is_leader() -> bool:
    """Whether Slurm started this very process, as for `srun gpuq worker`."""
    return leader() == procs.identify(os.getpid())


def as_slurm_set(name: str) -> str | None:
    """A variable as the job began with it, whatever its script has exported since."""
    process = leader()
    return procs.variable(process.pid, name) if process else os.environ.get(name)
