"""The host memory of a process tree, as /proc shows it. Standard library only, because the shim uses it."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterable

from gpuq.linux import procs
from gpuq.linux.procs import Process

LIMITED_INTERVAL_S = 0.5
SHORTEST_INTERVAL_S, LONGEST_INTERVAL_S = 1, 5
# Reading a large process takes long, so the pause after a look is at least so many times its length.
LIMITED_PAUSE_FACTOR, PAUSE_FACTOR = 20, 100
OVER_FOR_S = 2
# Mappings that have a file's name and are memory all the same. Linux counts NVIDIA's, such as managed memory, as files.
_NVIDIA = b"/dev/nvidia"
_MEMORY_FILES = (_NVIDIA, b"/dev/shm/", b"/dev/zero", b"/memfd:", b"/SYSV")
_FIELDS = (b"Rss:", b"Pss:", b"Pss_File:", b"Anonymous:", b"SwapPss:")


class MemoryWatch:
    """Samples a run's host memory: a shared page once (PSS), and no cached or mapped file."""

    def __init__(self, limit_mib: int | None) -> None:
        self._limit_mib = limit_mib or math.inf
        self._began = procs.uptime()
        self._over_since = math.inf
        self._most_of_files_kib = 0
        self.look_at = self._began + (LIMITED_INTERVAL_S if limit_mib else SHORTEST_INTERVAL_S)
        self.peak_mib = 0
        self.is_exceeded = False
        # A cgroup's own count, where there is one. It also has the files that the run keeps in /dev/shm.
        self.charged_kib: Callable[[], int] = lambda: 0

    def look(self, processes: Callable[[], list[Process]]) -> None:
        began = procs.uptime()
        mapped_kib = sum(self._used_kib(process.pid) for process in processes())
        used_mib = math.ceil(max(mapped_kib, self.charged_kib()) / 1024)
        now = procs.uptime()
        self.peak_mib = max(self.peak_mib, used_mib)
        self._over_since = min(self._over_since, now) if used_mib > self._limit_mib else math.inf
        self.is_exceeded = now - self._over_since >= OVER_FOR_S
        if self._limit_mib < math.inf:
            self.look_at = now + max(LIMITED_INTERVAL_S, LIMITED_PAUSE_FACTOR * (now - began))
        else:
            interval_s = max(SHORTEST_INTERVAL_S, min(LONGEST_INTERVAL_S, (now - self._began) / 10))
            self.look_at = now + max(interval_s, PAUSE_FACTOR * (now - began))

    def note_largest_process(self, peak_rss_kib: int) -> None:
        """Adds the kernel's own peak, which catches what came and went between samples, less mapped files."""
        self.peak_mib = max(self.peak_mib, math.ceil((peak_rss_kib - self._most_of_files_kib) / 1024))

    def _used_kib(self, pid: int) -> int:
        sizes = sizes_kib(f"/proc/{pid}")
        self._most_of_files_kib = max(self._most_of_files_kib, sizes[b"Rss:"] - sizes[b"Anonymous:"])
        return sizes[b"Pss:"] - sizes[b"Pss_File:"] + sizes[b"SwapPss:"]


def sizes_kib(process_directory: str) -> collections.Counter[bytes]:
    """A process's memory totals. `smaps_rollup` is quicker to read, but has `Pss_File` only from Linux 5.3."""
    with contextlib.suppress(OSError):
        with open(f"{process_directory}/maps", "rb") as maps:
            uses_nvidia = any(_NVIDIA in line for line in maps)
        if not uses_nvidia:
            with open(f"{process_directory}/smaps_rollup", "rb") as rollup:
                if b"Pss_File:" in (totals := _add_up(rollup)):
                    return totals
    with contextlib.suppress(OSError), open(f"{process_directory}/smaps", "rb") as smaps:
        return _add_up(smaps)
    return collections.Counter()


def _add_up(lines: Iterable[bytes]) -> collections.Counter[bytes]:
    """Sums the fields of the mappings. Those of real files make up `Pss_File`, less their privately written pages."""
    totals = collections.Counter[bytes]()
    is_file, pss_kib = False, 0
    for line in lines:
        if not line[:1].isupper():  # a mapping's first line: addresses, rights, offset, device, inode and name
            name = b"".join(line.split(maxsplit=5)[5:])
            is_file = name.startswith(b"/") and not name.startswith(_MEMORY_FILES)
        elif line.startswith(_FIELDS):
            field, size, _ = line.split()
            totals[field] += int(size)
            if field == b"Pss:":
                pss_kib = int(size)
            elif field == b"Anonymous:" and is_file:
                totals[b"Pss_File:"] += max(0, pss_kib - int(size))
    return totals
