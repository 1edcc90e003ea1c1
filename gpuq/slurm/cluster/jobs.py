"""Asking Slurm for jobs, asking about them, and cancelling them."""

import os
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import replace

from gpuq.base import files
from gpuq.slurm.cluster import job_states, programs
from gpuq.slurm.cluster.layout import JobFiles, Layout
from gpuq.slurm.cluster.ledger import PENDING, Dismissal, Job, Order
from gpuq.slurm.cluster.programs import SlurmError


def new_ticket() -> str:
    return secrets.token_hex(8)


def try_options(layout: Layout, order: Order) -> None:
    """Raises SlurmError if sbatch would refuse the options."""
    test_files = JobFiles(layout, new_ticket())
    try:
        test_files.create(order.idle_s)
        _sbatch(order, test_files, "--test-only")
    except SlurmError as error:
        raise SlurmError(f"sbatch refuses these options: {error}") from None
    finally:
        test_files.remove()


def submit(layout: Layout, order: Order, job: Job) -> Job:
    """Calls sbatch for a job that is in the ledger. If no id comes back, only squeue can tell whether there is one."""
    job_files = JobFiles(layout, job.ticket)
    job_files.create(order.idle_s)
    try:
        output = _sbatch(order, job_files)
    except SlurmError as error:
        return replace(job, refusal=str(error))
    # A site's wrapper may print more, and among several clusters the id is followed by the one that took the job.
    if replies := re.findall(r"^([0-9]+)(?:;(\S+))?$", output, re.MULTILINE):
        job_id, cluster = replies[-1]
        return replace(job, id=int(job_id), state=PENDING, clusters=cluster or job.clusters)
    return replace(job, refusal=f"it printed no job id: {output.strip()[-programs.MAX_ERROR_CHARACTERS :]}")


def _sbatch(order: Order, job_files: JobFiles, *own: str) -> str:
    command = [order.sbatch, *own, *job_files.default_options(), *order.options, str(job_files.script)]
    lock = files.try_lock(job_files.sbatch_lock)
    try:
        return programs.run(command, order.env, order.cwd if os.path.isdir(order.cwd) else "/", lock)
    finally:
        if lock is not None:
            os.close(lock)


def poll(layout: Layout, order: Order, jobs: Iterable[Job]) -> list[Job]:
    """Returns the jobs as Slurm has them now, but for any whose sbatch has outlived the last service and still runs."""
    asked = [job for job in jobs if job.id or not files.is_locked(JobFiles(layout, job.ticket).sbatch_lock)]
    clusters = {job.clusters for job in asked}
    listings = {each: programs.list_jobs(order.squeue, order.env, each) for each in clusters}
    return [job_states.update_from_listing(job, listings[job.clusters], time.time()) for job in asked]


def cancel(order: Order, jobs: Iterable[Job]) -> None:
    """Calls scancel. A job that is only given back is spared if it has started meanwhile."""
    alike: dict[tuple[str | None, Dismissal | None], list[str]] = {}
    for job in jobs:
        if job.id and (job.dismissal is Dismissal.CANCEL or job.state == PENDING):
            alike.setdefault((job.clusters, job.dismissal), []).append(str(job.id))
    for (clusters, dismissal), ids in alike.items():
        only_pending = [] if dismissal is Dismissal.CANCEL else ["--state=PENDING"]
        programs.run([order.scancel, "--quiet", *only_pending, *programs.on_clusters(clusters), *ids], order.env)
