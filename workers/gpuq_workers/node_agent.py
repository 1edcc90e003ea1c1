"""What a job of `gpuq cluster` runs on each of its nodes: a worker for each GPU, until the job is idle or told to end.

It is the process that Slurm waits for. Should it be killed, the shims and the workers see that and end too.
"""

import contextlib
import logging
import multiprocessing
import os
import shlex
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess
from pathlib import Path

from gpuq.attempt import record
from gpuq.attempt.cut_off import cut_off_runs
from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.base.units import show_seconds
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError, Unavailable
from gpuq.linux import procs, signals
from gpuq.model import Board
from gpuq.slurm.cluster import programs, settling, this_job
from gpuq.slurm.cluster.layout import JobFiles, Layout
from gpuq.slurm.cluster.steps import NOTICES, NoticeStep
from gpuq.store import Store
from gpuq_workers.main import run_worker

log = logging.getLogger(__name__)

POLL_S = 0.1
MIN_PATIENCE_S = 10
MAX_STARTS = 3
# With any of these, srun would show a task only some of its node's GPUs. `--gpu-bind=none` shows it none in 22.05.
_BINDINGS = ("GPU_BIND", "GPUS_PER_TASK", "NTASKS_PER_GPU", "NTASKS_PER_TRES", "TRES_BIND", "TRES_PER_TASK")
# Workers are forked, since a job pays for each second that they take to import, and a shared file system makes it many.
_FORK = multiprocessing.get_context("fork")


class Agent:
    def __init__(self, store: Store, home: Home, job_files: JobFiles, gpus: list[str], idle_s: float) -> None:
        self._store, self._home, self._job_files, self._gpus, self._idle_s = store, home, job_files, gpus, idle_s
        self._workers: dict[str, BaseProcess] = {}
        self._starts = dict.fromkeys(gpus, 0)
        self._busy_at = self._heard_at = time.monotonic()
        self._complained_at = 0.0
        self._attempts_changed = home.attempts.stat().st_mtime_ns
        self._is_told_to_end = False
        for number in NOTICES:
            signal.signal(number, lambda *_: setattr(self, "_is_told_to_end", True))

    def run(self) -> None:
        # On several nodes this is a step itself. On one, its runs stay out of the step that Slurm signals.
        step = None if "SLURM_STEP_ID" in os.environ else NoticeStep()
        try:
            while not self._must_end(step) and not self._round():
                time.sleep(POLL_S)
        finally:
            signals.stop([procs.identify(each.pid) for each in self._workers.values() if each.pid and each.is_alive()])
            cut_off_runs(self._home, meanwhile=self._record_runs)
            self._home.remove_sockets()
            if step:
                step.close()

    def _must_end(self, step: NoticeStep | None) -> bool:
        is_signalled = self._is_told_to_end or (step is not None and step.was_signalled)
        return is_signalled or self._job_files.is_cancelled.exists()

    def _round(self) -> bool:
        """Returns whether the node's work is done."""
        self._note_own_runs()
        try:
            if not self._store.id:
                self._store.connection.open(create=False)
            board = self._store.board.read(check_workers=False)
            self._heard_at = time.monotonic()
            self._keep_workers()
            return self._is_done(board)
        except Unavailable as error:
            if self._complained_at < self._heard_at:
                self._complained_at = time.monotonic()
                log.warning("waiting: %s", error)
            has_runs = any(record.is_active(path, facts) for path, facts in record.read_all(self._home))
            if not has_runs and time.monotonic() - self._heard_at > max(self._idle_s, MIN_PATIENCE_S):
                raise GpuqError(f"{error}. The nodes must be able to connect to it") from None
            return False

    def _note_own_runs(self) -> None:
        """Notes whether the node has had a run. The records' directory shows even one between two rounds."""
        changed = self._home.attempts.stat().st_mtime_ns
        if changed != self._attempts_changed:
            self._attempts_changed, self._busy_at = changed, time.monotonic()
            if not self._job_files.had_a_run.exists():
                self._job_files.had_a_run.touch()

    def _keep_workers(self) -> None:
        for gpu in self._gpus:
            if (gpu in self._workers and self._workers[gpu].is_alive()) or self._is_told_to_end:
                continue
            if self._starts[gpu] == MAX_STARTS:
                raise GpuqError(f"the worker for GPU {gpu} has stopped {MAX_STARTS} times")
            self._starts[gpu] += 1
            self._workers[gpu] = _FORK.Process(target=_work, args=[gpu])
            self._workers[gpu].start()

    def _is_done(self, board: Board) -> bool:
        """Whether to leave. A job is idle only if all its nodes are, as Slurm takes none back before the last."""
        of_job = [gpu for gpu in board.gpus if self._job_files.owns(gpu.worker.home)]
        own = [gpu for gpu in board.gpus if gpu.worker.home == self._home.id]
        working = {lease.worker for lease in board.leases}
        if not this_job.have_all_joined(of_job) or any(gpu.key in working for gpu in of_job):
            self._busy_at = time.monotonic()
        if len(own) < len(self._gpus) or any(gpu.key in working for gpu in own):
            return False
        if all(gpu.is_draining for gpu in own):
            return True
        ends_at = own[0].worker.allocation.ends_at if own[0].worker.allocation else None
        if ends_at and board.now >= ends_at:
            log.info("leaving: the job is at its time limit")
        elif time.monotonic() - self._busy_at >= self._idle_s:
            log.info("leaving: no run has come for %s", show_seconds(self._idle_s))
        else:
            return False
        for gpu in own:
            self._store.gpus.drain(gpu.key)
        return self._is_done(self._store.board.read(check_workers=False))  # a run may have come just before

    def _record_runs(self) -> None:
        """Stores the verdicts of the runs that have ended. The service stores what this can't."""
        with contextlib.suppress(GpuqError):
            for lease in self._store.board.read(check_workers=False).leases:
                if lease.claim and lease.claim.home == self._home.id:
                    settling.settle(self._store, self._home, lease)


