"""A worker's round, about once a second: compare the store with the facts, and tell what the GPU shows.

An idle round writes nothing, and reads the store only when it has been told of a change.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Iterable
from dataclasses import replace

from gpuq.attempt import record
from gpuq.attempt.freezing.host_proof import HostProof
from gpuq.attempt.gpu_lock import GpuLock
from gpuq.attempt.recovery import restore_leases
from gpuq.attempt.start_times import correct_start_times
from gpuq.base import codec, files, settings
from gpuq.base.settings import Home
from gpuq.base.text import printable
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError, Unavailable, WrongStore
from gpuq.logs import progress
from gpuq.model import Activity, Condition, Lease, Reading, StoredGpu
from gpuq.reasons import gpu_words
from gpuq.store import Store
from gpuq.store.gpus import GpuLeases
from gpuq.store.jobs import Jobs
from gpuq.store.messages import log_transfer
from gpuq.store.messages.bus import READINGS
from gpuq_workers.monitor import sampler
from gpuq_workers.monitor.occupancy import Assessment, Occupancy
from gpuq_workers.monitor.sampler import Sampler
from gpuq_workers.monitor.silences import Silences
from gpuq_workers.monitor.turns import TurnTaker
from gpuq_workers.packing.pacing import Pacing
from gpuq_workers.supervise.supervisor import Supervisor
from gpuq_workers.this_host import this_host

log = logging.getLogger(__name__)

MEASURING_INTERVAL_S = 0.25
TURN_INTERVAL_S = 0.1
UNDELIVERED_S = 1.0
# A message may be missed.
READ_AGAIN_S = 10
COMPARE_CLOCKS_S = 0.9


class Monitor:
    def __init__(
        self, store: Store, jobs: Jobs, home: Home, gpu: StoredGpu, device: NvmlDevice, supervisor: Supervisor
    ) -> None:
        self._store, self._jobs, self._home, self._gpu, self._supervisor = store, jobs, home, gpu, supervisor
        self._steady_s = settings.steady_seconds()
        self._wake = threading.Event()
        self._occupancy = Occupancy(gpu, supervisor.tools.usage)
        self._pacing = Pacing(gpu, supervisor)
        self._silences = Silences(supervisor)
        self._sampler = Sampler(device, home, self._wake.set) if device.uuid else None
        self._turns = TurnTaker(GpuLock(device.uuid, store.id), gpu) if device.uuid else None
        self._host_proof = HostProof(home) if device.uuid else None
        self._stored: GpuLeases | None = None
        self._read_at = self._compared_clocks_at = -float("inf")
        self._has_changed = self._has_reconnected = True
        self._unattended: dict[int, float] = {}
        self._warned: set[tuple[int, str]] = set()
        self._is_cut_off = False

    def hear(self, message: bytes) -> None:
        """Takes what comes on the worker's topic. A mere change waits for the next round, out of a hand-over's way."""
        self._has_changed = True
        if message == b"served":
            self.served()
        if message != b"changed" or (self._stored and self._stored.gpu.condition.unexplained_under):
            self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    def reconnected(self) -> None:
        self._has_changed = self._has_reconnected = True
        self._wake.set()

    def served(self) -> None:
        """Notes that a run has started on the GPU, so that this queue has had its turn."""
        if self._turns:
            self._turns.leave_line()
        attempts = [each.attempt for each in list(self._supervisor.supervisions.values()) if each.attempt]
        if self._sampler and any(self._is_being_measured(attempt.lease) for attempt in attempts):
            self._sampler.interval_s = MEASURING_INTERVAL_S
            self._sampler.hurry()

    def first_condition(self, leases: Iterable[Lease]) -> Condition:
        return self._assess([lease for lease in leases if self._gpu.key in lease.gpu_keys]).condition

    def run(self) -> None:
        """Does a round about once a second, until it raises WrongStore."""
        while True:
            self._wake.clear()
            try:
                self._round()
                self._watch_for_turn()
            except Unavailable as error:
                if not self._is_cut_off:
                    log.warning("%s. Running commands go on, and the worker waits", error)
                self._is_cut_off = self._has_changed = True
                if self._turns:
                    self._turns.leave_line()
            except WrongStore:
                raise
            except Exception:
                log.exception("the monitor's round failed")
            interval_s = sampler.INTERVAL_S * (1.5 if self._sampler else 1)  # a sampler sets the pace, or hangs
            self._wake.wait(min(interval_s, self._pacing.interval_s))

    def _watch_for_turn(self) -> None:
        """Looks often whether the other queue has left, while this one waits for the GPU."""
        deadline = time.monotonic() + sampler.INTERVAL_S
        while self._turns and self._sampler and self._turns.since and time.monotonic() < deadline:
            if self._wake.wait(TURN_INTERVAL_S):
                return
            with contextlib.suppress(GpuqError):  # the round reports it
                if self._turns.has_changed():
                    self._sampler.hurry()

    def _round(self) -> None:
        key = self._gpu.key
        self._supervisor.do_upkeep()
        stored = self._read_store()
        if stored is None:  # it was forgotten while this worker was cut off
            host = this_host(self._gpu, self._supervisor.tools.launcher)
            self._store.gpus.register(replace(self._gpu, condition=self.first_condition(())), host)
            return
        if self._is_cut_off:
            log.info("the store is back")
            self._is_cut_off = False
        supervised = [lease for lease in stored.leases if lease.worker == key]
        on_gpu = [lease for lease in stored.leases if key in lease.gpu_keys]
        self._reconcile(supervised)
        if time.monotonic() - self._compared_clocks_at > COMPARE_CLOCKS_S:
            self._compared_clocks_at = time.monotonic()
            correct_start_times(self._store, supervised)

        assessment = self._assess(on_gpu)
        self._silences.measure(lease for lease in supervised if not self._pacing.is_paused(lease))
        reading = replace(assessment.reading, activities=tuple(map(self._activity, supervised)))
        self._store.bus.publish(READINGS, codec.dumps(reading))
        if assessment.condition != stored.gpu.condition or stored.gpu.silent:
            self._log_change(stored.gpu.condition, assessment.condition)
            self._store.gpus.set_condition(key, assessment.condition)
            self._stored = replace(stored, gpu=replace(stored.gpu, condition=assessment.condition, silent=False))
        for run, sentence in set(assessment.run_warnings) - self._warned:
            self._store.runs.warn(run, sentence)
        self._warned = set(assessment.run_warnings)
        for lease in on_gpu:
            self._report_memory(lease)
        self._occupancy.idle_time.report(self._store, on_gpu)
        if self._sampler:
            self._sampler.interval_s = (
                MEASURING_INTERVAL_S if any(map(self._is_being_measured, on_gpu)) else sampler.INTERVAL_S
            )
            if set(assessment.condition.unexplained_under) - {lease.id for lease in on_gpu}:
                self._sampler.hurry()
        self._pacing.round(stored.leases, reading.memory_used_mib)

    def _read_store(self) -> GpuLeases | None:
        if self._has_reconnected:
            restore_leases(self._store, record.paths(self._home))
            log_transfer.remove_leftovers(self._store, self._home)
            self._has_reconnected = False
        if self._has_changed or self._stored is None or time.monotonic() - self._read_at > READ_AGAIN_S:
            self._has_changed, self._read_at = False, time.monotonic()
            self._stored = self._store.gpus.get(self._gpu.key)
        return self._stored

    def _reconcile(self, leases: list[Lease]) -> None:
        """Passes on requests to stop and new time limits, and delivers a lease again if its RQ job got lost."""
        now = time.monotonic()
        unattended = [lease for lease in leases if lease.id not in self._supervisor.supervisions]
        self._unattended = {lease.id: self._unattended.get(lease.id, now) for lease in unattended}
        for lease in unattended:
            if now - self._unattended[lease.id] >= UNDELIVERED_S:
                self._jobs.deliver([lease])
                self._unattended[lease.id], self._has_changed = now, True
        for lease in leases:
            if lease.stop:
                self._supervisor.stop(lease.id)
            if lease.new_time_s is not None:
                self._supervisor.set_time_limit(lease.id, lease.new_time_s)
            if not self._pacing.is_paused(lease):  # that ends first, or its end would continue a frozen run
                self._supervisor.follow_freezing(lease)

    def _assess(self, leases: list[Lease]) -> Assessment:
        if self._sampler:
            assessment = self._occupancy.assess(self._sampler.latest, leases)
        else:
            assessment = Assessment(Condition(outside_mib=None), Reading(self._gpu.key))
        condition = replace(assessment.condition, host_error=self._supervisor.tools.host_check.trouble())
        if self._host_proof and self._host_proof.is_proved:
            condition = replace(condition, can_freeze=True)
        if self._turns:
            try:
                self._turns.update(self._store.board.read)
                condition = replace(condition, taken=self._turns.taken, waiting_since=self._turns.since)
            except (Unavailable, WrongStore):
                raise
            except GpuqError as error:
                condition = replace(condition, error=str(error))
        return replace(assessment, condition=condition)

    def _report_memory(self, lease: Lease) -> None:
        usage = self._supervisor.tools.usage.get(lease.id)
        if usage is None or usage.peak_mib is None:
            return
        is_steady = lease.shape.auto and time.monotonic() - usage.grown_at >= self._steady_s
        is_steady = is_steady and not self._pacing.awaits_pace_alone(lease)
        if usage.has_unreported_growth or (is_steady and not usage.is_reported_steady):
            self._store.leases.measure(lease.id, usage.peak_mib, is_steady=is_steady)
            usage.reported_mib, usage.is_reported_steady = usage.peak_mib, is_steady

    def _is_being_measured(self, lease: Lease) -> bool:
        usage = self._supervisor.tools.usage.get(lease.id)
        return lease.shape.auto and lease.exclusive and not (usage and usage.is_reported_steady)

    def _activity(self, lease: Lease) -> Activity:
        path = self._home.log(self._store.id, lease.run, lease.attempt)
        peak_mib = self._supervisor.peak_host_memory_mib(lease.id)
        activity = Activity(lease.run, lease.attempt, files.size_of(path), *progress.read(path), peak_mib)
        return self._pacing.with_pace(lease, replace(activity, silence=self._silences.of(lease)))

    def _log_change(self, before: Condition, after: Condition) -> None:
        if (now := gpu_words.condition(after)) != gpu_words.condition(before):
            log.info("GPU %s: %s", self._gpu.hardware.index, printable(now or "available again"))
