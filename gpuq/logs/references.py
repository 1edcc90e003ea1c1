"""Parts of a log that are in other files, so that a batch job's output is on disk once.

The log has a hole for each, and so its true size. Beside it, one file names those files and another lists the parts.
"""

import bisect
import contextlib
import json
import os
import stat
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpuq.base.files import opened
from gpuq.logs.reader import LOG_SUFFIXES

_PART = struct.Struct("<QQQII")
_CHECKED_BYTES = 256
# In place of the rest of a part that is gone. It shows as nothing, and keeps every later byte where it was.
_FILLER = b"\r"


class _Part(NamedTuple):
    start: int  # in the log
    size: int
    offset: int  # in its file
    file: int  # the line that names that
    checksum: int


def companions(log: Path) -> tuple[Path, Path]:
    """The paths of the log's list of files, and of its list of parts."""
    _, files, parts = map(log.with_suffix, LOG_SUFFIXES)
    return files, parts


class Referrer:
    """Appends parts of other files to a log by reference. It must be the log's only writer."""

    def __init__(self, log: Path, descriptor: int) -> None:
        self._log = descriptor
        self._files, self._parts = (os.open(path, os.O_RDWR | os.O_CREAT, 0o600) for path in companions(log))
        self._numbers: dict[str, int] = {}
        self._last: _Part | None = None
        self._count = 0

    def append(self, path: str, source: int, offset: int, size: int) -> None:
        """Appends a part. It is listed before the log grows, so that no reader sees a bare hole."""
        if path not in self._numbers:
            os.write(self._files, json.dumps(path).encode() + b"\n")
            self._numbers[path] = len(self._numbers)
        part, last = _Part(os.fstat(self._log).st_size, size, offset, self._numbers[path], 0), self._last
        end_of_last = last and (last.file, last.start + last.size, last.offset + last.size)
        follows = end_of_last == (part.file, part.start, offset)
        if last and follows:
            part = last._replace(size=last.size + size)
        place = self._count - 1 if follows else self._count
        os.pwrite(self._parts, _PART.pack(*part._replace(checksum=_checksum(source, part))), place * _PART.size)
        os.ftruncate(self._log, part.start + part.size)
        self._last, self._count = part, place + 1


def filled(log: Path, offset: int, data: bytes) -> bytes:
    """What was read from the log at that offset, with its holes filled."""
    whole, (files, parts) = bytearray(data), companions(log)
    with (
        contextlib.suppress(OSError, ValueError, IndexError, TypeError),
        _opened_file(files) as names,
        _opened_file(parts) as index,
    ):
        listing = os.fstat(names)
        paths = os.pread(names, listing.st_size, 0).splitlines()
        for part in _overlapping(index, offset, offset + len(data)):
            first, end = max(offset, part.start), min(offset + len(data), part.start + part.size)
            path = json.loads(paths[part.file])
            whole[first - offset : end - offset] = _read(path, listing.st_uid, part, first - part.start, end - first)
    return bytes(whole)


def _overlapping(index: int, first: int, end: int) -> Iterator[_Part]:
    def part_at(number: int) -> _Part:
        return _Part(*_PART.unpack(os.pread(index, _PART.size, number * _PART.size)))

    numbers = range(os.fstat(index).st_size // _PART.size)
    for number in numbers[max(0, bisect.bisect(numbers, first, key=lambda each: part_at(each).start) - 1) :]:
        if (part := part_at(number)).start >= end:
            return
        if part.start + part.size > first:
            yield part


def _read(path: str, owner: int, part: _Part, skipped: int, size: int) -> bytes:
    """Reads from a part, if its file belongs to whoever named it: the reader may have more rights than the job."""
    with contextlib.suppress(OSError), _opened_file(path) as source:
        is_allowed = owner in (os.geteuid(), os.fstat(source).st_uid)
        is_intact = is_allowed and _checksum(source, part) == part.checksum
        if is_intact and len(data := os.pread(source, size, part.offset + skipped)) == size:
            return data
    note = os.fsencode(f"\ngpuq: this part of the log was in {path}, which has been moved, deleted or overwritten\n")
    return note[: part.size][skipped : skipped + size].ljust(size, _FILLER)


def _checksum(source: int, part: _Part) -> int:
    """A checksum of the part's two ends."""
    size = min(part.size, _CHECKED_BYTES)
    return zlib.crc32(os.pread(source, size, part.offset) + os.pread(source, size, part.offset + part.size - size))


@contextlib.contextmanager
def _opened_file(path: str | Path) -> Iterator[int]:
    with opened(path) as descriptor:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(f"{path} is not a file")
        yield descriptor
