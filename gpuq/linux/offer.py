"""What this host offers: the least of the machine, this process's affinity and its control groups, unless set."""

import os
from collections.abc import Iterator
from pathlib import Path

from gpuq.base import files, settings

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cores(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    quotas = [len(os.sched_getaffinity(0))]
    for group in _groups("cpu", root, membership):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # v2 has the first, and v1 the others
        words = [word for name in names for word in files.words_of(group / name)]
        if len(words) == 2 and all(map(str.isdecimal, words)):
            quotas.append(max(1, int(words[0]) // int(words[1])))
    return settings.host_cpus() or min(quotas)


def memory_mib(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups("memory", root, membership):
        words = files.words_of(group / "memory.max") + files.words_of(group / "memory.limit_in_bytes")
        limits += map(int, filter(str.isdecimal, words))
    return settings.host_memory_mib() or min(limits) // 2**20


def has_writable_cgroups() -> bool:
    """Whether cgroup v2 is in use, and not mounted read-only as in a container."""
    return os.path.exists(CGROUPS / "cgroup.controllers") and not os.statvfs(CGROUPS).f_flag & os.ST_RDONLY


def _groups(controller: str, root: Path, membership: Path) -> Iterator[Path]:
    """This process's group and those above it, under cgroup v2 or v1. A container sees only the top."""
    for line in files.read_if_usable(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / (controller if controllers else "") / each for each in (own, *own.parents))
