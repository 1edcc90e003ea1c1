"""The cgroup of one attempt, under cgroup v2. Standard library only, because the shim uses it."""

import contextlib
import os

from gpuq.linux import procs
from gpuq.linux.procs import Process


class Cgroup:
    """A cgroup. One that is gone reads as empty, since systemd removes it as soon as its last process has ended."""

    def __init__(self, path: str) -> None:
        self.path = path

    def create(self, mem_mib: int | None) -> None:
        self.remove()  # of an earlier launch that came to nothing
        os.mkdir(self.path)
        if mem_mib:
            self._write("memory.max", mem_mib * 2**20)
            # The run ends as a whole, instead of hanging on without one of its data loaders.
            self._write("memory.oom.group", 1)
            with contextlib.suppress(FileNotFoundError):  # the kernel keeps no account of swap
                self._write("memory.swap.max", 0)

    def join(self) -> None:
        self._write("cgroup.procs", os.getpid())

    def is_populated(self) -> bool:
        return bool(self._counters("cgroup.events").get("populated"))

    def processes(self) -> list[Process]:
        """The cgroup's living processes, with those of the cgroups below it."""
        pids = (pid for path, _, _ in os.walk(self.path) for pid in Cgroup(path)._read("cgroup.procs").split())
        return [entry.process for pid in pids if (entry := procs.stat(int(pid))) and not entry.ended]

    def kill(self) -> None:
        """Kills all of its processes, even one that forks faster than it can be listed. Needs Linux 5.14."""
        with contextlib.suppress(OSError):
            self._write("cgroup.kill", 1)

    def used_kib(self) -> int:
        """The memory that can't be given back. `memory.current` would also count every file that was read."""
        sizes = self._counters("memory.stat")
        return (sizes.get("anon", 0) + sizes.get("shmem", 0)) // 1024

    def oom_facts(self) -> dict[str, int]:
        """The record's fields on OOM kills. `oom_kill` counts any victim, and `oom` the hits of this limit."""
        if not self._counters("memory.events").get("oom_kill"):
            return {}
        limit = self._read("memory.max").strip()
        if limit.isdecimal() and self._counters("memory.events.local").get("oom"):
            return {"out_of_memory": True, "peak_host_memory_mib": int(limit) // 2**20}
        return {"oom_killed": True}

    def remove(self) -> None:
        for path, _, _ in os.walk(self.path, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(path)

    def _counters(self, name: str) -> dict[str, int]:
        return {key: int(value) for key, value in map(str.split, self._read(name).splitlines())}

    def _read(self, name: str) -> str:
        with contextlib.suppress(OSError), open(f"{self.path}/{name}") as file:
            return file.read()
        return ""

    def _write(self, name: str, value: int) -> None:
        with open(os.open(f"{self.path}/{name}", os.O_WRONLY), "wb", buffering=0) as file:
            file.write(b"%d" % value)
