"""The file in which a shim tells of its attempt, and whose lock shows that the shim is alive.

Each line is a JSON object that adds fields. Shims outlive upgrades, so later versions must read this too.
"""

import contextlib
import fcntl
import functools
import json
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuq.attempt.freezing import journal
from gpuq.attempt.watchdog import time_limit_path
from gpuq.base import codec, files
from gpuq.base.settings import Home
from gpuq.linux import procs
from gpuq.linux.procs import Process
from gpuq.model import Allocation, LeaseCopy, Phase

if TYPE_CHECKING:
    from gpuq.linux.cgroup import Cgroup

# Names the record in the run's environment, which marks its processes even if the shim is killed.
MARKER = "GPUQ_ATTEMPT_RECORD"
# A new record is not empty, so that one which has been emptied does not pass for one that no shim has written to.
BLANK = b"{}"
MAX_BYTES = 2**20


@dataclass(frozen=True)
class Record:
    run: int | None = None
    devices: tuple[str, ...] = ()  # the keys of its GPUs
    boot: str | None = None
    copy: LeaseCopy | None = None
    withdrawn: bool = False  # its lease has been taken back, so it must not start
    shim: tuple[int, ...] = ()  # pid and start time; empty until the command may have started
    command: tuple[int, ...] = ()
    account: tuple[Any, ...] = ()  # the fields of the `Account` that it runs as, on a shared queue
    began: float | None = None  # seconds since boot
    error: str | None = None  # why the command could not start
    host_error: str | None = None  # why no command at all could start
    exit_code: int | None = None
    signal: int | None = None
    timed_out: bool = False
    stalled: bool = False  # it timed out by its --stall
    time_s: float | None = None  # the limit that it reached
    was_told_to_stop: bool = False
    follows_freezing: bool = False  # its shim does. One that does not would count frozen time, so it is never frozen
    lost_to_freezing: str | None = None  # why the driver could not bring it back
    cgroup: str | None = None  # its directory
    could_not_join: bool = False  # that cgroup, so the command did not start
    out_of_memory: bool = False  # by its own limit
    log_full: bool = False  # its owner's logs reached their limit
    oom_killed: bool = False  # Linux ended a process of it, and not for its own limit
    peak_host_memory_mib: int | None = None
    left_behind: int = 0  # processes that outlived the command, and were ended
    terminated: bool = False  # the shim got TERM too, as when the whole host or cgroup is being stopped
    cut_off: bool = False  # by the end of its Slurm job
    duration_s: float | None = None  # set once the last process is gone

    @property
    def allocation(self) -> Allocation | None:
        """The Slurm job that the attempt began in."""
        claim = self.copy.lease.claim if self.copy else None
        return claim.allocation if claim else None

    @property
    def phase(self) -> Phase:
        """The attempt's phase, as far as its shim has told."""
        if self.duration_s is not None:
            return Phase.RETURNING
        if self.was_told_to_stop or self.timed_out or self.cut_off:
            return Phase.STOPPING
        if self.command:
            return Phase.RUNNING
        return Phase.STARTING if self.shim else Phase.CLAIMED


def create(home: Home, lease_id: int) -> Path:
    files.repair_directory(home.attempts)
    path = home.attempts / f"{lease_id}-{os.urandom(6).hex()}"
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(BLANK)
    except OSError:
        path.unlink(missing_ok=True)
        raise
    return path


def lease_id_of(path: Path) -> int:
    return int(path.name.partition("-")[0])


def read(path: Path) -> Record:
    return _parse(files.read_if_usable(path))


def paths(home: Home) -> list[Path]:
    try:
        names = os.listdir(home.attempts)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    return [home.attempts / name for name in names if name.partition("-")[0].isdecimal() and "." not in name]


def read_all(home: Home) -> Iterator[tuple[Path, Record]]:
    return ((path, read(path)) for path in paths(home))


@functools.lru_cache(maxsize=4)  # the end of an attempt asks many times
def _parse(text: str) -> Record:
    fields = {}
    for line in text.splitlines():
        # A power cut or a full disk can leave part of a line.
        with contextlib.suppress(ValueError, TypeError):
            fields.update(json.loads(line))
    return codec.load(Record, fields)


