"""The logs of a run's attempts, read as one, in bounded memory."""

import itertools
import os
from pathlib import Path

from gpuq.base import files
from gpuq.errors import GpuqError

BLOCK = 256 * 1024
MAX_TAIL_BYTES = 16 * 2**20
# An attempt's log, and the two files of its references.
LOG_SUFFIXES = (".log", ".files", ".parts")


def read_at(path: Path, offset: int, size: int) -> bytes:
    """Up to `size` bytes of one attempt's log."""
    return with_references(path, offset, files.read_from(path, offset, size))


def with_references(path: Path, offset: int, data: bytes) -> bytes:
    """Fills the holes in bytes of a log from the files that it refers to."""
    if b"\0" not in data:
        return data
    from gpuq.logs import references  # only a batch job's log has any

    return references.filled(path, offset, data)


def read_end(path: Path, size: int) -> bytes:
    """A log's last bytes; none if it can't be read. Opening a pipe that stands in its place would never return."""
    try:
        return read_at(path, max(0, files.size_of(path) - size), size) if path.is_file() else b""
    except OSError:
        return b""


def _readable_size(path: Path) -> int:
    try:
        if path.exists() and not path.is_file():
            raise GpuqError(f"the log {path} can't be read: it is not a file")
        with open(path, "rb") as file:
            return os.fstat(file.fileno()).st_size
    except FileNotFoundError:
        return 0
    except OSError as error:
        raise GpuqError(f"the log {path} can't be read: {error.strerror}") from None


class Log:
    def __init__(self, paths: list[Path]) -> None:
        self._parts = [(path, _readable_size(path)) for path in paths]
        self.size = sum(size for _, size in self._parts)

    @property
    def starts(self) -> list[int]:
        """The byte at which each attempt begins."""
        return list(itertools.accumulate((size for _, size in self._parts), initial=0))[:-1]

    def has_grown(self) -> bool:
        return any(files.size_of(path) != size for path, size in self._parts[-1:])

    def read(self, offset: int, most: int = BLOCK) -> bytes:
        data = b""
        for path, size in self._parts:
            if offset < size and len(data) < most:
                data += read_at(path, offset, min(size - offset, most - len(data)))
            offset = max(0, offset - size)
        return data

    def tail_offset(self, lines: int) -> int:
        """Where the last lines begin, looking back 16 MiB at most."""
        if not lines:
            return self.size
        floor = max(0, self.size - MAX_TAIL_BYTES)
        end = self.size - 1  # a newline in the last byte ends a line and begins none
        while end > floor:
            start = max(floor, end - BLOCK)
            block = self.read(start, end - start)
            position = len(block)
            while (position := block.rfind(b"\n", 0, position)) >= 0:
                lines -= 1
                if not lines:
                    return start + position + 1
            end = start
        return floor
