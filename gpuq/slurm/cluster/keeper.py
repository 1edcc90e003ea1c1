"""`gpuq cluster` in the service: it keeps as many Slurm jobs as the backlog can fill."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.errors import Conflict, GpuqError, Unavailable
from gpuq.model import Board, StoredGpu
from gpuq.redis_server.network import NetworkAccess
from gpuq.slurm.cluster import job_states, jobs, settling
from gpuq.slurm.cluster import ledger as ledgers
from gpuq.slurm.cluster.demand import JobSize, jobs_wanted
from gpuq.slurm.cluster.layout import JobFiles, Layout
from gpuq.slurm.cluster.ledger import CANCELLED, Dismissal, Job, Ledger, Order
from gpuq.slurm.cluster.programs import REQUEUED, SlurmError
from gpuq.slurm.cluster.this_job import have_all_joined
from gpuq.store import Store

log = logging.getLogger(__name__)

LOCK_TIMEOUT_S = 20
# Beyond their grace, for a cancelled job's runs to be told and to be recorded.
STOP_MARGIN_S = 15


class Keeper:
    """Submits and cancels jobs. `ledger` and `last_error` may be read at any time, also while Slurm is slow."""

    def __init__(self, store: Store, home: Home, *, is_private: bool) -> None:
        self._store = store
        self.layout = Layout(home)
        self.ledger = ledgers.load(self.layout)
        self.network = NetworkAccess(store.connection, self.layout.store_url) if is_private else None
        self.last_error: str | None = None  # of the last round or poll, such as a controller that is down
        self._mutex = threading.Lock()
        self._surplus_since: float | None = None
        self._cancelled: set[tuple[str, Dismissal]] = set()  # since the last poll
        self._stop_requested_at: dict[str, float] = {}  # by ticket

    def start(self, order: Order, size: JobSize, address: str | None, port: int | None) -> None:
        """Starts asking for jobs. The pending jobs of an earlier order are given back if they had other options."""
        jobs.try_options(self.layout, order)
        with self._locked():
            ledger = self.ledger
            if self.network:
                if not ledger.jobs and not ledger.is_active:
                    self.network.close()
                elif ledger.jobs and self.network.differs_from(address, port):
                    raise Conflict(
                        "jobs use the present --address and --port: run `gpuq cluster stop`, and let them end"
                    )
                self.network.open(address, port)
            if ledger.order and ledger.order.options != order.options:
                ledger = _with_dismissal(ledger, Dismissal.GIVE_BACK, lambda job: job.is_expected)
            self._save(replace(ledger, order=order, is_active=True, size=size, failures=0, error=None))
        self._try_reconcile()

    def stop(self, *, cancel: bool) -> None:
        with self._locked():
            if self.ledger.order:
                ledger = _with_dismissal(
                    self.ledger, Dismissal.CANCEL if cancel else Dismissal.GIVE_BACK, lambda _: True
                )
                self._save(replace(ledger, is_active=False, error=None))
        self._try_reconcile()

    def gpus_of(self, job: Job, board: Board) -> list[StoredGpu]:
        job_files = JobFiles(self.layout, job.ticket)
        return [gpu for gpu in board.gpus if job_files.owns(gpu.worker.home)]

    def has_only_unfit_runs(self, board: Board) -> bool:
        """Whether runs are ready to start, and yet there is no job and no use in asking for one."""
        is_still = self.ledger.is_active and not self.ledger.jobs and not any(gpu.online for gpu in board.gpus)
        return is_still and bool(board.lanes) and not self._jobs_wanted(board, 1)

    def _try_reconcile(self) -> None:
        """Reconciles now, so that a request's answer shows its effect. What fails is in `last_error`."""
        with contextlib.suppress(GpuqError, OSError):
            self.reconcile()

    def reconcile(self) -> None:
        """Brings the jobs in line with the backlog. To be called about once a second."""
        with self._locked():
            try:
                if (order := self.ledger.order) and (self.ledger.is_active or self.ledger.jobs):
                    self._round(order)
                if not self.ledger.is_active and not self.ledger.jobs:
                    self._close_store()
            except (GpuqError, OSError) as error:
                self.last_error = str(error)
                raise

    def _round(self, order: Order) -> None:
        self._open_store()
        self._record_connections(self._store.board.read())
        if self.ledger.jobs and not 0 <= time.time() - self.ledger.asked_at < order.poll_s:
            self._poll(order)
        board = self._store.board.read()
        for job in self.ledger.jobs:
            for gpu in self.gpus_of(job, board) if job.dismissal or job.is_over else ():
                if not gpu.is_draining:
                    self._store.gpus.drain(gpu.key)
        self._cancel_dismissed(order)
        for job in self.ledger.jobs:
            if job.is_over:
                self._finish_job(job)
        if self.ledger.is_active:
            self._scale_to_demand(order)

    def _open_store(self) -> None:
        if self.network:
            self.network.keep_open()
        elif files.read_if_usable(self.layout.store_url) != self._store.connection.url:
            files.write_private(self.layout.store_url, self._store.connection.url)

    def _close_store(self) -> None:
        if self.network:
            self.network.close()
        else:
            self.layout.store_url.unlink(missing_ok=True)
        self.last_error = None

    def _record_connections(self, board: Board) -> None:
        for job in self.ledger.jobs:
            if not job.has_connected and have_all_joined(gpus := self.gpus_of(job, board)):
                allocation = gpus[0].worker.allocation
                assert allocation
                ledger = self.ledger.with_job(replace(job, id=allocation.job, has_connected=True))
                self._save(ledger if job.dismissal else replace(ledger, size=JobSize.seen(gpus, board)))

    def _poll(self, order: Order) -> None:
        self._save(replace(self.ledger, asked_at=time.time()))
        self._cancelled.clear()
        try:
            found = jobs.poll(self.layout, order, [job for job in self.ledger.jobs if not job.is_over])
        except SlurmError as error:  # which says nothing about any job
            self.last_error = f"squeue failed, so the jobs are as they were last seen: {error}"
            return
        self.last_error, ledger = None, self.ledger
        for job in found:
            ledger = ledger.with_job(job)
        self._save(ledger)

    def _cancel_dismissed(self, order: Order) -> None:
        """Cancels each dismissed job once between two polls, until Slurm says that it is over."""
        due = {
            (job.ticket, job.dismissal): job
            for job in self.ledger.jobs
            if job.id
            and job.dismissal
            and (job.ticket, job.dismissal) not in self._cancelled
            and not self._wait_for_runs_to_save(job)
        }
        self._cancelled.update(due)
        try:
            jobs.cancel(order, due.values())
        except SlurmError as error:
            self.last_error = f"scancel failed, and will be tried again: {error}"
            return
        for job in due.values():
            if job.state in REQUEUED:  # it has no processes to wait for
                self._save(self.ledger.with_job(replace(job, state=CANCELLED)))

    def _wait_for_runs_to_save(self, job: Job) -> bool:
        """Tells a job that is to be cancelled to stop its runs. Returns whether they are still within their grace.

        scancel would leave them only the site's KillWait, and may send TERM to each of their processes.
        """
        if job.dismissal is not Dismissal.CANCEL or job.is_over or job.state in REQUEUED:
            return False
        board = self._store.board.read()
        workers = {gpu.key for gpu in self.gpus_of(job, board)}
        graces = [lease.shape.grace_s for lease in board.leases if lease.worker in workers]
        if not graces:
            return False
        try:
            JobFiles(self.layout, job.ticket).is_cancelled.touch()
        except OSError:
            return False
        now = time.monotonic()
        return now < self._stop_requested_at.setdefault(job.ticket, now) + max(graces) + STOP_MARGIN_S

    def _finish_job(self, job: Job) -> None:
        """Records the runs of an ended job's offline workers, and drops the job once none is connected."""
        store, board = self._store, self._store.board.read()
        gpus = self.gpus_of(job, board)
        offline = {gpu.key for gpu in gpus if not gpu.online}
        for lease in board.leases:
            if lease.worker in offline:
                settling.settle(store, self.layout.home, lease)
        if len(offline) < len(gpus) or not settling.forget(store, gpus):
            return
        job_files = JobFiles(self.layout, job.ticket)
        ending = job_states.JobEnd(
            had_a_run=job_files.had_a_run.exists(),
            are_jobs_wanted=self._jobs_wanted(store.board.read(), 1) > 0,
            log_tail=self.layout.log_tail(job.id) if job.id else "",
            log=str(self.layout.log(job.id or "")),
        )
        before = self.ledger.error
        self._save(job_states.record_job_end(self.ledger, job, ending))
        if self.ledger.error and self.ledger.error != before:
            log.warning("cluster: %r", self.ledger.error)
        job_files.remove()
        self._stop_requested_at.pop(job.ticket, None)
        self.layout.remove_old_logs()

    def _jobs_wanted(self, board: Board, most: int) -> int:
        return jobs_wanted(board, self.ledger.size, most) if self.ledger.size else 0

    def _scale_to_demand(self, order: Order) -> None:
        board, ledger = self._store.board.read(), self.ledger
        coming = [job for job in ledger.jobs if job.is_expected]
        wanted = self._jobs_wanted(board, order.max_jobs - (len(ledger.jobs) - len(coming)))
        if wanted < len(coming):
            self._give_back(order, coming[wanted:], is_backlog_gone=not board.staged)
            return
        self._surplus_since = None
        for _ in range(wanted - len(coming)):
            if any(job.id is None for job in self.ledger.jobs):  # until squeue has told what became of it
                return
            job = Job(jobs.new_ticket(), clusters=order.clusters)
            self._save(self.ledger.with_job(job))
            self._save(self.ledger.with_job(jobs.submit(self.layout, order, job)))

    def _give_back(self, order: Order, surplus: list[Job], *, is_backlog_gone: bool) -> None:
        """Cancels surplus jobs, but not at once if runs still wait: a place in Slurm's line is dear."""
        self._surplus_since = self._surplus_since or time.monotonic()
        if is_backlog_gone or time.monotonic() - self._surplus_since >= order.idle_s:
            self._save(_with_dismissal(self.ledger, Dismissal.GIVE_BACK, surplus.__contains__))
            self._cancel_dismissed(order)

    def _save(self, ledger: Ledger) -> None:
        if ledger != self.ledger:
            ledgers.save(self.layout, ledger)
            self.ledger = ledger

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._mutex.acquire(timeout=LOCK_TIMEOUT_S):
            raise Unavailable("Slurm is slow to answer an earlier request: try again")
        try:
            yield
        finally:
            self._mutex.release()


def _with_dismissal(ledger: Ledger, dismissal: Dismissal, is_selected: Callable[[Job], bool]) -> Ledger:
    for job in ledger.jobs:
        if is_selected(job) and job.dismissal is not Dismissal.CANCEL:
            ledger = ledger.with_job(replace(job, dismissal=dismissal))
    return ledger
