"""Makes what a job writes to its output files a part of the attempt's log, which `gpuq logs` and diagnosis read.

Only the beginning is copied: the log refers to the files for the rest.
The job writes straight to its files, as under Slurm, so nothing that goes wrong here can hold it up.
"""

import contextlib
import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from gpuq.logs.references import Referrer

BLOCK = 2**20
COPIED_BYTES = 4096
LOG = 1


def announce(listing: Path, path: str, descriptor: int, *, is_error: bool) -> None:
    """Asks for a file that has just been opened to be copied, from its present end on."""
    found = os.fstat(descriptor)
    if stat.S_ISREG(found.st_mode):
        with listing.open("a") as file:
            file.write(json.dumps([path, found.st_size, is_error]) + "\n")


@dataclass
class _Source:
    path: str
    descriptor: int
    offset: int
    is_error: bool


class LogMirror:
    def __init__(self, listing: Path, *, is_only_writer: bool) -> None:
        """Makes only copies unless `is_only_writer`: a reference could take the place of the job's own bytes."""
        self._may_refer = is_only_writer
        self._referrer: Referrer | None = None
        self._listing = listing.open("a+b")
        self._listing.seek(0)
        self._sources: dict[tuple[int, int], _Source] = {}

    def catch_up(self) -> None:
        """Adds to the log what the files have gained. Errors come last, so that a traceback ends it."""
        for line in self._listing.readlines():
            with contextlib.suppress(OSError, ValueError):
                self._add(*json.loads(line))
        for source in sorted(self._sources.values(), key=lambda source: source.is_error):
            with contextlib.suppress(OSError):
                size = os.fstat(source.descriptor).st_size
                if size < source.offset:
                    source.offset = 0
                while source.offset < size and (taken := self._take(source, size - source.offset)):
                    source.offset += taken

    def _take(self, source: _Source, size: int) -> int:
        room = COPIED_BYTES - os.fstat(LOG).st_size
        if self._may_refer and room <= 0:
            try:
                self._referrer = self._referrer or Referrer(Path(os.readlink(f"/proc/self/fd/{LOG}")), LOG)
                self._referrer.append(source.path, source.descriptor, source.offset, size)
            except OSError:
                self._may_refer = False
            else:
                return size
        return os.write(LOG, os.pread(source.descriptor, room if self._may_refer else BLOCK, source.offset))

    def _add(self, path: str, offset: int, is_error: bool) -> None:
        found = os.stat(path)
        is_the_log = os.path.samestat(found, os.fstat(LOG))  # as with --output=/dev/stdout
        self._may_refer &= not is_the_log
        if not is_the_log and (found.st_dev, found.st_ino) not in self._sources:
            self._sources[found.st_dev, found.st_ino] = _Source(path, os.open(path, os.O_RDONLY), offset, is_error)
