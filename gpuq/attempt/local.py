"""A claimed attempt as its host sees it: its record, its files and its processes."""

import contextlib
import signal
from pathlib import Path

from gpuq.attempt.metrics.reader import MetricsReader
from gpuq.attempt.own_files import own_files
from gpuq.attempt.owner import Owner
from gpuq.attempt.record import OpenRecord, Record
from gpuq.attempt.run_files import RunFiles
from gpuq.attempt.silence import OwnFiles
from gpuq.attempt.survivors import Survivors
from gpuq.attempt.watchdog import StopRules
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.devices import mps
from gpuq.linux import procs
from gpuq.linux.privileges import Account
from gpuq.linux.procs import Process
from gpuq.metrics.pace.follower import Progress
from gpuq.model import Assignment, LeaseCopy, MadeDirectory, Outcome, Phase, RunOptions
from gpuq.store import Store


class LocalAttempt:
    def __init__(self, store: Store, home: Home, assignment: Assignment) -> None:
        assert assignment.lease.claim
        self.store, self.claim = store, assignment.lease.claim
        self.lease, self.run, self.gpus = assignment.lease, assignment.run, assignment.gpus
        self.options = self.run.submission.options if self.run else RunOptions()
        self.record = OpenRecord(Path(self.claim.record))
        self.is_of_another_home = self.claim.home != home.id
        if self.is_of_another_home and self.record.is_in_place:  # its GPU's last worker had another state directory
            home = Home(self.record.path.parent.parent)
        self.is_of_this_boot = self.claim.boot == procs.boot_id()
        self.log = home.log(store.id, self.lease.run, self.lease.attempt)
        self.owner = self._find_owner(home)
        self.metrics_file = self.owner.metrics_file(store.id, self.lease.run)
        self.files = RunFiles(self.owner, self.record.path, self.options.source if self.options.snapshot else None)
        self.tree = self.files.tree
        self.metrics = MetricsReader(store, home, self.owner, self.run, self.lease.id, self.tree) if self.run else None
        self._survivors = Survivors(self.lease.run, self.record.path, self.stop_rules)
        self.warnings: list[str] = []
        self.outcome: Outcome | None = None  # set early for a command that can't start; stays None if withdrawn
        self.made_directory: MadeDirectory | None = None  # set by a start that has made the run's own
        self.should_stop = False
        self.is_allocation_ending = False  # set by whoever has Slurm's word for that

    @property
    def facts(self) -> Record:
        """Its record, with what its shim would have noted if that had not been killed."""
        return self._survivors.added_to(self.record.read())

    @property
    def progress(self) -> Progress:
        return self.metrics.pace.progress if self.metrics else Progress()

    @property
    def age_s(self) -> float | None:
        """How long ago its command started, if that is known."""
        began = self.record.read().began
        return procs.uptime() - began if began and self.is_of_this_boot else None

    @property
    def has_lost_its_allocation(self) -> bool:
        allocation = self.claim.allocation
        if allocation is None or self.is_allocation_ending:
            return allocation is not None
        if not self.is_of_this_boot:
            return self.lease.host == settings.host()
        return bool(allocation.leader) and not procs.is_alive(Process(*allocation.leader))

    @property
    def is_unstarted(self) -> bool:
        """Whether its command surely has not started. To be trusted under the record's lock.

        After a reboot a blank record proves nothing, as it was not synced.
        """
        return self.is_of_this_boot and (self.record.is_blank or self.record.read().withdrawn)

    @property
    def may_start(self) -> bool:
        """Whether its command may start now. To be trusted under the record's lock.

        It may not if the record is gone, since nobody else could then tell that it has started.
        """
        return self.record.is_blank and self.record.is_in_place and not self.has_lost_its_allocation

    def has_processes(self) -> bool:
        """Whether any process of it is left. If its shim was killed, each call does a step of the shim's work."""
        facts = self.record.read()
        if facts.phase is Phase.RETURNING or not self.is_of_this_boot:
            return False
        if facts.shim and procs.is_alive(Process(*facts.shim)):  # its lock is on a record that has been replaced
            return True
        return self._survivors.step(facts, should_stop=self.should_stop)

    def lease_copy(self) -> LeaseCopy | None:
        indices = tuple(gpu.hardware.index for gpu in self.gpus)
        return LeaseCopy(self.store.id, self.lease, indices, self.run.submitted_at) if self.run else None

    def stop(self) -> None:
        """Has its shim give the command its signal and its grace."""
        self.should_stop = True
        if self.is_of_this_boot and (shim := self.record.read().shim):
            procs.send([Process(*shim)], signal.SIGUSR1, signal.SIGCONT)

    def set_time_limit(self, time_s: float) -> None:
        """Tells its shim of a new time limit, where 0 is none. Calling it again mends what it wrote."""
        with contextlib.suppress(OSError):
            self.record.set_time_limit(time_s)
        self.files.copy_time_limit(time_s)

    def poll_metrics(self) -> bool:
        """Reads what its command has reported since. Returns whether that was all."""
        return self.metrics.poll(self.run) if self.metrics and self.run else True

    def _find_owner(self, home: Home) -> Owner:
        """The user that it runs as. One that has started keeps its user, whatever has become of the account."""
        started_as = self.record.read().account if self.lease.shape.owner else None
        return Owner(home, Account(*started_as)) if started_as else Owner.named(home, self.lease.shape.owner)

    def own_files(self) -> OwnFiles | None:
        return own_files(self.run, self.owner, self.store.id, self.tree)

    @property
    def stop_rules(self) -> StopRules:
        options, allocation = self.options, self.claim.allocation
        # A batch job's own wrapper sends its warning, since that knows the job's tasks.
        warning = options.warning_signal if options.stop_signal else None
        return StopRules(
            time_s=options.time_s,
            grace_s=options.grace_s,
            stop_signal=options.stop_signal,
            warn_before_s=warning.before_s if warning else None,
            mem_mib=options.mem_mib,
            leader=allocation.leader if allocation else None,
            deadline=allocation.ends_at_uptime if allocation else None,
            signals_all=bool(options.dialect_note or options.attach) and not options.stop_signal,
            mps_directory=mps.directory_for(self.lease, self.gpus),
            stall=(options.stall_s, str(self.log), files) if options.stall_s and (files := self.own_files()) else None,
        )
