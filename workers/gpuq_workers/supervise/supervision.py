"""A worker's steps for one attempt: starting it or adopting it, and holding its GPUs meanwhile."""

import contextlib
import functools
import logging
import os
import time
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuq.attempt.freezing.requests import FreezeRequests
from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.outcome import not_started
from gpuq.attempt.retrying import RETRY_S, retry
from gpuq.base import files
from gpuq.errors import GpuqError, Unavailable, WrongStore
from gpuq.model import Outcome
from gpuq_workers.supervise import environment, inheritance
from gpuq_workers.supervise.gpu_hold import GpuHold
from gpuq_workers.supervise.host_check import prepare_directory, require_spare_descriptors
from gpuq_workers.supervise.start_tools import StartTools

if TYPE_CHECKING:
    from gpuq_workers.supervise.confiner import AttemptConfinement

log = logging.getLogger(__name__)

MAX_LAUNCHES = 5


class Supervision:
    """The `Worker` of `gpuq.attempt.lifecycle`, for one lease."""

    def __init__(self, tools: StartTools, lease_id: int) -> None:
        self._tools, self._lease_id = tools, lease_id
        self.cwd, self.allocation = tools.cwd, tools.allocation
        self.hold = GpuHold(tools.store.id)
        self.attempt: LocalAttempt | None = None
        self.freezing: FreezeRequests | None = None
        self.has_started = False
        self._should_stop = False
        self._confinement: AttemptConfinement | None = None

    def report_host_error(self, error: OSError) -> None:
        self._tools.host_check.report_if_hosts_fault(error)
        self._tools.request_readings()

    def follow(self, attempt: LocalAttempt) -> None:
        self.attempt, self.freezing = attempt, FreezeRequests(attempt, self._tools.home, self.hold)
        if self._should_stop or attempt.lease.stop:
            attempt.should_stop = True

    def stop(self) -> None:
        self._should_stop = True
        if self.attempt:
            self.attempt.stop()

    def adopt(self, attempt: LocalAttempt) -> None:
        log.info("run %d was adopted", attempt.lease.run)
        # With no record to follow, only its shim's lock on the GPU tells that another user's command is alive.
        while attempt.is_of_another_home and not attempt.record.is_open and self.hold.is_held(attempt.gpus):
            time.sleep(RETRY_S)
        self.hold.adopt(attempt.gpus)
        self.has_started = True

    def start(self, attempt: LocalAttempt) -> None:
        tools, failure = self._tools, None
        for _ in range(MAX_LAUNCHES):
            try:
                if not self._launch_if_wanted(attempt):
                    return
            except (Unavailable, WrongStore):
                raise
            except OSError as error:
                if tools.host_check.report_if_hosts_fault(error, is_members=attempt.owner.account is not None):
                    tools.request_readings()
                    return
                failure = str(error)
                if attempt.owner.account:  # who could make each try last minutes
                    break
            except Exception as error:  # or else the lease would be delivered again without end
                failure = str(error) if isinstance(error, GpuqError) else repr(error)
                break
            if not attempt.is_unstarted:
                self._after_start(attempt)
                return
            if tools.launcher.confiner and attempt.record.read().could_not_join:
                tools.launcher.confiner.note_failure_to_join(attempt.lease.run)
                return
            time.sleep(RETRY_S)
        if failure is None:
            tools.report_trouble("its shims die before they start a command: is gpuq installed properly?")
            return
        with attempt.record.locked(wait=True):
            if attempt.is_unstarted:
                attempt.outcome = not_started(failure)

    def release(self, outcome: Outcome) -> Outcome:
        self.hold.close()
        if usage := self._tools.usage.get(self._lease_id):
            outcome = replace(outcome, peak_memory_mib=usage.peak_mib, mean_utilization=usage.mean_utilization)
        return self._tools.on_end(self.attempt, outcome) if self.attempt else outcome

    def close(self) -> None:
        if self.freezing:
            self.freezing.close()
        self.hold.close()
        if self._confinement and self._confinement.cgroup and not self.has_started:
            self._confinement.cgroup.remove()

    def _launch_if_wanted(self, attempt: LocalAttempt) -> bool:
        """Asks for a shim. Returns False if the attempt is to be withdrawn instead."""
        tools, store = self._tools, self._tools.store
        require_spare_descriptors()
        # The lock is taken if a request of the last worker is still on its way to becoming a shim.
        with contextlib.suppress(BlockingIOError), attempt.record.locked_for_a_shim() as descriptor:
            if not attempt.is_unstarted:
                return True
            if attempt.should_stop or not attempt.may_start or attempt.run is None:
                return False
            if not attempt.owner.is_known:
                retry(lambda: tools.unknown_users.add(str(attempt.lease.shape.owner)))
                return False
            if not self.hold.acquire(attempt.gpus):
                tools.request_readings(attempt.gpus)
                return False
            if self.freezing:
                self.freezing.prove_host()
            if (search := attempt.run.submission.search) and search.is_tpe:
                from gpuq_workers.supervise import search_draws  # with its mathematics it takes a megabyte

                attempt.run = retry(functools.partial(search_draws.with_parameters, store, attempt.run))
            if attempt.run.row.parent:
                attempt.run = retry(functools.partial(inheritance.with_inheritance, store, attempt.run))
            tools.code_check.before_start(attempt)
            confinement = self._confinement = tools.launcher.confine(attempt)
            command = retry(lambda: environment.prepare(store, attempt, confinement))
            prepare_directory(tools.home, attempt.log.parent)
            files.repair_file(attempt.log)
            output = os.open(attempt.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC, 0o600)
            try:
                if account := attempt.owner.account:  # or else its command could not open /dev/stdout
                    os.fchown(output, account.uid, account.gid)
                tools.launcher.launch(attempt, command, descriptor, output, self.hold.locks)
            finally:
                os.close(output)
        if made := attempt.made_directory:  # only now, so that no start waits for this write
            with contextlib.suppress(Unavailable):
                store.runs.note_made_directory(attempt.lease.run, made)
        return True

    def _after_start(self, attempt: LocalAttempt) -> None:
        tools, run_id, self.has_started = self._tools, attempt.lease.run, True
        if self._confinement and (warning := self._confinement.warning):
            log.warning("run %d: %s", run_id, warning)
            with contextlib.suppress(Unavailable):
                tools.store.runs.warn(run_id, warning)
        if trouble := attempt.record.read().host_error:
            tools.report_trouble(trouble)
            return
        if attempt.gpus:
            tools.on_served()
            tools.tell_workers(attempt.gpus[1:], b"served")
        if attempt.options.early_stop:
            tools.early_stopping_began.set()
        log.info("run %d started", run_id)
        tools.launcher.keep_spare()
