"""The file that names the one process that has a role, such as the worker of a GPU.

The process holds the file's lock for life, and writes there who it is. So a stale pid is never signalled.
"""

import os
import time
from dataclasses import dataclass, replace
from pathlib import Path

from gpuq.base import codec, files, settings
from gpuq.errors import Conflict
from gpuq.linux import lock_holders, procs
from gpuq.linux.procs import Process

# Long enough for the holder of a damaged file to write it again, or to exit.
TAKE_S = 10
POLL_S = 0.05


@dataclass(frozen=True)
class Holder:
    """What a pid file says of the process that holds it."""

    pid: int = 0  # 0 while the file does not say
    born: int = 0
    host: str = ""
    boot: str = ""
    is_ready: bool = False

    @property
    def is_here(self) -> bool:
        """Whether it runs on this host. A state directory on NFS may be in use on another."""
        return self.boot == procs.boot_id()

    @property
    def process(self) -> Process:
        return Process(self.pid, self.born)


class PidFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None
        self._own_entry = Holder(*procs.identify(os.getpid()), settings.host(), procs.boot_id())

    def holder(self) -> Holder | None:
        """What the file says, if it is locked."""
        return _read_holder(self.path) if files.is_locked(self.path) else None

    def former_holder(self) -> Holder | None:
        """What the file says, if it is not locked. It still does so for an instant after the next has the lock."""
        named = _read_holder(self.path)
        return None if files.is_locked(self.path) else named

    def is_ready(self) -> bool:
        holder = self.holder()
        return holder is not None and holder.is_ready

    def process(self) -> Process | None:
        """The holder on this host. Slower than `holder`, but it finds one whose file is damaged or gone."""
        if (holder := self.holder()) and holder.pid:
            return holder.process if holder.is_here else None
        return lock_holders.of_file(self.path)

    def take(self, refusal: str) -> None:
        """Takes the role. Raises Conflict, with `refusal` and the holder, if another process has it."""
        deadline = time.monotonic() + TAKE_S
        # A look by holder() has the lock for an instant, so one failure proves nothing.
        while (unnamed := lock_holders.of_file(self.path)) or (descriptor := files.try_lock(self.path)) is None:
            if (other := self.holder()) and other.pid:
                raise Conflict(f"{refusal}: pid {other.pid} on {other.host}")
            if time.monotonic() > deadline:
                raise Conflict(f"{refusal}: {f'pid {unnamed.pid}' if unnamed else 'a process'} holds {self.path}")
            time.sleep(POLL_S)
        self._descriptor = descriptor
        self._write(self._own_entry)

    def mark_ready(self) -> None:
        self._write(replace(self._own_entry, is_ready=True))

    def is_in_place(self) -> bool:
        """Whether the file that this process took is still at its path."""
        assert self._descriptor is not None
        return files.is_open_as(self.path, self._descriptor)

    def is_intact(self) -> bool:
        return self.is_in_place() and self.holder() == self._own_entry

    def restore(self) -> None:
        assert self._descriptor is not None
        files.repair_directory(self.path.parent)
        files.repair_file(self.path)
        if not self.is_in_place():
            if (descriptor := files.try_lock(self.path)) is None:
                raise Conflict("another process has its lock")
            os.close(self._descriptor)
            self._descriptor = descriptor
        self._write(self._own_entry)

    def _write(self, holder: Holder) -> None:
        assert self._descriptor is not None
        self._own_entry = holder
        os.ftruncate(self._descriptor, 0)
        os.write(self._descriptor, codec.dumps(holder).encode())


def _read_holder(path: Path) -> Holder:
    try:
        holder = codec.loads(Holder, files.read_if_usable(path))
    except (ValueError, TypeError, AttributeError):  # it is just writing its name, or the file is damaged
        holder = Holder()
    return holder if holder.pid else Holder(boot=procs.boot_id())
