"""The life cycle of a claimed attempt, for its worker and for the service that stands in while there is none."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from gpuq.attempt.metrics.reader import MetricsReader
from gpuq.attempt.outcome import lost, outcome_of
from gpuq.attempt.owner import Owner
from gpuq.attempt.record import OpenRecord, Record
from gpuq.attempt.run_files import RunFiles
from gpuq.attempt.survivors import Survivors
from gpuq.attempt.watchdog import Terms
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.devices import mps
from gpuq.errors import GpuqError
from gpuq.linux import procs
from gpuq.linux.privileges import Account
from gpuq.linux.procs import Process
from gpuq.logs.reader import Log
from gpuq.model import Allocation, Assignment, LeaseCopy, Loss, Outcome, RunOptions
from gpuq.scheduling.verdict import judge
from gpuq.source.tree import DamagedTree
from gpuq.store import Store
from gpuq.store.leases import Finish
from gpuq.views import Cause

POLL_S = 0.2
# Most attempts are wound up sooner, and then one write both frees the GPUs and records the verdict.
VACATE_AFTER_S = 2.0
NOT_MEASURED = "--vram auto could not measure its GPU memory, so the runs after it get a GPU to themselves too"
OOM_KILLED = "Linux ended a process of it, as its host ran out of memory"
OLD_SHIM = "this attempt began before gpuq was upgraded, so it keeps the time limit that it began with"


def _terms_of(options: RunOptions, allocation: Allocation | None) -> Terms:
    """A batch job's own wrapper sends its warning, since that knows the job's tasks."""
    warning = options.warning_signal if options.stop_signal else None
    terms = Terms(
        options.time_s, options.grace_s, options.stop_signal, warning.before_s if warning else None, options.mem_mib
    )
    return terms._replace(leader=allocation.leader, deadline=allocation.ends_at_uptime) if allocation else terms


class LocalAttempt:
    def __init__(self, store: Store, home: Home, assignment: Assignment) -> None:
        assert assignment.lease.claim
        self._store, self._claim = store, assignment.lease.claim
        self.lease, self.run, self.gpus = assignment.lease, assignment.run, assignment.gpus
        self.options = self.run.submission.options if self.run else RunOptions()
        self.record = OpenRecord(Path(self._claim.record))
        self.is_of_another_home = self._claim.home != home.id
        if self.is_of_another_home and self.record.is_in_place:  # its GPU's last worker had another state directory
            home = Home(self.record.path.parent.parent)
        self.is_of_this_boot = self._claim.boot == procs.boot_id()
        self.log = home.log(store.id, self.lease.run, self.lease.attempt)
        self.owner = self._find_owner(home)
        self.metrics_file = self.owner.metrics_file(store.id, self.lease.run)
        self.files = RunFiles(self.owner, self.record.path, self.options.source if self.options.snapshot else None)
        self.tree = self.files.tree
        self.warnings: list[str] = []
        self.outcome: Outcome | None = None  # set early for a command that can't start; stays None if withdrawn
        self.terms = _terms_of(self.options, self._claim.allocation)._replace(
            signals_all=bool(self.options.dialect_note or self.options.attach) and not self.options.stop_signal,
            mps_directory=mps.directory_for(self.lease, self.gpus),
        )
        self._survivors = Survivors(self.lease.run, self.record.path, self.terms)
        self._metrics = MetricsReader(store, home, self.owner, self.run, self.lease.id, self.tree) if self.run else None
        self._should_stop = False
        self.is_allocation_ending = False  # for whoever has Slurm's word for that

    @property
    def has_lost_its_allocation(self) -> bool:
        allocation = self._claim.allocation
        if allocation is None or self.is_allocation_ending:
            return allocation is not None
        if not self.is_of_this_boot:
            return self.lease.host == settings.host()
        return bool(allocation.leader) and not procs.is_alive(Process(*allocation.leader))

    @property
    def is_unstarted(self) -> bool:
        """To be trusted under the lock. After a reboot a blank record proves nothing, as it was not synced."""
        if not self.is_of_this_boot:
            return False
        return self.record.size == self._claim.blank_bytes or self.record.read().withdrawn

    @property
    def may_start(self) -> bool:
        """To be trusted under the lock. Nobody else could tell from a record that is gone that it has started."""
        is_blank = self.record.size == self._claim.blank_bytes
        return is_blank and self.record.is_in_place and not self.has_lost_its_allocation

    def lease_copy(self) -> LeaseCopy | None:
        indices = tuple(gpu.hardware.index for gpu in self.gpus)
        return LeaseCopy(self._store.id, self.lease, indices, self.run.submitted_at) if self.run else None

    def stop(self) -> None:
        self._should_stop = True
        if self.is_of_this_boot and (shim := self.record.read().shim):
            procs.send([Process(*shim)], signal.SIGUSR1, signal.SIGCONT)

    def set_time_limit(self, time_s: float) -> None:
        """0 is none. It may be called again and again, and so mends what it wrote."""
        with contextlib.suppress(OSError):  # the next call tries again
            self.record.set_time_limit(time_s)
        self.files.copy_time_limit(time_s)
        facts = self.record.read()
        if facts.shim and not facts.follows_time_limit and OLD_SHIM not in self.warnings:
            self._store.runs.warn(self.lease.run, OLD_SHIM)
            self.warnings.append(OLD_SHIM)

    def poll_metrics(self) -> bool:
        """Once it has started. Returns whether all that it has written so far has been read."""
        return self._metrics.poll(self.run) if self._metrics and self.run else True

    def settle(self, *, wait: bool, on_end: Callable[[Outcome], Outcome] = lambda outcome: outcome) -> bool:
        """Ends the lease once no process of the attempt is left. Returns whether it has.

        `on_end` is called when they are gone, and may add to the outcome. Safe to call again after any error.
        """
        with contextlib.suppress(BlockingIOError), self.record.locked(wait=wait):
            if self.outcome is None:
                if self.is_unstarted or self.record.read().host_error:
                    self._withdraw()
                    return True
                while self._has_processes():
                    if not wait:
                        return False
                    time.sleep(POLL_S)
                with self._vacating_if_slow():
                    outcome = on_end(self._read_outcome())
                    if self._metrics and self.run:
                        self._metrics.finish(self.run, was_killed=outcome.signal is not None)
                    self.outcome = self._wind_up(outcome)
            self._finish(self.outcome)
            return True
        return False

    def _find_owner(self, home: Home) -> Owner:
        """One that has started stays the user that it started as, whatever has become of the account."""
        started_as = self.record.read().account if self.lease.shape.owner else None
        return Owner(home, Account(*started_as)) if started_as else Owner.named(home, self.lease.shape.owner)

    def _withdraw(self) -> None:
        """The note comes first, for a worker that is only frozen."""
        self.record.note_withdrawn()
        self.files.remove_tree()
        self.files.remove_record_copy()
        self._store.leases.revoke(self.lease.id, self._claim.record)
        self.record.delete()

    def _has_processes(self) -> bool:
        facts = self.record.read()
        if facts.duration_s is not None or not self.is_of_this_boot:
            return False
        if facts.shim and procs.is_alive(Process(*facts.shim)):  # its lock is on a record that has been replaced
            return True
        return self._survivors.tend(facts, should_stop=self._should_stop)

    def _read_outcome(self) -> Outcome:
        facts = self._survivors.added_to(self.record.read())
        outcome = self._outcome_of(facts)
        if (allocation := self._claim.allocation) and self._was_cut_off(facts):
            return replace(outcome, cause=Cause.LOST, loss=Loss.SHUTDOWN, evidence=None, cut_off_by_job=allocation.job)
        if facts.terminated and facts.was_told_to_stop:  # by a worker whose container is stopping
            return replace(outcome, cause=Cause.LOST, loss=Loss.SHUTDOWN, evidence=None, was_told_to_stop=True)
        return outcome

    def _was_cut_off(self, facts: Record) -> bool:
        """Whether it ended because its Slurm job did, which may have killed the shim before that could note it."""
        if facts.error or facts.timed_out or facts.out_of_memory:
            return False
        is_unfinished = facts.duration_s is None and facts.exit_code != 0
        return facts.cut_off or ((is_unfinished or facts.was_told_to_stop) and self.has_lost_its_allocation)

    def _outcome_of(self, facts: Record) -> Outcome:
        if facts.error or facts.exit_code is not None or facts.signal or facts.timed_out or facts.out_of_memory:
            return self._with_circumstances(outcome_of(facts, self.log, self.options), facts)
        if not self.is_of_this_boot:
            return lost(Loss.REBOOT, self.log)
        if not facts.shim:
            return lost(Loss.RECORD_DAMAGED, self.log, self._claim.record)
        return lost(Loss.SHIM_KILLED, self.log)

    def _with_circumstances(self, outcome: Outcome, facts: Record) -> Outcome:
        """A command that fails as everything around it is stopped is not at fault."""
        is_swept_away = facts.terminated or (facts.signal == signal.SIGTERM and not self.is_of_this_boot)
        if not is_swept_away or outcome.cause not in (Cause.SIGNAL, Cause.EXIT_CODE, Cause.EXCEPTION):
            return outcome
        has_rebooted = not self.is_of_this_boot and self.lease.host == settings.host()
        return replace(outcome, cause=Cause.LOST, loss=Loss.REBOOT if has_rebooted else Loss.SHUTDOWN)

    @contextlib.contextmanager
    def _vacating_if_slow(self) -> Iterator[None]:
        """Frees the GPUs if the work inside takes long: its owner's files may be large, or on a disk that hangs."""
        is_over, facts = threading.Event(), self.record.read()

        def vacate() -> None:
            while not is_over.wait(VACATE_AFTER_S):
                with contextlib.suppress(GpuqError):
                    self._store.leases.vacate(self.lease.id, self._age_s(facts), facts.duration_s)
                    return

        with contextlib.suppress(RuntimeError):  # no thread is to be had
            threading.Thread(target=vacate, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    def _wind_up(self, outcome: Outcome) -> Outcome:
        """Hands a snapshot's results back, and notes what its owner should know."""
        outcome = self._hand_back(outcome)
        if outcome.cause is not Cause.OUT_OF_HOST_MEMORY and self._survivors.added_to(self.record.read()).oom_killed:
            self.warnings.append(OOM_KILLED)
        if not outcome.cause:
            if self.lease.shape.auto and self.lease.exclusive and not outcome.peak_memory_mib:
                self.warnings.append(NOT_MEASURED)
            if left := self.record.read().left_behind:
                self.warnings.append(f"processes that it left in the background were ended ({left} of them)")
        return replace(outcome, log_bytes=self._log_bytes())

    def _hand_back(self, outcome: Outcome) -> Outcome:
        """An attempt whose files did not arrive has not completed. One that had failed already keeps its cause."""
        age_s = self._age_s(self.record.read()) or 0
        try:
            result = self.files.hand_back(self.lease.run, has_completed=not outcome.cause, age_s=age_s)
        except DamagedTree as error:
            if not outcome.cause:
                return replace(outcome, cause=Cause.LOST, loss=Loss.SNAPSHOT_DAMAGED, evidence=str(error))
            self.warnings.append(str(error))
            return outcome
        self.warnings += result.warnings
        if result.failure is None:
            return outcome
        self.warnings.append(result.failure)
        if not outcome.cause:
            outcome = replace(outcome, cause=Cause.FILES_NOT_RETURNED, evidence=result.failure)
        return replace(outcome, has_unreturned_files=True)

    def _age_s(self, facts: Record) -> float | None:
        return procs.uptime() - facts.began if facts.began and self.is_of_this_boot else None

    def _log_bytes(self) -> int:
        try:
            size = Log([self.log]).size
        except GpuqError as error:
            self.warnings.append(str(error))
            return 0
        if not size and self.is_of_this_boot and not self.log.exists():
            self.warnings.append(f"its log {self.log} was deleted while it ran")
        return size

    def _finish(self, outcome: Outcome) -> None:
        leases, facts = self._store.leases, self.record.read()
        assignment: Assignment | None = Assignment(self.lease, self.run, self.gpus)
        while assignment:
            result = self._write_verdict(assignment, outcome, facts)
            if result is Finish.DONE:
                break
            if result is Finish.GONE and not (facts.copy and leases.restore(facts.copy, is_active=False)):
                break
            assignment = leases.assignment(self.lease.id)
        self.files.remove_record_copy()
        self.record.delete()

    def _write_verdict(self, assignment: Assignment, outcome: Outcome, facts: Record) -> Finish:
        assignment = replace(assignment, lease=assignment.lease.as_granted())
        self.lease, run, gpus = assignment.lease, assignment.run, assignment.gpus
        if outcome.cause is Cause.DEVICE_ERROR:
            gpus = self._store.board.read().gpus
        verdict = judge(run, self.lease, outcome, gpus) if run else None
        metrics = self._metrics.last_update if self._metrics else None
        result = self._store.leases.finish(assignment, verdict, gpus, self.warnings, self._age_s(facts), metrics)
        if result is Finish.DONE and verdict and verdict.state.has_ended and self._metrics:
            self._metrics.remove_members_file()
        return result
