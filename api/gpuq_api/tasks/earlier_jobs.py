"""Clearing up after a Slurm job that ran `gpuq up` in this state directory and has ended."""

import os
import time

from gpuq.base.settings import Home
from gpuq.linux import procs, slurm_job
from gpuq.linux.procs import Process
from gpuq.model import Allocation
from gpuq.slurm.cluster import programs, settling
from gpuq.store import Store

POLL_S = 30


class EarlierJobs:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._ask_at = 0.0
        self._ended: set[tuple[str | None, int]] = set()

    def tend(self) -> None:
        """Settles the leases of such a job's workers, and forgets their GPUs."""
        board = self._store.board.read()
        left = {
            gpu.key: (gpu, allocation)
            for gpu in board.gpus
            if (allocation := gpu.worker.allocation) and not gpu.online and gpu.worker.home == self._home.id
        }
        elsewhere = [allocation for _, allocation in left.values() if self._is_over(allocation) is None]
        if elsewhere and time.monotonic() >= self._ask_at:
            self._ask_at = time.monotonic() + POLL_S
            self._ask_slurm(elsewhere)
        ended = {key: gpu for key, (gpu, allocation) in left.items() if self._is_over(allocation)}
        for lease in board.leases:
            if lease.worker in ended:
                settling.settle(self._store, self._home, lease)
        settling.forget(self._store, ended.values())

    def _is_over(self, allocation: Allocation) -> bool | None:
        """Whether the job has ended. None if only Slurm can tell, and has not said so."""
        if allocation.leader and allocation.boot == procs.boot_id():
            return not procs.is_alive(Process(*allocation.leader))
        return (allocation.cluster, allocation.job) in self._ended or None

    def _ask_slurm(self, allocations: list[Allocation]) -> None:
        """Notes which of this cluster's jobs have ended. Clusters may share a home, and know only their own jobs."""
        cluster = programs.cluster_name(os.environ)
        listing = programs.list_jobs(programs.find("squeue", os.environ), os.environ)
        alive = {each.id for each in listing if each.state not in programs.OFF_ITS_NODES}
        # A job that Slurm has requeued keeps its id, so this one may be the successor of an allocation with that id.
        if os.environ.get("SLURM_RESTART_COUNT", "0") != "0":
            alive = {job for job in alive if str(job) != slurm_job.job_id()}
        self._ended |= {
            (cluster, each.job) for each in allocations if each.cluster == cluster and each.job not in alive
        }
