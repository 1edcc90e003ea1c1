"""Taking turns on a GPU with the other gpuq queues of this machine.

Each GPU has one empty file that every user can read. A queue says "I am on this GPU" or "I have waited
since t" with a read lock on one byte, whose offset is the message. So nothing needs root or a write, and
a lock ends with its last holder: the shim inherits it, which makes it outlive the worker.

An offset is 2 bits for the kind of message, 37 for its value and 24 for the queue. Other users may run other
versions of gpuq, so that layout must stay.
"""

import contextlib
import enum
import os
from collections.abc import Iterator

from gpuq.base import settings
from gpuq.errors import GpuqError
from gpuq.linux import procs
from gpuq.linux.byte_lock import ByteLock, locked_offsets, open_shared
from gpuq.model import OtherQueue

_TAG_BITS = 24
_VALUE_BITS = 37
_TICKS_PER_S = 100
# A worker that was stopped with Ctrl-Z keeps its locks, and must not keep the GPU idle.
HEARTBEAT_LASTS_S = 8


class _Kind(enum.IntEnum):
    HOLDER = 0  # the uid of a queue that is on the GPU
    TICKET = 1  # since when a queue has waited
    HEARTBEAT = 2  # when that queue last said so
    WAITER = 3  # its uid


def ticket_now() -> int:
    return int(procs.uptime() * _TICKS_PER_S)


class GpuLock:
    def __init__(self, uuid: str, store_id: str) -> None:
        self._path = str(settings.lock_directory() / f"gpuq-{uuid.replace('/', '-')}.lock")
        self._tag = int(store_id, 16) % 2**_TAG_BITS
        self._place: ByteLock | None = None

    def taken(self) -> OtherQueue | None:
        """The queue that keeps this one from starting a run on the GPU now."""
        holders, tickets, heartbeats, waiters = self._read()
        for tag, uid in holders.items():
            if tag != self._tag:
                return OtherQueue(settings.user(uid))
        # A heartbeat can be missed just as it is renewed, so only an old one counts against its queue.
        now = ticket_now()
        line = [tag for tag in tickets if now - heartbeats.get(tag, now) < HEARTBEAT_LASTS_S * _TICKS_PER_S]
        first = min(line, key=lambda tag: (tickets[tag], tag), default=self._tag)
        if first == self._tag:
            return None
        return OtherQueue(settings.user(waiters[first]) if first in waiters else None, is_waiting=True)

    def is_held(self) -> bool:
        """Whether a run of this queue is on the GPU."""
        return self._tag in self._read()[_Kind.HOLDER]

    def hold(self) -> ByteLock:
        """Holds the GPU whoever waits for it: for a run that is on it already."""
        return self._lock({_Kind.HOLDER: os.getuid()})

    def acquire(self) -> ByteLock | None:
        """Holds the GPU, unless it is another queue's turn.

        Locking before looking means that of two queues that try at once, at least one sees the other.
        """
        lock = self.hold()
        with contextlib.ExitStack() as undo:
            undo.callback(lock.close)
            if self.taken():
                return None
            undo.pop_all()
        return lock

    def wait_since(self, ticket: int | None) -> None:
        """Joins the line of queues that wait for the GPU, or leaves it. A place lapses unless this is repeated."""
        old, self._place = self._place, None
        try:
            if ticket is not None:
                self._place = self._lock(
                    {_Kind.WAITER: os.getuid(), _Kind.HEARTBEAT: ticket_now(), _Kind.TICKET: ticket}
                )
        finally:
            if old:
                old.close()

    def _lock(self, messages: dict[_Kind, int]) -> ByteLock:
        offsets = [(kind << _VALUE_BITS | value) << _TAG_BITS | self._tag for kind, value in messages.items()]
        with self._errors_with_path():
            return ByteLock(self._path, offsets)

    def _read(self) -> list[dict[int, int]]:
        """For each kind of message, what each queue says."""
        said: list[dict[int, int]] = [{} for _ in _Kind]
        with self._errors_with_path():
            descriptor = open_shared(self._path)
            try:
                offsets = locked_offsets(descriptor)
            finally:
                os.close(descriptor)
        for offset in offsets:
            message, tag = divmod(offset, 2**_TAG_BITS)
            kind, value = divmod(message, 2**_VALUE_BITS)
            said[kind][tag] = value
        return said

    @contextlib.contextmanager
    def _errors_with_path(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise GpuqError(
                f"can't use the GPU's lock {self._path}: {error.strerror}. "
                "GPUQ_LOCK_DIR must be a local directory that every user can write to"
            ) from None
