"""A shim's side of its record. Standard library only."""

import contextlib
import fcntl
import json
import os
import time


class RecordWriter:
    """Remembers all that it has written, so that it can put back a record that is damaged or deleted."""

    def __init__(self, descriptor: int, path: str) -> None:
        self._path = path
        self._descriptors = [descriptor]  # the first, and each that has replaced it: a worker may follow any
        self._text = os.pread(descriptor, 4096, 0)

    def note(self, **facts: object) -> None:
        """Adds a line of facts. What a full disk refuses is written later: the leading newline cuts off its remains."""
        line = b"\n" + json.dumps(facts).encode()
        self._text += line
        for descriptor in self._descriptors:
            _append(descriptor, line)

    def flush(self) -> None:
        """Waits out a full disk, until all that was noted is in the record."""
        while not all(map(self._complete, self._descriptors)):
            time.sleep(0.5)

    def repair(self) -> None:
        for descriptor in self._descriptors:
            self._complete(descriptor)
        with contextlib.suppress(OSError):
            for path, mode in ((os.path.dirname(self._path), 0o700), (self._path, 0o600)):
                if os.path.exists(path) and not os.access(path, mode >> 6):
                    os.chmod(path, mode)
            if not (os.path.exists(self._path) and os.path.samestat(os.stat(self._path), self._stat())):
                self._replace()

    def close(self) -> None:
        """Unlocks the record, and then syncs it. The worker need not wait: the store makes the outcome durable."""
        for descriptor in self._descriptors:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.fsync(self._descriptors[-1])
        os.fsync(os.open(os.path.dirname(self._path), os.O_RDONLY))

    def _complete(self, descriptor: int) -> bool:
        size, length = os.fstat(descriptor).st_size, len(self._text)
        is_whole = os.pread(descriptor, length, max(0, size - length)) == self._text
        return is_whole or _append(descriptor, b"\n" + self._text)

    def _stat(self) -> os.stat_result:
        return os.fstat(self._descriptors[-1])

    def _replace(self) -> None:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(self._path), 0o700)
        draft = f"{self._path}.new"
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, self._text)
            if os.path.isdir(self._path):
                os.rename(self._path, f"{self._path}.damaged-{os.urandom(4).hex()}")
            os.rename(draft, self._path)
        except OSError:
            os.close(descriptor)
            raise
        self._descriptors.append(descriptor)


def _append(descriptor: int, data: bytes) -> bool:
    try:
        return os.write(descriptor, data) == len(data)
    except OSError:
        return False