class OpenRecord:
    """A record that is kept open, and so is followed even if it is deleted or replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = self._open()

    @property
    def is_open(self) -> bool:
        return self._descriptor is not None

    @property
    def is_blank(self) -> bool:
        """Whether no shim has written to it."""
        return self._descriptor is not None and os.fstat(self._descriptor).st_size == len(BLANK)

    @property
    def is_in_place(self) -> bool:
        return self._descriptor is not None and files.is_open_as(self.path, self._descriptor)

    def read(self) -> Record:
        """Its facts, with those in a new file that the shim may have had to make in its place."""
        kept = "" if self._descriptor is None else os.pread(self._descriptor, MAX_BYTES, 0).decode(errors="replace")
        return _parse(kept if self.is_in_place else f"{kept}\n{files.read_if_usable(self.path)}")

    def set_time_limit(self, time_s: float) -> None:
        path = Path(time_limit_path(str(self.path)))
        if files.read_if_usable(path) != str(time_s):
            files.write_private(path, str(time_s))

    def note_withdrawn(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):  # on a full disk, deleting the record has to say it
                os.write(self._descriptor, b'\n{"withdrawn": true}')

    @contextlib.contextmanager
    def locked(self, *, wait: bool) -> Iterator[None]:
        """Holds its lock, once no shim does. Raises BlockingIOError if one does and `wait` is off."""
        if self._descriptor is None:
            yield
            return
        fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        try:
            yield
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def locked_for_a_shim(self) -> Iterator[int]:
        """A descriptor whose lock stays with the shim that is handed it. Raises BlockingIOError if one has it."""
        descriptor = os.open(f"/proc/self/fd/{self._descriptor}", os.O_RDWR | os.O_APPEND)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield descriptor
        finally:
            os.close(descriptor)

    def delete(self) -> None:
        for path in (self.path, time_limit_path(str(self.path)), journal.path_of(str(self.path))):
            with contextlib.suppress(OSError):
                os.unlink(path)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _open(self) -> int | None:
        try:
            if self.path.parent.is_dir():
                files.repair_directory(self.path.parent)
            if self.path.is_file():
                files.repair_file(self.path)
            return os.open(self.path, os.O_RDWR | os.O_APPEND) if self.path.is_file() else None
        except (FileNotFoundError, PermissionError):
            return None


def cgroup_of(record: Record) -> "Cgroup | None":
    if not record.cgroup:
        return None
    from gpuq.linux.cgroup import Cgroup  # a host that has none is spared its memory

    return Cgroup(record.cgroup)


def _is_marked(pid: int, path: Path, record: Record) -> bool:
    """Anybody can set a variable, so on a shared queue it counts only in the owner's processes."""
    return procs.variable(pid, MARKER) == str(path) and (not record.account or procs.uid(pid) == record.account[1])


def processes_of(path: Path, facts: Record) -> list[Process]:
    """All that an attempt has now, without its shim."""
    if facts.shim and procs.is_alive(Process(*facts.shim)):
        return procs.descendants([facts.shim[0]], procs.table())
    return find_processes(path, facts)


def wake_shim(facts: Record) -> None:
    """Has the shim read the journal now, for the GPUs' locks and for a stop that has waited."""
    if facts.shim:
        procs.send([Process(*facts.shim)], signal.SIGUSR2)


def find_processes(path: Path, record: Record) -> list[Process]:
    """The attempt's processes when no shim is their ancestor: by cgroup, session or marker, and their descendants."""
    table = procs.table()
    command = Process(*record.command) if record.command else None
    # While a session has members, no new process can get its leader's pid.
    is_reused = any(command and entry.process.pid == command.pid and entry.process != command for entry in table)
    session = command.pid if command and not is_reused else None
    roots = [
        entry.process
        for entry in table
        if not entry.ended and (entry.session == session or _is_marked(entry.process.pid, path, record))
    ]
    if cgroup := cgroup_of(record):
        roots += cgroup.processes()
    return list({*roots, *procs.descendants((root.pid for root in roots), table)})


def is_active(path: Path, record: Record) -> bool:
    if record.boot != procs.boot_id() or record.phase is Phase.RETURNING:
        return False
    return (bool(record.shim) and procs.is_alive(Process(*record.shim))) or bool(find_processes(path, record))


def of_process(home: Home, pid: int) -> Record | None:
    """The record of the attempt that a process belongs to."""
    lineage = set(procs.lineage(pid))
    for path, record in read_all(home):
        if record.boot == procs.boot_id() and (
            record.shim in lineage or record.command in lineage or _is_marked(pid, path, record)
        ):
            return record
    return None
