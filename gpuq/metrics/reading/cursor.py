"""Following one file as it grows, a block at a time, and noticing when it is written anew."""

import enum
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from gpuq.base import files
from gpuq.logs.reader import with_references
from gpuq.metrics.reading import event_files, json_lines
from gpuq.metrics.reading.csv_rows import CsvReader
from gpuq.metrics.reading.output.log_lines import LogReader
from gpuq.metrics.reports import Place, Reading, Source

BLOCK = 32 * 1024
MAX_LINE = 512 * 1024
FINGERPRINT_BYTES = 512


class Writer(enum.Enum):
    """What has become of the attempt that writes a file. It decides what a last line with no newline is worth."""

    RUNNING = enum.auto()
    EXITED = enum.auto()
    KILLED = enum.auto()


@dataclass
class Cursor:
    """How far a file has been read, and what its reader must remember to go on from there."""

    place: Place  # of its values, but for their names
    number: int
    offset: int = 0
    fingerprint: int = 0
    rewrites: int = 0
    is_in_overlong_line: bool = False
    fold: str | None = None
    writers: int = 0
    log: LogReader | None = None
    csv: CsvReader | None = None
    modified_at: float | None = None  # the file's time when it was last read, by which that block had been written

    @property
    def source(self) -> Source:
        return self.place.source

    def finish(self, writer: Writer) -> list[Reading]:
        """What could not be reported until the file was whole."""
        if self.log:
            return list(self.log.passes.finish(was_killed=writer is Writer.KILLED))
        return list(self.csv.finish(self.place)) if self.csv else []

    def read(self, path: Path, writer: Writer, wanted: str | None) -> list[Reading] | None:
        """The next block's reports; None if there is no more for now. Raises OSError."""
        with files.opened(path) as descriptor:
            _check_reachable(descriptor)
            status = os.fstat(descriptor)
            end, self.modified_at = status.st_size, round(status.st_mtime, 3)
            as_found = _fingerprint(descriptor, end)
            if _fingerprint(descriptor, self.offset) != self.fingerprint:
                self._start_over()
            if self.csv and self.csv.has_given_up:
                return None
            reports = self._read_block(descriptor, path, end, writer, wanted)
            if reports is not None and _fingerprint(descriptor, end) != as_found:  # written anew while it was read
                self._start_over()
                return []
            return reports

    def _read_block(
        self, descriptor: int, path: Path, end: int, writer: Writer, wanted: str | None
    ) -> list[Reading] | None:
        available = max(0, end - self.offset)
        for size in BLOCK, MAX_LINE:
            data = os.pread(descriptor, min(size, available), self.offset)
            if self.source is Source.LOG:
                data = with_references(path, self.offset, data)
            if self.source is Source.EVENTS:
                reports, used = event_files.read(data, available, self.place, str(path.parent))
            else:
                reports, used = self._read_lines(data, writer if len(data) < size else Writer.RUNNING, wanted)
            if used:
                self.offset += used
                self.fingerprint = _fingerprint(descriptor, self.offset)
                return reports
        return None

    def _start_over(self) -> None:
        self.offset, self.fingerprint, self.is_in_overlong_line = 0, 0, False
        self.log, self.csv = self.log and LogReader(), self.csv and CsvReader(self.csv.is_named)
        self.rewrites += 1

    def _read_lines(self, data: bytes, writer: Writer, wanted: str | None) -> tuple[list[Reading], int]:
        used = _end_of_lines(data) if writer is Writer.RUNNING else len(data)
        if not used:
            if len(data) < MAX_LINE:
                return [], 0
            self.is_in_overlong_line = True
            return [], len(data)
        lines = data[:used]
        if self.is_in_overlong_line:
            lines, self.is_in_overlong_line = lines[len(lines.splitlines()[0]) :], False
        if writer is Writer.EXITED:
            lines += b"\n"
        if self.log:
            return list(self.log.read(lines, wanted, self.modified_at)), used
        if self.csv:
            return list(self.csv.read(lines, self.place, wanted)), used
        return list(json_lines.read(lines, self.place)), used


def _check_reachable(descriptor: int) -> None:
    """Refuses a file that its own path does not lead to, such as another's through a link into /proc/self/fd."""
    if not os.path.samestat(os.fstat(descriptor), os.stat(os.readlink(f"/proc/self/fd/{descriptor}"))):
        raise FileNotFoundError


def _end_of_lines(data: bytes) -> int:
    """Where the whole lines end. A last carriage return may be half of a CRLF, so it does not count yet."""
    return max(data.rfind(b"\n"), data.rstrip(b"\r").rfind(b"\r")) + 1


def _fingerprint(descriptor: int, offset: int) -> int:
    """A checksum of the first and the last bytes before the offset."""
    size = min(offset, FINGERPRINT_BYTES)
    return zlib.crc32(os.pread(descriptor, size, 0) + os.pread(descriptor, size, offset - size))
