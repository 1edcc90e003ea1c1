"""Read locks on single bytes of a file that all users share. Standard library only, because the shim uses it."""

import contextlib
import fcntl
import os
import struct

_END = 2**63 - 1
_MAX_LOCKS = 1000
_FLOCK = struct.Struct("hhqqi4x")


def open_shared(path: str) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    if os.geteuid() == 0 and os.path.islink(path):  # which anybody can plant
        os.unlink(path)
    # O_CREAT is refused on another user's file in /tmp, so it comes second.
    if not os.path.lexists(path):
        with contextlib.suppress(FileExistsError):
            descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o444)
            os.fchmod(descriptor, 0o444)
            return descriptor
    return os.open(path, flags)


def locked_offsets(descriptor: int) -> list[int]:
    """The offsets that others have locked, in order. The kernel names one at a time, so both sides are searched."""
    found: list[int] = []
    unseen = [(0, _END)]
    while unseen and len(found) < _MAX_LOCKS:
        start, end = unseen.pop()
        if start < end:
            query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
            kind, _, offset, length, _ = _FLOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, query))
            if kind != fcntl.F_UNLCK:
                found.append(offset)
                unseen += [(offset + (length or _END), end), (start, offset)]
    return sorted(found)


class ByteLock:
    """Locks on some bytes, until released or every copy of the descriptor is closed. A given descriptor holds them."""

    def __init__(self, path: str, offsets: list[int], descriptor: int | None = None) -> None:
        self.path, self.offsets = path, offsets
        self.descriptor = self._take() if descriptor is None else descriptor

    def refresh(self) -> None:
        """Keeps the file from being aged out of /tmp, and locks anew if it has been deleted or replaced."""
        with contextlib.suppress(OSError):
            if os.path.lexists(self.path) and os.path.samestat(os.lstat(self.path), os.fstat(self.descriptor)):
                os.pread(self.descriptor, 1, 0)  # all that a user who does not own it can do to its times
                os.utime(self.descriptor)
            else:
                self.descriptor, old = self._take(), self.descriptor
                os.close(old)

    def release(self) -> None:
        """Releases the locks, also for whoever has a copy of the descriptor."""
        fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_UNLCK, os.SEEK_SET, 0, 0, 0))

    def close(self) -> None:
        os.close(self.descriptor)

    def _take(self) -> int:
        descriptor = open_shared(self.path)
        try:
            for offset in self.offsets:
                fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, offset, 1, 0))
        except OSError:
            os.close(descriptor)
            raise
        # systemd-tmpfiles spares a file that has this kind of lock, and takes it itself while it looks.
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return descriptor
