"""What the runs of a sweep use of this host, and how much of its memory they could have."""

from dataclasses import dataclass, field

from gpuq.attempt import record
from gpuq.base.settings import Home
from gpuq.linux import procs
from gpuq.linux.procs import Process


@dataclass
class CoreUse:
    """The mean number of cores that one attempt keeps busy."""

    cpu_s: float = 0
    seconds: float = 0
    _looked_at: float | None = None
    _known: dict[Process, float] = field(default_factory=dict)

    @property
    def cores(self) -> float:
        return round(self.cpu_s / self.seconds, 2) if self.seconds else 0

    def look(self, now: float, shim: Process, table: list[procs.Stat]) -> None:
        """Goes by each process's own time, since data loaders come and go with each epoch."""
        below = set(procs.descendants([shim.pid], table))
        found = {entry.process: entry.cpu_s for entry in table if entry.process in below}
        if self._looked_at is not None:
            self.cpu_s += sum(cpu_s - self._known.get(process, 0) for process, cpu_s in found.items())
            self.seconds += now - self._looked_at
        self._known, self._looked_at = found, now


def usable_mib(home: Home, group: str) -> int:
    """The memory that is available, and that the sweep's runs have on any of the host's GPUs."""
    import psutil  # a megabyte, which a worker needs only once its GPU has had a process

    own = (facts for _, facts in record.read_all(home) if facts.copy and facts.copy.lease.shape.group == group)
    return psutil.virtual_memory().available // 2**20 + sum(facts.peak_host_memory_mib or 0 for facts in own)
