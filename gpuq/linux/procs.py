"""Processes as /proc shows them. Standard library only, because the shim uses it."""

import collections
import contextlib
import functools
import os
import time
from collections.abc import Iterable, Iterator

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class Process(collections.namedtuple("Process", "pid born")):
    """A pid with its start time in clock ticks, which tells it from a later process of that pid."""

    pid: int
    born: int


class Stat(collections.namedtuple("Stat", "process parent group session ended suspended cpu_s")):
    process: Process
    parent: int
    group: int
    session: int
    ended: bool
    suspended: bool
    cpu_s: float


@functools.cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def uptime() -> float:
    """Seconds since boot: the clock of records and tickets, which every process of the host must share."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _read(pid: int, name: str) -> bytes:
    """A file of /proc/PID. It is empty if the process has ended, or the file is not ours to read."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def stat(pid: int) -> Stat | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        return None
    # A process whose first thread has exited is shown as a zombie while its other threads run.
    ended = fields[0] in b"ZX" and int(fields[17]) <= 1
    parent, group, session = map(int, fields[1:4])
    cpu_s = (int(fields[11]) + int(fields[12])) / _TICKS_PER_S
    return Stat(Process(pid, int(fields[19])), parent, group, session, ended, fields[0] == b"T", cpu_s)


def identify(pid: int) -> Process:
    found = stat(pid)
    return found.process if found else Process(pid, 0)


def is_alive(process: Process) -> bool:
    found = stat(process.pid)
    return found is not None and found.process == process and not found.ended


def is_suspended(process: Process) -> bool:
    found = stat(process.pid)
    return found is not None and found.process == process and found.suspended


def table() -> list[Stat]:
    found = (stat(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [entry for entry in found if entry]


def descendants(roots: Iterable[int], entries: list[Stat]) -> list[Process]:
    children = collections.defaultdict(list)
    for entry in entries:
        children[entry.parent].append(entry)
    found, pending = [], list(roots)
    while pending:
        for child in children.pop(pending.pop(), ()):
            pending.append(child.process.pid)
            if not child.ended:
                found.append(child.process)
    return found


def lineage(pid: int) -> Iterator[Process]:
    """The process, then its ancestors."""
    while found := stat(pid):
        yield found.process
        pid = found.parent


def variable(pid: int, name: str) -> str | None:
    """A variable of the environment that the process started with, if we may read it."""
    _, found, rest = (b"\0" + _read(pid, "environ")).partition(b"\0" + name.encode() + b"=")
    return os.fsdecode(rest.partition(b"\0")[0]) if found else None


def _status(pid: int, field: bytes) -> bytes | None:
    """The first word of a field of /proc/PID/status."""
    return next((line.split()[1] for line in _read(pid, "status").split(b"\n") if line.startswith(field + b":")), None)


def _signals(pid: int, field: bytes) -> set[int]:
    mask = int(_status(pid, field) or b"0", 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def uid(pid: int) -> int | None:
    found = _status(pid, b"Uid")
    return None if found is None else int(found)


def handles(pid: int, number: int) -> bool:
    """Whether the process has a handler for the signal."""
    return number in _signals(pid, b"SigCgt")


def ignores(pid: int, number: int) -> bool:
    return number in _signals(pid, b"SigIgn")


def pending(pid: int) -> set[int]:
    """The signals that the process has been sent, and has not yet taken."""
    return _signals(pid, b"ShdPnd")


def name(pid: int) -> str:
    return os.fsdecode(_read(pid, "comm").rstrip(b"\n"))


def arguments(pid: int) -> list[str]:
    return os.fsdecode(_read(pid, "cmdline")).split("\0")[:-1]


def executable(pid: int) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/exe").removesuffix(" (deleted)")  # as after an upgrade
    return ""


def send(processes: Iterable[Process], *signals: int) -> None:
    for process in processes:
        if is_alive(process):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                for number in signals:
                    os.kill(process.pid, number)
