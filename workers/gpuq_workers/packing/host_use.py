"""What the runs of a sweep use of this host, and how much of its memory they could have."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpuq.attempt import record
from gpuq.base.settings import Home
from gpuq.linux import procs
from gpuq.linux.procs import Process

# A smaller change of what runs use is not worth a write.
NOISE = 0.05
# While the cores are less busy than this, runs get all of them that they want.
BUSY_PERCENT = 85


@dataclass
class CoreUse:
    """How much processor time one attempt has used, in how long."""

    cpu_s: float = 0
    seconds: float = 0
    _looked_at: float | None = None
    _known: dict[Process, float] = field(default_factory=dict)

    def look(self, now: float, shim: Process, table: list[procs.Stat]) -> None:
        """Goes by each process's own time, since data loaders come and go with each epoch."""
        below = set(procs.descendants([shim.pid], table))
        found = {entry.process: entry.cpu_s for entry in table if entry.process in below}
        if self._looked_at is not None:
            self.cpu_s += sum(cpu_s - self._known.get(process, 0) for process, cpu_s in found.items())
            self.seconds += now - self._looked_at
        self._known, self._looked_at = found, now


def cores_of_a_run(known: float, uses: Sequence[CoreUse], *, has_idle_cores: bool) -> float:
    """The mean of these runs, so that one busy moment does not hold a sweep back for good.

    Runs that are short of cores seem to need fewer, so the figure falls only while some are idle.
    """
    seconds = sum(each.seconds for each in uses)
    found = round(sum(each.cpu_s for each in uses) / seconds, 2) if seconds else known
    is_lower = has_idle_cores and found < known * (1 - NOISE)
    return found if is_lower or found > known * (1 + NOISE) else known


def has_idle_cores() -> bool:
    """Of those that this process may use, since this thread last asked."""
    import psutil

    allowed = os.sched_getaffinity(0)
    busy = [percent for core, percent in enumerate(psutil.cpu_percent(percpu=True)) if core in allowed]
    return sum(busy) < BUSY_PERCENT * len(busy)


def usable_mib(home: Home, group: str) -> int:
    """The memory that is available, and that the sweep's runs have on any of the host's GPUs."""
    import psutil  # a megabyte, which a worker needs only once its GPU has had a process

    own = (facts for _, facts in record.read_all(home) if facts.copy and facts.copy.lease.shape.group == group)
    return psutil.virtual_memory().available // 2**20 + sum(facts.peak_host_memory_mib or 0 for facts in own)
