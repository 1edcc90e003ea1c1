"""One worker, from its start to its exit."""

import contextlib
import ctypes
import functools
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gpuq.attempt import record
from gpuq.attempt.cut_off import cut_off_runs
from gpuq.attempt.recovery import restore_leases
from gpuq.attempt.retrying import retry
from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.base.text import count
from gpuq.base.units import show_mib
from gpuq.daemons import control, upkeep
from gpuq.daemons.pid_file import PidFile
from gpuq.devices import mps
from gpuq.devices.inventory import Inventory
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError
from gpuq.linux import container, slurm_job
from gpuq.model import StoredGpu, WorkerInfo
from gpuq.scheduler import Scheduler
from gpuq.store import Store
from gpuq.store.jobs import Jobs
from gpuq.store.messages import bus, log_transfer
from gpuq_workers.burst import Burst
from gpuq_workers.monitor.loop import Monitor
from gpuq_workers.rq_delivery import GpuWorker
from gpuq_workers.supervise import metric_threads
from gpuq_workers.supervise.start_tools import StartTools
from gpuq_workers.supervise.supervisor import Supervisor
from gpuq_workers.this_host import this_host

log = logging.getLogger(__name__)

M_ARENA_MAX = -8
# How long a worker whose exit ends its runs waits for the store to take the results of its runs.
RECORDING_S = 10
UNVERIFIED = "unverified: this machine has no NVIDIA driver, so gpuq pins runs by index and can't see the GPU"


def run_worker(
    gpu: str,
    *,
    burst: bool = False,
    with_mps: bool = False,
    shown_index: str | None = None,
    has_node_agent: bool = False,
) -> None:
    _use_one_heap()
    home = Home.from_environment()
    inventory = Inventory.read()
    found = inventory.choose(gpu)
    if with_mps and not found.uuid:
        raise GpuqError("--mps needs an NVIDIA driver, and this machine has none")
    hardware, host = inventory.hardware(found, shown_index), settings.host()
    key = f"{host}/{found.uuid or hardware.index}"
    home.create()
    pid_file = control.worker_pid_file(home, found.uuid or hardware.index)
    pid_file.take(f"GPU {hardware.index} already has a worker")

    store = Store(settings.redis_url() or control.ensure_service(home).redis_url)
    store.connection.open()
    for warning in store.connection.server_info().warnings:
        log.warning("warning: %s", warning)
    is_shared = store.people.is_shared()
    mps_directory = str(_join_shared_queue(hardware.index) if is_shared else home.mps(hardware.index))
    if with_mps:
        mps.start(mps_directory, str(found.uuid), is_for_all_users=is_shared)
    name = f"gpuq-{host}-gpu{hardware.index.replace(':', '.')}-{os.urandom(4).hex()}"
    allocation = None
    if "SLURM_JOB_ID" in os.environ:
        from gpuq_workers import in_allocation

        allocation = in_allocation.join(store, host, sum(not device.problem for device in inventory.visible))
        if allocation and not has_node_agent:
            allocation = in_allocation.with_guard(allocation, home)
    info = WorkerInfo(os.getpid(), name, home.id, mps_directory if with_mps else None, allocation)
    worker = Worker(store, home, StoredGpu(key, host, hardware, info), found)
    worker.register()
    if not (shown_index or allocation):  # in a container or a job, a GPU may just be hidden
        retry(lambda: _note_absent_gpus(store, home, inventory))
    what = (
        f"{hardware.name or 'unnamed'}, {show_mib(hardware.memory_total_mib)}, {hardware.uuid}"
        if hardware.uuid
        else UNVERIFIED
    )

    def announce() -> None:
        _await_signal_handler()
        log.info("worker for GPU %s on %s is ready (%s)", hardware.index, host, what)
        pid_file.mark_ready()

    threading.Thread(target=announce, daemon=True).start()
    try:
        worker.work(pid_file, burst=burst)
    finally:
        if container.is_main_process() or slurm_job.is_leader():
            worker.end_runs()
        if running := len(worker.supervisor.supervisions):
            log.info("stopped, leaving %s going for the next worker to adopt", count(running, "run"))
        else:
            mps.stop(mps_directory)


def _note_absent_gpus(store: Store, home: Home, inventory: Inventory) -> None:
    """Records why the host's GPUs that have no worker can get none, so that nobody is told to start one."""
    for gpu in store.board.read().gpus:
        is_own = gpu.host == settings.host() and gpu.worker.home == home.id
        if is_own and not gpu.online and (absence := inventory.absence_of(gpu.hardware)) != gpu.absence:
            store.gpus.set_absence(gpu.key, absence)


def _join_shared_queue(index: str) -> Path:
    """Readies this process to work for a shared queue. Returns a directory for MPS that members can reach."""
    if os.geteuid() != 0:
        raise GpuqError("this is a shared queue, whose runs run as their owners: only root can start its workers")
    os.chdir("/")
    os.umask(0o022)
    files.create_roots_directory(settings.shared_directory(), 0o755)
    return settings.shared_directory() / f"mps-{index}"


