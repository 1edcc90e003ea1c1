"""What a GPU's readings mean: its condition, what each run uses of it, and what to warn of."""

import time
from dataclasses import dataclass, field

from gpuq.base import settings
from gpuq.base.units import show_seconds
from gpuq.devices.cuda_variables import MASK
from gpuq.model import Condition, Lease, Reading, StoredGpu
from gpuq_workers.monitor.idle_time import IdleTime
from gpuq_workers.monitor.outsiders import NOISE_MIB, OutsiderWatch
from gpuq_workers.monitor.sampler import GpuSample
from gpuq_workers.monitor.usage import Usage


@dataclass
class Assessment:
    condition: Condition
    reading: Reading
    run_warnings: list[tuple[int, str]] = field(default_factory=list)


class Occupancy:
    def __init__(self, gpu: StoredGpu, usage: dict[int, Usage]) -> None:
        self._gpu, self._usage = gpu, usage
        self._outsiders = OutsiderWatch(gpu.key, has_mps=bool(gpu.worker.mps_directory))
        self._unused_s = settings.unused_seconds()
        self.idle_time = IdleTime()
        self._previous: GpuSample | None = None
        self._condition = Condition()
        self._present: dict[int, int] = {}
        self._gone_at: dict[tuple[int, int], float] = {}

    def assess(self, latest: GpuSample, leases: list[Lease]) -> Assessment:
        """What a sample means, given the leases on this GPU."""
        runs = self._present_at(latest.at, leases)
        if latest is not self._previous:
            self._condition, self._previous = self._outsiders.judge(latest, runs), latest
            self._measure(latest, leases)
        run_warnings = self._run_warnings(latest, leases)
        warnings = [f"run {run} {sentence}" for run, sentence in run_warnings]
        sample = latest.sample
        if sample.processes is None and not latest.error:
            warnings.append("NVML does not list this GPU's processes, so gpuq can't see who else is on it")
        reading = Reading(
            self._gpu.key,
            sample.memory_used_mib,
            sample.utilization,
            sample.temperature_c,
            sample.power_w,
            sample.compute_mode,
            None if sample.processes is None else tuple(each.shown for each in latest.processes),
            tuple(warnings),
            unexplained_mib=sample.unexplained_mib if (sample.unexplained_mib or 0) > NOISE_MIB else None,
            unused_s={str(lease_id): latest.at - usage.last_used_at for lease_id, usage in self._usage.items()},
        )
        return Assessment(self._condition, reading, [(run, f"it {sentence}") for run, sentence in run_warnings])

    def _present_at(self, moment: float, leases: list[Lease]) -> dict[int, int]:
        """The runs of now, and those that were seen to be gone only after that moment, by the ids of their leases."""
        present = {lease.id: lease.run for lease in leases}
        for lease_id in self._present.keys() - present.keys():
            self._gone_at[lease_id, self._present[lease_id]] = time.monotonic()
        self._gone_at = {gone: at for gone, at in self._gone_at.items() if at > moment}
        self._present = present
        return present | dict(self._gone_at.keys())

    def _measure(self, latest: GpuSample, leases: list[Lease]) -> None:
        for lease_id in self._usage.keys() - {lease.id for lease in leases}:
            del self._usage[lease_id]
        for lease in leases:
            usage = self._usage.setdefault(lease.id, Usage(latest.at, latest.at))
            own = [each.nvml for each in latest.processes if each.run == lease.run]
            shares = [each.utilization for each in own if each.utilization is not None]
            of_run = min(100, sum(shares)) if shares else None
            utilization = latest.sample.utilization if len(leases) == 1 and not self._condition.foreign else of_run
            usage.add(latest.at, sum(each.memory_mib or 0 for each in own), utilization)
            if latest.error or self._outsiders.is_blind or (own and utilization != 0):
                usage.last_used_at = latest.at
            if usage.last_used_at != latest.at or latest.sample.utilization == 0:
                self.idle_time.add(lease, latest.at - usage.sampled_at)
            usage.sampled_at = latest.at

    def _run_warnings(self, latest: GpuSample, leases: list[Lease]) -> list[tuple[int, str]]:
        gpu, has_mps = f"GPU {self._gpu.hardware.index}", self._gpu.worker.mps_directory
        sharing = {lease.run for lease in leases if not lease.exclusive and len(lease.gpu_keys) == 1}
        warnings = []
        for process in latest.processes:
            if (run := process.run) is None:
                continue
            if not process.was_given(self._gpu.key):
                warnings.append((run, f"is on {gpu}, which it was not given: does it set {MASK} itself?"))
                warnings += [(lease.run, f"shares {gpu} with run {run}, which was not given it") for lease in leases]
            elif has_mps and run in sharing and process.nvml.is_compute and not process.nvml.is_mps:
                warnings.append((run, f"failed to connect to MPS on {gpu}, so it is time-sliced, with no memory limit"))
        for lease in leases:
            if (usage := self._usage.get(lease.id)) and latest.at - usage.last_used_at >= self._unused_s:
                warnings.append((lease.run, f"has held {gpu} for {show_seconds(self._unused_s)} without using it"))
        return list(dict.fromkeys(warnings))
