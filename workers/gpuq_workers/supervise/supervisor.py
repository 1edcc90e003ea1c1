"""Seeing attempts through, from their claim to their finish. Doing so twice for one attempt is harmless."""

import contextlib
import functools
import logging
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gpuq.attempt import record
from gpuq.attempt.lifecycle import LocalAttempt
from gpuq.attempt.outcome import not_started
from gpuq.attempt.recovery import restore_leases
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.base.text import printable
from gpuq.errors import GpuqError, Unavailable, WrongStore
from gpuq.linux import procs
from gpuq.model import Allocation, Claim, Outcome, StoredGpu
from gpuq.reasons import wording
from gpuq.store import Store
from gpuq.store.bus import worker_topic
from gpuq_workers.monitor.usage import Usage
from gpuq_workers.retrying import RETRY_S, persist
from gpuq_workers.supervise import environment
from gpuq_workers.supervise.code_check import CodeCheck
from gpuq_workers.supervise.gpu_hold import GpuHold
from gpuq_workers.supervise.host_check import HostCheck, prepare_directory, require_spare_descriptors
from gpuq_workers.supervise.launcher import Launcher
from gpuq_workers.supervise.strangers import Strangers

if TYPE_CHECKING:
    from gpuq_workers.supervise.confiner import AttemptConfinement

log = logging.getLogger(__name__)

MAX_LAUNCHES = 5


@dataclass
class Supervision:
    """A lease that one of this worker's threads looks after."""

    hold: GpuHold
    attempt: LocalAttempt | None = None
    should_stop: bool = False
    has_started: bool = False
    confinement: "AttemptConfinement | None" = None


