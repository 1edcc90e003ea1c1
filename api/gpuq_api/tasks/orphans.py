"""Looks after leases whose worker is down. Silence proves nothing, so it acts only on what it can see itself."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from gpuq.attempt import lifecycle, record
from gpuq.attempt.freezing.requests import settle_without_worker
from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.recovery import restore_leases
from gpuq.attempt.start_times import correct_start_times
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import GpuqError, Unavailable, WrongStore
from gpuq.model import Board, Lease
from gpuq.store import Store
from gpuq.store.messages import log_transfer

log = logging.getLogger(__name__)

CLEAN_UP_EVERY_S = 3600
MAX_WAIT_S = 2


class Orphans:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._attempts: dict[int, LocalAttempt] = {}
        self._settling: dict[int, threading.Thread] = {}
        self._logged_errors: set[int] = set()
        self._clean_up_at = 0.0
        self._mutex = threading.Lock()

    def tend_briefly(self, board: Board) -> None:
        """Starts `reconcile` on a thread, and waits for it for MAX_WAIT_S at most."""

        def reconcile() -> None:
            with contextlib.suppress(GpuqError):  # the housekeeping tries again
                self.reconcile(board)

        thread = threading.Thread(target=reconcile, daemon=True)
        thread.start()
        thread.join(MAX_WAIT_S)

    def reconcile(self, board: Board) -> None:
        """Takes back leases that never started; of those in this state directory, stops and finishes the rest."""
        online = {gpu.key for gpu in board.gpus if gpu.online}
        orphans = {lease.id: lease for lease in board.leases if lease.worker not in online}
        with self._mutex:
            if time.monotonic() > self._clean_up_at:
                self._remove_stale_records()
                self._clean_up_at = time.monotonic() + CLEAN_UP_EVERY_S
            self._settling = {lease_id: thread for lease_id, thread in self._settling.items() if thread.is_alive()}
            for lease_id in self._attempts.keys() - orphans.keys() - self._settling.keys():
                self._attempts.pop(lease_id).record.close()
            self._logged_errors &= orphans.keys()
            correct_start_times(self._store, (lease for lease in orphans.values() if lease.id in self._attempts))
            for lease in orphans.values():
                if lease.id not in self._settling:
                    with self._logging_errors(lease):
                        self._reconcile_lease(lease)

    @contextlib.contextmanager
    def _logging_errors(self, lease: Lease) -> Iterator[None]:
        """Logs a lease's error once and goes on, so that one run's trouble does not stop the others."""
        try:
            yield
        except (Unavailable, WrongStore):
            raise
        except Exception as error:
            if lease.id not in self._logged_errors:
                log.error("run %d can't be looked after, and will be tried again: %s", lease.run, error)
            self._logged_errors.add(lease.id)

    def _reconcile_lease(self, lease: Lease) -> None:
        if lease.claim is None:
            self._store.leases.revoke(lease.id)
            return
        if lease.claim.home != self._home.id:
            return
        if lease.id not in self._attempts:
            assignment = self._store.leases.assignment(lease.id)
            if assignment is None:
                return
            self._attempts[lease.id] = LocalAttempt(self._store, self._home, assignment)
        attempt = self._attempts[lease.id]
        # An earlier Slurm allocation may have used this directory from another node, which may still be at work.
        is_elsewhere = lease.host != settings.host() and not attempt.is_of_this_boot
        if is_elsewhere and record.read(attempt.record.path).duration_s is None:
            return
        if lease.stop:
            attempt.stop()
        if lease.new_time_s is not None:
            attempt.set_time_limit(lease.new_time_s)
        self._settle(attempt, lease)

    def _settle(self, attempt: LocalAttempt, lease: Lease) -> None:
        """Finishes the attempt on a thread, which is left to itself if it takes long, as on a disk that hangs."""

        def settle() -> None:
            with contextlib.suppress(Unavailable, WrongStore), self._logging_errors(attempt.lease):
                settle_without_worker(attempt, lease)
                lifecycle.settle(attempt, wait=False)

        thread = self._settling[attempt.lease.id] = threading.Thread(target=settle, daemon=True)
        thread.start()
        thread.join(MAX_WAIT_S)

    def _remove_stale_records(self) -> None:
        """Restores lost leases, then deletes the old records that killed workers have left behind."""
        restore_leases(self._store, record.paths(self._home))
        log_transfer.remove_leftovers(self._store, self._home)
        claimed = {lease.claim.record for lease in self._store.board.read().leases if lease.claim}
        for path, facts in record.read_all(self._home):
            is_over = facts.duration_s is not None and facts.copy is not None and facts.copy.store == self._store.id
            with contextlib.suppress(OSError):
                is_old = time.time() - path.stat().st_mtime > CLEAN_UP_EVERY_S
                if is_old and str(path) not in claimed and (is_over or not facts.shim):
                    path.unlink()
