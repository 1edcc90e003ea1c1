"""Taking turns on a card with the other gpuq queues of this machine.

Each card has one empty file that every user can read. A queue says "I am on this card" or "I have waited
since t" with a read lock on one byte, whose offset is the message. So nothing needs root or a write, and
a lock ends with its last holder: the shim inherits it, which makes it outlive the worker.
"""

import fcntl
import os
import struct
import time

from gpuq import settings
from gpuq.errors import GpuqError

_TAG_BITS = 24
_WAITING = 2**62
_END = 2**63 - 1
_FLOCK = struct.Struct("hhqqi4x")


def ticket_now() -> int:
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * 1000)


class CardLock:
    def __init__(self, uuid: str, store_id: str) -> None:
        self._path = settings.lock_directory() / f"gpuq-{uuid.replace('/', '-')}.lock"
        self._tag = int(store_id, 16) % 2**_TAG_BITS
        self._ticket: tuple[int, int] | None = None

    def taken(self) -> str | None:
        """Why this queue may not start a run on the card now."""
        descriptor = self._open()
        try:
            return self._taken(descriptor)
        finally:
            os.close(descriptor)

    def hold(self) -> int:
        """A descriptor that holds the card whoever waits for it: for a run that is on it already."""
        return self._lock(os.getuid() << _TAG_BITS | self._tag)

    def acquire(self) -> int | None:
        """A descriptor that holds the card, or None if it is another queue's turn.

        Locking before looking means that of two queues that try at once, at least one sees the other.
        """
        descriptor = self.hold()
        if self._taken(descriptor):
            os.close(descriptor)
            return None
        return descriptor

    def wait_since(self, ticket: int | None) -> None:
        """Joins the line of queues that wait for the card, or leaves it."""
        old = self._ticket
        if ticket != (old and old[0]):
            self._ticket = None if ticket is None else (ticket, self._lock(_WAITING | ticket << _TAG_BITS | self._tag))
            if old:
                os.close(old[1])

    def _taken(self, descriptor: int) -> str | None:
        for offset in _locks(descriptor, 0, _END):
            if offset >= _WAITING:
                return None if self._is_ours(offset) else "promised to another gpuq queue, which has waited longer"
            if not self._is_ours(offset):
                return f"in use by another gpuq queue, of user {settings.user(offset >> _TAG_BITS)}"
        return None

    def _is_ours(self, offset: int) -> bool:
        return bool(offset % 2**_TAG_BITS == self._tag)

    def _lock(self, offset: int) -> int:
        descriptor = self._open()
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, offset, 1, 0))
        # systemd-tmpfiles spares a file that has this kind of lock.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return descriptor

    def _open(self) -> int:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            # O_CREAT is refused on another user's file in /tmp, so it comes second.
            if not os.path.lexists(self._path):
                try:
                    descriptor = os.open(self._path, flags | os.O_CREAT | os.O_EXCL, 0o444)
                    os.fchmod(descriptor, 0o444)
                    return descriptor
                except FileExistsError:
                    pass
            return os.open(self._path, flags)
        except OSError as error:
            raise GpuqError(
                f"can't open the GPU's lock {self._path}: {error.strerror}. "
                "GPUQ_LOCK_DIR must be a directory that every user can write to"
            ) from None


def _locks(descriptor: int, start: int, end: int) -> list[int]:
    """The locked offsets in order. The kernel names one lock at a time, so look on both sides of each."""
    if start >= end:
        return []
    query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
    kind, _, offset, length, _ = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, query))
    if kind == fcntl.F_UNLCK:
        return []
    return [*_locks(descriptor, start, offset), offset, *_locks(descriptor, offset + (length or _END), end)]
