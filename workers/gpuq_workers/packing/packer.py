"""Measuring the runs that share this worker's GPU, and storing how many it should take."""

import functools
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuq.attempt.local import LocalAttempt
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import NotFound
from gpuq.linux import procs
from gpuq.linux.procs import Process
from gpuq.model import Lease, Outcome, StoredGpu
from gpuq.model.packing import LEAST_PACKED_RUNS, Needs, Packing, kind_of
from gpuq.scheduling.packing.alone import is_slow_alone
from gpuq.scheduling.packing.controller import choose, working
from gpuq.scheduling.packing.evidence import Evidence
from gpuq.scheduling.packing.gains import Gains
from gpuq.scheduling.packing.observer import History, Observer, Resident
from gpuq.store import Store
from gpuq.store.measured.packing import Findings
from gpuq.views import Cause
from gpuq_workers.monitor.usage import Usage
from gpuq_workers.packing import host_use
from gpuq_workers.packing.host_use import NOISE, CoreUse
from gpuq_workers.packing.pauses import Pauses

# The host, and what other workers have found, are looked at so many times in the least time of a measurement.
HOST_LOOKS = 4

Change = Callable[[Evidence], Evidence]


@dataclass
class _Run:
    """An attempt that is being measured."""

    lease: Lease
    attempt: LocalAttempt
    core_use: CoreUse = field(default_factory=CoreUse)
    is_stepping: bool = False
    host_mib: int = 0
    gpu_mib: int | None = 0  # as in `Needs`


