"""The allocation that a worker is in, and when it ends."""

import contextlib
import logging
import math
import os
import re
import time

from gpuq.base import units
from gpuq.errors import Conflict, GpuqError
from gpuq.linux import procs, slurm_job
from gpuq.model import Allocation, StoredGpu
from gpuq.slurm.cluster import programs

log = logging.getLogger(__name__)

# Runs are gone this long before Slurm's limit, which leaves the time to record them.
MARGIN_S = 10
# Slurm sets it from version 23.02 on.
END = "SLURM_JOB_END_TIME"


def is_real() -> bool:
    """Whether Slurm started this process or an ancestor. The shell of salloc, on the login node, is in no job."""
    return (slurm_job.job_id() or "").isdecimal() and "SLURM_TASK_PID" in os.environ


def note_end() -> None:
    """Leaves the job's end in the environment, so that one question serves all workers. Refuses a job that is over."""
    job, has_leader = slurm_job.job_id(), slurm_job.leader() is not None
    if not is_real() or (has_leader and END in os.environ):
        return
    try:
        shown = programs.run([programs.find("scontrol", os.environ), "--oneliner", "show", "job", str(job)], os.environ)
    except GpuqError as error:
        shown = str(error)
    state = re.search(r" JobState=(\w+)", shown)
    if "Invalid job id" in shown or (state and state[1] in (*programs.OFF_ITS_NODES, "COMPLETING")):
        raise Conflict(f"Slurm job {job} is over, and its GPUs may be another's by now: use a shell outside it")
    if not has_leader:
        log.warning("warning: the script of Slurm job %s can't be seen from here, so gpuq won't notice its end", job)
    if times := re.search(r" RunTime=(\S+) TimeLimit=(\S+) TimeMin=", shown):
        with contextlib.suppress(GpuqError):  # UNLIMITED
            os.environ[END] = str(int(time.time() + units.seconds(times[2]) - units.seconds(times[1])))
    else:
        log.warning(
            "warning: the time limit of Slurm job %s is unknown, so runs get no grace before it: %s", job, shown
        )


def allocation(store_now: float, gpus: int) -> Allocation | None:
    """Describes the job that this process is in, if any. `note_end` must have been called."""
    if not is_real():
        return None
    end, nodes = os.environ.get(END, ""), os.environ.get("SLURM_JOB_NUM_NODES", "")
    # Whole seconds, which come back from the store as they are: a worker knows its claim by comparing it.
    left_s = int(int(end) - time.time() - MARGIN_S) if end.isdecimal() else None
    return Allocation(
        job=int(os.environ["SLURM_JOB_ID"]),
        cluster=os.environ.get("SLURM_CLUSTER_NAME"),
        boot=procs.boot_id(),
        leader=slurm_job.leader() or (),
        nodes=int(nodes) if nodes.isdecimal() else 1,
        gpus=gpus,
        lasts_s=left_s,
        ends_at=None if left_s is None else int(store_now) + left_s,
        ends_at_uptime=None if left_s is None else math.ceil(procs.uptime()) + left_s,
    )


def have_all_joined(gpus: list[StoredGpu]) -> bool:
    """Whether these GPUs are all that their job has, on all of its nodes."""
    by_host = {gpu.host: gpu.worker.allocation for gpu in gpus}
    nodes = [allocation for allocation in by_host.values() if allocation]
    return bool(nodes) and len(nodes) >= nodes[0].nodes and len(gpus) >= sum(node.gpus for node in nodes)