class Supervisor:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._cwd = os.getcwd()
        self.launcher = Launcher()
        self._mutex = threading.Lock()
        self._is_closed = False
        self.host_check = HostCheck(home, store.id)
        self._strangers = Strangers(store)
        self._code_check = CodeCheck(store)
        self.supervisions: dict[int, Supervision] = {}
        self.deliveries = 0
        self.allocation: Allocation | None = None
        self.early_stopping_began = threading.Event()
        self.usage: dict[int, Usage] = {}
        self.on_served: Callable[[], None] = lambda: None
        self.on_trouble: Callable[[], None] = lambda: None

    def supervise(self, lease_id: int) -> LocalAttempt | None:
        """Starts the attempt or adopts it, and returns it once it is over. None if there was nothing to do."""
        supervision = Supervision(GpuHold(self._store.id))
        with self._mutex:
            self.deliveries += 1
            if self._is_closed or self.supervisions.setdefault(lease_id, supervision) is not supervision:
                return None
        try:
            self._see_through(lease_id, supervision)
        finally:
            supervision.hold.close()
            if supervision.confinement and supervision.confinement.cgroup and not supervision.has_started:
                supervision.confinement.cgroup.remove()
            with self._mutex:
                del self.supervisions[lease_id]
                if supervision.attempt:
                    supervision.attempt.record.close()
        return supervision.attempt

    def tend(self) -> None:
        """To be called about once a second."""
        supervisions = list(self.supervisions.values())
        for supervision in supervisions:
            supervision.hold.refresh()
        if not supervisions:
            self.launcher.drop_spare()
        self._strangers.look_again()

    def stop(self, lease_id: int) -> None:
        with self._mutex:
            if supervision := self.supervisions.get(lease_id):
                supervision.should_stop = True
                if supervision.attempt:
                    supervision.attempt.stop()

    def set_time_limit(self, lease_id: int, time_s: float) -> None:
        with self._mutex:
            if (supervision := self.supervisions.get(lease_id)) and supervision.attempt:
                supervision.attempt.set_time_limit(time_s)

    def peak_host_memory_mib(self, lease_id: int) -> int | None:
        with self._mutex:
            supervision = self.supervisions.get(lease_id)
            return (
                supervision.attempt.record.read().peak_host_memory_mib if supervision and supervision.attempt else None
            )

    def refuse(self, lease_id: int, trouble: str) -> None:
        """Gives a lease back for which this host has no room, unless it has been claimed."""
        self.host_check.report(trouble)
        self._let_the_monitors_tell()
        with contextlib.suppress(Unavailable):
            self._store.leases.revoke(lease_id)

    def close(self, deliveries: int) -> bool:
        """Refuses further leases, unless one has come since `deliveries` was read. Returns whether it does."""
        with self._mutex:
            self._is_closed = deliveries == self.deliveries
            return self._is_closed

    def _see_through(self, lease_id: int, supervision: Supervision) -> None:
        try:
            claimed = self._claim(lease_id)
        except OSError as error:
            self.host_check.blame(error)
            self._let_the_monitors_tell()
            persist(lambda: self._store.leases.revoke(lease_id))
            return
        if claimed is None:
            return
        attempt, is_superseded = claimed
        supervision.attempt = attempt
        supervision.should_stop |= attempt.lease.stop is not None
        if not attempt.is_unstarted:
            log.info("run %d was adopted", attempt.lease.run)
            # With no record to follow, only its shim's lock on the GPU tells that another user's command is alive.
            while attempt.is_of_another_home and attempt.record.size is None and supervision.hold.is_held(attempt.gpus):
                time.sleep(RETRY_S)
            supervision.hold.adopt(attempt.gpus)
            supervision.has_started = True
        elif not is_superseded:
            self._start(supervision, attempt)
        if supervision.should_stop:
            attempt.stop()

        def on_end(outcome: Outcome) -> Outcome:
            supervision.hold.close()
            return self._with_usage(lease_id, outcome)

        persist(lambda: attempt.settle(wait=True, on_end=on_end), shortages=True)
        if attempt.outcome:
            log.info("run %d ended: %s", attempt.lease.run, printable(wording.outcome(attempt.outcome, "its host")))

    def _claim(self, lease_id: int) -> tuple[LocalAttempt, bool] | None:
        """The attempt, and whether one that the store had forgotten stands in its way."""
        store, others = self._store, record.paths(self._home)
        earlier = [path for path in others if record.lease_id_of(path) == lease_id]
        persist(lambda: restore_leases(store, earlier))
        known = persist(lambda: store.leases.assignment(lease_id)) if earlier else None
        if known and known.lease.claim:  # adopting it needs no room on the disk
            return LocalAttempt(store, self._home, known), False

        path = record.create(self._home, lease_id)
        claim = Claim(str(path), procs.boot_id(), self._home.id, self._cwd, len(record.BLANK), self.allocation)
        reply = persist(lambda: store.leases.claim(lease_id, claim, map(record.lease_id_of, others)))
        if reply is None or reply[0].lease.claim != claim:
            path.unlink(missing_ok=True)
        if reply is None:
            return None
        assignment, unknown = reply
        forgotten = [path for path in others if record.lease_id_of(path) in unknown]
        unstarted = assignment.lease if assignment.lease.claim == claim else None
        is_superseded = persist(lambda: restore_leases(store, forgotten, unstarted))
        return persist(lambda: LocalAttempt(store, self._home, assignment), shortages=True), is_superseded

    def _start(self, supervision: Supervision, attempt: LocalAttempt) -> None:
        """Starts the command once, or notes that it can't ever start, or leaves it unstarted to be withdrawn."""
        failure = None
        for _ in range(MAX_LAUNCHES):
            try:
                if not self._launch_if_wanted(supervision, attempt):
                    return
            except (Unavailable, WrongStore):
                raise
            except OSError as error:
                if self.host_check.blame(error, is_members=attempt.owner.account is not None):
                    self._let_the_monitors_tell()
                    return
                failure = str(error)
                if attempt.owner.account:  # who could make each try last minutes
                    break
            except Exception as error:  # or else the lease would be delivered again without end
                failure = str(error) if isinstance(error, GpuqError) else repr(error)
                break
            if not attempt.is_unstarted:
                supervision.has_started = True
                self._warn_if_less_confined(attempt.lease.run, supervision.confinement)
                self._after_start(attempt)
                return
            if self.launcher.confiner and attempt.record.read().could_not_join:
                self.launcher.confiner.note_failure_to_join(attempt.lease.run)
                return
            time.sleep(RETRY_S)
        if failure is None:
            self.host_check.report("its shims die before they start a command: is gpuq installed properly?")
            self._let_the_monitors_tell()
            return
        with attempt.record.locked(wait=True):
            if attempt.is_unstarted:
                attempt.outcome = not_started(failure)

    def _launch_if_wanted(self, supervision: Supervision, attempt: LocalAttempt) -> bool:
        require_spare_descriptors()
        # The lock is taken if a request of the last worker is still on its way to becoming a shim.
        with contextlib.suppress(BlockingIOError), attempt.record.locked_for_a_shim() as descriptor:
            if not attempt.is_unstarted:
                return True
            if supervision.should_stop or not attempt.may_start or attempt.run is None:
                return False
            if not attempt.owner.is_known:
                persist(lambda: self._strangers.turn_away(str(attempt.lease.shape.owner)))
                return False
            if not supervision.hold.acquire(attempt.gpus):
                self._let_the_monitors_tell(attempt.gpus)
                return False
            if (search := attempt.run.submission.search) and search.is_tpe:
                from gpuq_workers.supervise import trials  # with its mathematics it takes a megabyte

                attempt.run = persist(functools.partial(trials.ready, self._store, attempt.run))
            self._code_check.before_start(attempt)
            confinement = supervision.confinement = self.launcher.confine(attempt)
            command = persist(lambda: environment.prepare(self._store, attempt, confinement))
            prepare_directory(self._home, attempt.log.parent)
            files.repair_file(attempt.log)
            output = os.open(attempt.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC, 0o600)
            try:
                if account := attempt.owner.account:  # or else its command could not open /dev/stdout
                    os.fchown(output, account.uid, account.gid)
                self.launcher.launch(attempt, command, descriptor, output, supervision.hold.locks)
            finally:
                os.close(output)
        return True

    def _warn_if_less_confined(self, run_id: int, confinement: "AttemptConfinement | None") -> None:
        if confinement and (warning := confinement.warning):
            log.warning("run %d: %s", run_id, warning)
            with contextlib.suppress(Unavailable):
                self._store.runs.warn(run_id, warning)

    def _after_start(self, attempt: LocalAttempt) -> None:
        if trouble := attempt.record.read().host_error:
            self.host_check.report(trouble)
            self._let_the_monitors_tell()
            return
        if attempt.gpus:
            self.on_served()
            self._tell(attempt.gpus[1:], b"served")
        if attempt.options.early_stop:
            self.early_stopping_began.set()
        log.info("run %d started", attempt.lease.run)
        self.launcher.keep_spare()

    def _with_usage(self, lease_id: int, outcome: Outcome) -> Outcome:
        usage = self.usage.get(lease_id)
        if usage is None:
            return outcome
        return replace(outcome, peak_memory_mib=usage.peak_mib, mean_utilization=usage.mean_utilization)

    def _let_the_monitors_tell(self, gpus: tuple[StoredGpu, ...] = ()) -> None:
        """Gives them the time to store what stands in the way, or the run would be placed here again at once."""
        self.on_trouble()
        self._tell(gpus[1:], b"wake")
        time.sleep(RETRY_S)

    def _tell(self, gpus: tuple[StoredGpu, ...], message: bytes) -> None:
        with contextlib.suppress(Unavailable):
            for gpu in gpus:
                self._store.bus.publish(worker_topic(gpu.key), message)
