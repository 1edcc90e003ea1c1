"""How far the freeze or thaw of an attempt has come. Standard library only, because the shim uses it.

The journal lies beside the attempt's record, which has the shim as its only writer. Each line is a whole entry, and
the last that can be read stands. A step is written before it is taken, by whoever holds the file's lock. Nothing is
synced: a host that loses its cache loses the processes too.
"""

import collections
import contextlib
import enum
import fcntl
import json
import os
from collections.abc import Iterator

from gpuq.linux import procs
from gpuq.linux.procs import Process

_TAIL_BYTES = 2**16


class Step(enum.StrEnum):
    RUNNING = enum.auto()
    LOCKING = enum.auto()
    CHECKPOINTING = enum.auto()
    SUSPENDING = enum.auto()  # all its processes get STOP
    FROZEN = enum.auto()
    WAKING = enum.auto()  # its GPU process gets CONT, since that does the copying
    RESTORING = enum.auto()
    RESUMING = enum.auto()  # CUDA is unlocked, and all its processes get CONT
    # Nothing follows these.
    ENDING = enum.auto()  # its shim has begun to stop it
    LOST = enum.auto()  # the driver can't bring it back
    ABANDONED = enum.auto()  # it is to end without a thaw


FINAL_STEPS = (Step.ENDING, Step.LOST, Step.ABANDONED)
SETTLED_STEPS = (Step.RUNNING, Step.FROZEN, *FINAL_STEPS)


class Entry(
    collections.namedtuple(
        "Entry",
        "step paused_at paused_s gpu_process size_mib room_mib already_suspended why",
        defaults=(Step.RUNNING, None, 0.0, None, 0, {}, (), None),
    )
):
    step: Step
    paused_at: float | None  # seconds since boot, from a freeze's first step to its thaw's last
    paused_s: float  # in earlier freezes
    gpu_process: Process | None
    size_mib: int  # of GPU memory that goes to the host
    room_mib: dict[str, int]  # the free memory that a thaw needs, by the GPU's UUID
    already_suspended: tuple[Process, ...]  # by somebody else, so a thaw leaves them so
    why: str | None  # it was lost

    @property
    def is_paused(self) -> bool:
        return self.paused_at is not None

    @property
    def holds_gpus(self) -> bool:
        return self.step not in (Step.FROZEN, Step.ABANDONED)

    def total_paused_s(self) -> float:
        """The time so far that counts towards no limit."""
        return self.paused_s + (0 if self.paused_at is None else procs.uptime() - self.paused_at)

    def unpaused(self, step: Step, why: str | None = None) -> "Entry":
        """The entry that ends this freeze. It names the GPU process only if that is left without its memory."""
        stranded = None if step is Step.RUNNING else self.gpu_process
        return Entry(step, paused_s=self.total_paused_s(), gpu_process=stranded, why=why)


def path_of(record: str) -> str:
    return f"{record}.freeze"


def read(record: str, last_known: Entry | None = None) -> Entry:
    """The last entry. Without one, the attempt is running, unless the file has been lost since `last_known`."""
    with contextlib.suppress(OSError), open(path_of(record), "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for line in reversed(file.read(_TAIL_BYTES).splitlines()):
            with contextlib.suppress(ValueError, TypeError, KeyError):  # a full disk can leave part of a line
                return _parse(line)
    return last_known or Entry()


def _parse(line: bytes) -> Entry:
    """Shims outlive upgrades, so fields that this version does not know are dropped."""
    fields = json.loads(line)
    entry = Entry(**{name: fields[name] for name in Entry._fields})
    return entry._replace(
        step=Step(entry.step),
        gpu_process=entry.gpu_process and Process(*entry.gpu_process),
        already_suspended=tuple(Process(*each) for each in entry.already_suspended),
    )


class Journal:
    """The journal of an attempt, with its lock held."""

    def __init__(self, record: str, descriptor: int) -> None:
        self.descriptor = descriptor
        self.entry = read(record)

    def write(self, entry: Entry) -> None:
        """Raises OSError if the disk is full, and the last entry then stands."""
        line = b"\n" + json.dumps(entry._asdict()).encode()
        while line:
            line = line[os.write(self.descriptor, line) :]
        self.entry = entry

    def advance(self, step: Step) -> None:
        self.write(self.entry._replace(step=step))


@contextlib.contextmanager
def locked(record: str) -> Iterator[Journal]:
    """Raises BlockingIOError if another has the lock. It lasts until every copy of the descriptor is closed."""
    descriptor = os.open(path_of(record), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield Journal(record, descriptor)
    finally:
        os.close(descriptor)


def give_up_thaw(record: str) -> None:
    """Lets the shim end a frozen attempt where it is. It does nothing to any other."""
    if read(record).step is Step.FROZEN:
        with contextlib.suppress(OSError), locked(record) as journal:
            if journal.entry.step is Step.FROZEN:
                journal.write(journal.entry.unpaused(Step.ABANDONED))


def begin_ending(record: str) -> bool:
    """Rules out any later freeze, which would use up the run's grace. False if it is frozen, or about to be."""
    try:
        with locked(record) as journal:
            if journal.entry.step is Step.RUNNING:
                journal.advance(Step.ENDING)
    except BlockingIOError:
        return False
    except OSError:
        pass  # a disk that takes no entry lets no freeze begin either
    return not read(record).is_paused
