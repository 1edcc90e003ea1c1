"""How much a process can grow before Linux kills something."""

from pathlib import Path

from gpuq.base import files

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# The files of the limit and the use, and the counter of the cache that Linux drops first.
_CGROUP_V2 = ("memory.max", "memory.current", "inactive_file")
_CGROUP_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


def available_mib(proc: Path = PROC) -> int:
    """What the host can give without swapping."""
    return _counter(proc / "meminfo", "MemAvailable:") // 1024


def room_under_limits_mib(pid: int, proc: Path = PROC, cgroups: Path = CGROUPS) -> int | None:
    """The least room in the process's cgroup and those above it. None if none has a limit."""
    rooms = []
    for line in files.read_if_usable(proc / str(pid) / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own, names = Path(path.lstrip("/")), _CGROUP_V1 if controllers else _CGROUP_V2
            rooms += [_room_mib(cgroups / controllers / group, *names) for group in (own, *own.parents)]
    return min((room for room in rooms if room is not None), default=None)


def _room_mib(group: Path, limit_file: str, usage_file: str, cache_counter: str) -> int | None:
    match files.words_of(group / limit_file) + files.words_of(group / usage_file):
        case [limit, usage] if limit.isdecimal():
            return max(0, int(limit) - int(usage) + _counter(group / "memory.stat", cache_counter)) // 2**20
    return None


def _counter(path: Path, name: str) -> int:
    words = files.words_of(path)
    return int(words[words.index(name) + 1]) if name in words else 0