class Packer:
    """For the monitor's thread, but for `with_end`."""

    def __init__(self, store: Store, home: Home, gpu: StoredGpu, usage: Mapping[int, Usage]) -> None:
        self._store, self._home, self._gpu, self._usage = store, home, gpu, usage
        self._kind, self._steady_s = kind_of(gpu), settings.steady_seconds()
        self._observer = Observer()
        self.pauses = Pauses()
        self._runs: dict[int, _Run] = {}  # by lease
        self._findings: dict[int, Findings] = {}  # by sweep, as last read
        self._is_large_enough: dict[int, bool] = {}  # by sweep
        self._ended: deque[tuple[int, Outcome]] = deque()
        self._looked_at_host_at = -float("inf")
        self._has_idle_cores = False

    @property
    def is_measuring(self) -> bool:
        return bool(self._runs)

    def awaits_pace_alone(self, lease_id: int) -> bool:
        """Whether the run's pace is about to be known, which a neighbour that came now would prevent."""
        run, history = self._runs.get(lease_id), self._observer.histories.get(lease_id)
        if run is None or history is None or not run.lease.exclusive:
            return False
        return run.is_stepping and history.stay is None and history.steady_s < 2 * self._steady_s + 2

    def round(self, leases: Sequence[Lease], attempts: Mapping[int, LocalAttempt], used_mib: int | None) -> None:
        """`leases` are all that concern this GPU, and `attempts` those of them that have started."""
        on_gpu = [lease for lease in leases if self._gpu.key in lease.gpu_keys]
        self._note_ends()
        self.pauses.forget_all_but(leases)
        self._follow(leases, on_gpu, attempts)
        now = time.monotonic()
        for lease_id in self.pauses.suspensions.keys() & self._usage.keys():
            self._usage[lease_id].last_used_at = now  # or its owner would be warned that it leaves the GPU unused
        if not self._runs:
            self._observer.look(now, [])
            return
        is_host_due = now - self._looked_at_host_at >= self._steady_s / HOST_LOOKS
        if is_host_due:
            self._look_at_host(now, (used_mib or 0) // max(1, len(on_gpu)))
        residents = [self._resident(lease) for lease in on_gpu if lease.id not in self.pauses]
        found = self._observer.look(now, residents, self.pauses.suspensions)
        for run in {run.lease.sweep: run for run in self._runs.values() if run.lease in on_gpu}.values():
            if found or is_host_due:
                self._update(run.lease, [each.added_to for each in found if each.sweep == run.lease.sweep])
        sweeps = {lease.sweep or 0 for lease in on_gpu}
        findings = self._findings.get(min(sweeps)) if len(sweeps) == 1 else None
        self.pauses.keep(
            working(findings.packing.on(self._gpu), len(on_gpu)) if findings else len(on_gpu), on_gpu, attempts
        )

    def with_end(self, attempt: LocalAttempt, outcome: Outcome) -> Outcome:
        """Notes an end for the next round, and adds whether neighbours made it late. Any thread may call it."""
        lease, progress = attempt.lease, attempt.progress
        if (history := self._observer.histories.get(lease.id)) and lease.id in self._runs:
            self._ended.append((lease.id, outcome))
            if outcome.cause is Cause.TIME_LIMIT and outcome.time_limit_s:
                evidence = self._findings.get(lease.sweep or 0, Findings()).evidence.get(self._kind, Evidence())
                lost_s = history.seconds_lost(Gains(evidence))
                outcome = replace(
                    outcome, is_slow_alone=is_slow_alone(outcome.time_limit_s, lost_s, progress.share_done)
                )
        return outcome

    def _follow(self, leases: Sequence[Lease], on_gpu: Sequence[Lease], attempts: Mapping[int, LocalAttempt]) -> None:
        """Begins to measure the runs that have come, and forgets those that have left."""
        ended = {lease_id for lease_id, _ in list(self._ended)}
        for lease_id in {*self._runs, *self._observer.histories} - {lease.id for lease in leases} - ended:
            self._runs.pop(lease_id, None)
            self._observer.histories.pop(lease_id, None)
        sweeps = {lease.sweep for lease in leases}
        self._findings = {sweep: each for sweep, each in self._findings.items() if sweep in sweeps}
        self._is_large_enough = {
            sweep: True for sweep, is_so in self._is_large_enough.items() if is_so and sweep in sweeps
        }
        for lease in on_gpu:
            if run := self._runs.get(lease.id):
                run.lease = lease
            elif (attempt := attempts.get(lease.id)) and not attempt.outcome and self._is_measured(lease):
                self._runs[lease.id] = _Run(lease, attempt)

    def _is_measured(self, lease: Lease) -> bool:
        shape, sweep = lease.shape, lease.sweep
        if not (sweep and shape.group and shape.is_measured and shape.gpus == 1):
            return False
        if sweep not in self._is_large_enough:
            try:
                runs = self._store.runs.sweep_scope(sweep).size
            except NotFound:
                return False
            self._is_large_enough[sweep] = runs >= LEAST_PACKED_RUNS
        return self._is_large_enough[sweep]

    def _resident(self, lease: Lease) -> Resident:
        run = self._runs.get(lease.id)
        if run is None or run.attempt.metrics is None:  # it is yet to start, or is not measured
            return Resident(lease.id, lease.sweep, False, lambda _: None)
        progress = run.attempt.progress
        if progress.is_stepping and not run.is_stepping:
            run.is_stepping, run.core_use = True, CoreUse()
        is_working = run.is_stepping and not progress.is_held
        return Resident(lease.id, lease.sweep, is_working, run.attempt.metrics.pace.pace_within)

    def _look_at_host(self, now: float, gpu_mib_of_each: int) -> None:
        self._looked_at_host_at = now
        packed = [run for run in self._runs.values() if run.lease.shape.is_packed]
        table = procs.table() if packed else []
        self._has_idle_cores = bool(packed) and host_use.has_idle_cores()
        for run in packed:
            facts, usage = run.attempt.record.read(), self._usage.get(run.lease.id)
            if facts.shim:
                run.core_use.look(now, Process(*facts.shim), table)
            run.host_mib = max(run.host_mib, facts.peak_host_memory_mib or 0)
            run.gpu_mib = None if usage and usage.peak_mib else max(run.gpu_mib or 0, gpu_mib_of_each)

    def _note_ends(self) -> None:
        while self._ended:
            lease_id, outcome = self._ended[0]
            if (run := self._runs.get(lease_id)) and not (outcome.cause or outcome.was_told_to_stop):
                run.host_mib = max(run.host_mib, outcome.peak_host_memory_mib or 0)
                run.gpu_mib = None if outcome.peak_memory_mib else run.gpu_mib
                duration = self._observer.histories.get(lease_id, History()).duration(outcome.duration_s or 0)
                duration = None if run.lease.freezes else duration  # that includes its frozen time
                self._update(
                    run.lease, [functools.partial(Evidence.with_duration, new=duration)] if duration else [], run
                )
            self._ended.popleft()

    def _update(self, lease: Lease, changes: Sequence[Change], ended: _Run | None = None) -> None:
        """Reads what has been found of the lease's sweep, and stores it with these changes and what its runs use."""
        sweep, group, histories = lease.sweep or 0, lease.shape.group or "", self._observer.histories
        # What a run uses while it starts up says little.
        known = [
            run
            for lease_id, run in self._runs.items()
            if run.lease.sweep == sweep and (run is ended or histories.get(lease_id, History()).stay)
        ]
        usable_mib = host_use.usable_mib(self._home, group) if lease.shape.is_packed else None

        def change(findings: Findings) -> Findings:
            packing, evidence = findings.packing, findings.evidence
            if changes:
                own = functools.reduce(lambda so_far, each: each(so_far), changes, evidence.get(self._kind, Evidence()))
                packing = replace(packing, choices={**packing.choices, self._kind: choose(own)})
                evidence = {**evidence, self._kind: own}
            if usable_mib:
                uses = [run.core_use for run in known]
                cores = host_use.cores_of_a_run(packing.needs.cores, uses, has_idle_cores=self._has_idle_cores)
                packing = _with_use(packing, cores, known, self._gpu.host, usable_mib)
            return Findings(packing, evidence)

        self._findings[sweep] = self._store.packings.update(sweep, group, change)


def _with_use(packing: Packing, cores: float, runs: Sequence[_Run], host: str, usable_mib: int) -> Packing:
    needs = replace(packing.needs, cores=cores)
    for run in runs:
        needs = Needs(
            cores,
            round(_raised(needs.host_mib, run.host_mib)),
            needs.gpu_mib if run.gpu_mib is None else round(_raised(needs.gpu_mib or 0, run.gpu_mib)),
        )
    if abs(usable_mib - packing.usable_mib.get(host, 0)) > NOISE * usable_mib:
        packing = replace(packing, usable_mib={**packing.usable_mib, host: usable_mib})
    return replace(packing, needs=needs)


def _raised(known: float, found: float) -> float:
    return found if found > known * (1 + NOISE) else known
