"""Whether this worker can start anything at all. While it can't, it takes no run, and so spends none."""

import errno
import os
import shutil
import tempfile
import time
from pathlib import Path

from gpuq.attempt.retrying import DISK_FULL, SHORTAGES
from gpuq.base import files
from gpuq.base.settings import Home

MIN_FREE_BYTES = 256 * 1024
# Ending an attempt takes some too.
SPARE_DESCRIPTORS = 8
COOL_DOWN_S = 2.0


def require_spare_descriptors() -> None:
    opened = []
    try:
        for _ in range(SPARE_DESCRIPTORS):
            opened.append(os.open(os.devnull, os.O_RDONLY))
    finally:
        for descriptor in opened:
            os.close(descriptor)


def prepare_directory(home: Home, directory: Path) -> None:
    """Makes each level below the state directory, but never that itself: deleting it ends the queue."""
    if directory.parent != home.path:
        prepare_directory(home, directory.parent)
    files.repair_directory(directory)


class HostCheck:
    def __init__(self, home: Home, store_id: str) -> None:
        self._home = home
        self._directories = (home.attempts, home.log(store_id, 0, 0).parent, home.trees)
        self._trouble: str | None = None
        self._until = 0.0

    def trouble(self) -> str | None:
        """Why this host can start no run, if it can't. It writes to the disk only while some trouble lasts."""
        if shutil.disk_usage(self._home.path).free < MIN_FREE_BYTES:
            return f"the disk of {self._home.path} is full"
        if self._trouble and time.monotonic() >= self._until:
            self._trouble = self._probe()
        return self._trouble

    def report(self, trouble: str) -> None:
        self._trouble, self._until = trouble, time.monotonic() + COOL_DOWN_S

    def report_if_hosts_fault(self, error: OSError, *, is_members: bool = False) -> bool:
        """Returns whether a start failed by the host's fault, in which case that is now its trouble.

        A member's files may be on any disk, and under a quota of their own.
        """
        is_shortage = error.errno in SHORTAGES and not (is_members and error.errno in DISK_FULL)
        trouble = self._probe() or (_describe(error) if is_shortage else None)
        if trouble:
            self.report(trouble)
        return trouble is not None

    def _probe(self) -> str | None:
        for directory in self._directories:
            try:
                require_spare_descriptors()
                prepare_directory(self._home, directory)
                with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
                    file.write(b".")
            except OSError as error:
                return _describe(error, directory)
        return None


def _describe(error: OSError, directory: Path | None = None) -> str:
    if error.errno == errno.EMFILE:
        return "its worker has too few file descriptors left: raise `ulimit -n` for it"
    return f"{directory} can't be written to: {error.strerror}" if directory else f"no run can start: {error.strerror}"