def _work(gpu: str) -> None:
    for number in NOTICES:
        signal.signal(number, signal.SIG_DFL)
    try:
        run_worker(gpu, has_node_agent=True)
    except (GpuqError, OSError) as failure:
        sys.exit(f"gpuq: {failure}")


def _usable_gpus() -> list[str]:
    return [device.index for device in Inventory.read().usable()]


def _spread_over_nodes() -> None:
    """Becomes an srun with the job's own tasks, as no other step is sure to get all of the job's GPUs."""
    first_only = f'[ "$SLURM_LOCALID" != 0 ] || exec {shlex.join(sys.orig_argv)}'
    options = ["--whole", "--cpu-bind=none", "--export=ALL", "--wait=0", "--kill-on-bad-exit=1"]
    srun = programs.find("srun", os.environ)
    env = {name: value for name, value in os.environ.items() if name.removeprefix("SLURM_") not in _BINDINGS}
    os.execve(srun, [srun, *options, "--mpi=none", "/bin/sh", "-c", first_only], env)


def _offer() -> dict[str, str]:
    """The cores and memory of the job on this node, for a cluster that does not confine a job to them."""
    cores, per_node, per_cpu = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU")
    )
    mib = per_node or per_cpu * cores
    return ({"GPUQ_HOST_CPUS": str(cores)} if cores else {}) | ({"GPUQ_HOST_MEMORY": f"{mib}M"} if mib else {})


def main(queue_home: str, ticket: str, idle_s: str) -> None:
    layout = Layout(Home(Path(queue_home)))
    job_files, url = JobFiles(layout, ticket), files.read_if_usable(layout.store_url)
    if not job_files.path.is_dir() or not url:
        raise GpuqError(f"this job is not one of the queue's, or this node does not see {queue_home}")
    if os.environ.get("SLURM_RESTART_COUNT", "0") != "0":
        log.info("leaving: Slurm has requeued this job, and gpuq asks for a new one instead")
        return
    this_job.note_end()
    if os.environ.get("SLURM_JOB_NUM_NODES", "1") != "1" and "SLURM_STEP_ID" not in os.environ:
        _spread_over_nodes()
    with ProcessPoolExecutor(1, _FORK) as child:  # a process that has used NVML must not be forked
        gpus = child.submit(_usable_gpus).result()
    node = os.environ.get("SLURMD_NODENAME") or settings.host()
    home = job_files.node_home(node)
    host = f"{node}-job{os.environ['SLURM_JOB_ID']}"
    os.environ.update(_offer(), GPUQ_HOME=str(home.path), GPUQ_HOST=host, GPUQ_REDIS_URL=url)
    settings.check()
    Agent(Store(url), home, job_files, gpus, float(idle_s)).run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.raiseExceptions = False  # as when the disk is full
    try:
        main(*sys.argv[1:])
    except (GpuqError, OSError) as failure:
        sys.exit(f"gpuq: {failure}")
