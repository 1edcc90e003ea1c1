"""Reading one GPU about once a second, on a thread that nothing waits for."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from gpuq.attempt import record
from gpuq.attempt.record import Record
from gpuq.base.settings import Home
from gpuq.devices import nvml
from gpuq.devices.nvml import NvmlDevice, NvmlProcess, Sample
from gpuq.linux import procs
from gpuq.model.gpu import OutsideProcess
from gpuq.views.machines import GpuProcess

INTERVAL_S = 1.0


@dataclass(frozen=True)
class Owner:
    """Whose a process is. In a container NVML gives the host's pids, and then nothing is known."""

    process: procs.Process | None = None
    user: str | None = None
    command: str | None = None
    record: Record | None = None


@dataclass(frozen=True)
class SeenProcess:
    """What NVML says of a process, and what /proc does."""

    nvml: NvmlProcess
    owner: Owner

    @property
    def pid(self) -> int:
        return self.nvml.pid

    @property
    def run(self) -> int | None:
        return self.owner.record.run if self.owner.record else None

    @property
    def shown(self) -> GpuProcess:
        owner = self.owner
        return GpuProcess(self.pid, owner.user, owner.command, self.nvml.memory_mib, self.run, self.nvml.is_mps)

    @property
    def as_outsider(self) -> OutsideProcess:
        return OutsideProcess(self.pid, self.owner.user, self.owner.command, self.nvml.memory_mib, self.run)

    def was_given(self, gpu_key: str) -> bool:
        return self.owner.record is not None and gpu_key in self.owner.record.devices


@dataclass(frozen=True)
class GpuSample:
    at: float  # when it began
    sample: Sample
    processes: tuple[SeenProcess, ...] = ()
    error: str | None = None


class Sampler:
    def __init__(self, device: NvmlDevice, home: Home, on_sample: Callable[[], None]) -> None:
        self._device, self._home, self._on_sample = device, home, on_sample
        self._owners: dict[int, Owner] = {}
        self._latest = GpuSample(time.monotonic(), Sample())
        self._answered_at = time.monotonic()
        self._has_sampled = threading.Event()
        self._wake = threading.Event()
        self.interval_s = INTERVAL_S
        threading.Thread(target=self._loop, name="sampler", daemon=True).start()
        self._has_sampled.wait(nvml.HANG_S + 0.1)

    @property
    def latest(self) -> GpuSample:
        if time.monotonic() - self._answered_at > nvml.HANG_S:
            return GpuSample(time.monotonic(), Sample(), error="NVML does not answer")
        return self._latest

    def hurry(self) -> None:
        self._wake.set()

    def _loop(self) -> None:
        while True:
            began = time.monotonic()
            try:
                sample = nvml.sample(self._device)
                seen = tuple(SeenProcess(each, self._owner(each.pid)) for each in sample.processes or ())
                self._owners = {each.pid: each.owner for each in seen}
                self._latest = GpuSample(began, sample, seen)
            except (nvml.GpuError, OSError) as error:
                self._latest = GpuSample(began, Sample(), error=str(error))
            self._answered_at = time.monotonic()
            self._has_sampled.set()
            self._on_sample()
            self._wake.wait(self.interval_s)
            self._wake.clear()

    def _owner(self, pid: int) -> Owner:
        """Whose a process is. One that has just ended is still listed for a moment, and keeps its owner."""
        known, found = self._owners.get(pid), procs.stat(pid)
        if known and (found is None or found.process == known.process):
            return known
        if found and not found.ended:
            import psutil  # a megabyte, which a worker needs only once its GPU has had a process

            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                return Owner(found.process, process.username(), process.name(), record.of_process(self._home, pid))
        return Owner()