def _use_one_heap() -> None:
    """Has all threads share one heap. glibc's heap for each costs memory, and gains nothing under Python's lock."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)


def _await_signal_handler() -> None:
    """Waits for RQ's handler of TERM, without which TERM would kill the worker instead of stopping it."""
    while signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        time.sleep(0.01)


class Worker:
    def __init__(self, store: Store, home: Home, gpu: StoredGpu, device: NvmlDevice) -> None:
        self._store, self._home, self._gpu = store, home, gpu
        self._jobs = Jobs(store.connection)
        self._tools = StartTools(store, home, gpu.worker.allocation)
        self.supervisor = Supervisor(self._tools)
        self._scheduler = Scheduler(store, self._jobs, gpu)
        self._burst = Burst(store, home, gpu.key, self.supervisor)
        self._monitor = Monitor(store, self._jobs, home, gpu, device, self.supervisor)
        self._tools.on_served, self._tools.on_trouble = self._monitor.served, self._monitor.wake
        self._rq = GpuWorker(store.connection.url, gpu.key, gpu.worker.name, self.supervisor)
        self._failure: GpuqError | None = None

    def register(self) -> None:
        store, key = self._store, self._gpu.key
        retry(lambda: restore_leases(store, record.paths(self._home)))
        known = store.gpus.get(key)
        gpu = replace(self._gpu, condition=self._monitor.first_condition(known.leases if known else ()))
        # Listening would make the GPU available as its last worker left it, before this one has registered.
        if known and not known.gpu.online:
            store.gpus.mark_silent(key)
        handlers: dict[str, Callable[[bytes], object]] = {
            bus.worker_topic(key): self._monitor.hear,
            bus.worker_logs_topic(key): self._send_log,
            bus.SCHEDULER: self._scheduler.hear,
            bus.REMOVALS: functools.partial(log_transfer.remove, store, self._home),
        }
        bus.Listener(store.bus, handlers, self._on_connect).connected.wait()
        if previous := retry(lambda: store.gpus.register(gpu, this_host(gpu, self._tools.launcher))):
            self._rq.forget(previous.name)
        retry(lambda: self._jobs.open_queue(key))
        found = retry(lambda: store.gpus.get(key))
        retry(lambda: self._jobs.deliver(lease for lease in (found.leases if found else ()) if lease.worker == key))

    def work(self, pid_file: PidFile, *, burst: bool) -> None:
        self._stop_after(functools.partial(upkeep.run_until_home_is_deleted, self._home, pid_file))
        self._stop_after(self._monitor.run)
        self._stop_after(self._scheduler.run)
        self._stop_after(functools.partial(metric_threads.follow_running, self.supervisor))
        self._stop_after(functools.partial(metric_threads.follow_leftovers, self._store, self._home))
        if burst:
            self._stop_after(self._burst.wait_until_done)
        if self._gpu.worker.allocation and self._gpu.worker.allocation.leader:
            from gpuq_workers import in_allocation

            arguments = self._store, self._home, self._gpu, self.supervisor
            self._stop_after(functools.partial(in_allocation.wait_for_the_end, *arguments))
        self._rq.work_until_stopped()
        # On a thread, since the store may be frozen. The other workers then notice within seconds.
        resignation = threading.Thread(target=self._leave, daemon=True)
        resignation.start()
        resignation.join(1)
        if self._failure:
            raise self._failure

    def end_runs(self) -> None:
        """Stops the runs in good order, for a worker whose exit kills them. The next records what this one can't."""
        supervisor = self.supervisor
        supervisor.close(supervisor.deliveries)
        if not supervisor.supervisions:
            return
        log.info("stopping %s, which can't outlive this worker", count(len(supervisor.supervisions), "run"))
        threading.Thread(target=self._take_no_more_runs, daemon=True).start()  # the store may be stopping too
        cut_off_runs(self._home)
        deadline = time.monotonic() + RECORDING_S
        while supervisor.supervisions and time.monotonic() < deadline:
            time.sleep(0.05)
            cut_off_runs(self._home)  # one may have been about to start

    def _leave(self) -> None:
        self._scheduler.retire()
        with contextlib.suppress(GpuqError):
            self._store.gpus.note_presence(self._gpu.key, is_leaving=True)

    def _take_no_more_runs(self) -> None:
        with contextlib.suppress(GpuqError):
            self._store.gpus.drain(self._gpu.key)

    def _on_connect(self) -> None:
        self._monitor.reconnected()
        self._scheduler.reconnected()

    def _send_log(self, request: bytes) -> None:
        self._burst.note_log_request()
        log_transfer.answer(self._store, self._home, request)

    def _stop_after(self, task: Callable[[], None]) -> None:
        def run() -> None:
            try:
                task()
            except GpuqError as error:
                self._failure = error
            _await_signal_handler()
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

        threading.Thread(target=run, daemon=True).start()
