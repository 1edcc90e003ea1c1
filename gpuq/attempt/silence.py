"""How long an attempt has had no output, metric or change in its directory. Standard library only, for the shim."""

import collections
import contextlib
import glob
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from gpuq.linux import privileges, procs

MAX_INTERVAL_S = 30
LOOKS_PER_LIMIT = 20
# A directory of many files gets no more than this share of the time.
SCAN_SHARE = 0.05

# What an attempt writes to besides its log: paths, with all that is below them, and globs relative to `cwd`.
# `account` has the fields of the `Account` that they are read as, on a shared queue.
OwnFiles = collections.namedtuple("OwnFiles", "paths globs cwd account")


def fingerprint(files: OwnFiles) -> int:
    """A number that changes when any of the files does. Times are only compared, since a file server has its own."""
    total = 0
    with privileges.acting_as(privileges.Account(*files.account)) if files.account else contextlib.nullcontext():
        matches = (match for each in files.globs for match in glob.iglob(each, root_dir=files.cwd, recursive=True))
        left = [os.path.realpath(os.path.join(files.cwd, path)) for path in {*files.paths, *matches}]
        while left:
            path = left.pop()
            total += _fingerprint_of(path)
            with contextlib.suppress(OSError), os.scandir(path) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        left.append(entry.path)
                    else:
                        total += _fingerprint_of(entry.path)
    return total


def _fingerprint_of(path: str) -> int:
    try:
        found = os.lstat(path)
    except OSError:
        return 0
    return hash((path, found.st_size, found.st_mtime_ns))


class SilenceWatch:
    """Measures an attempt's silences, finely enough to tell when one reaches `limit_s`.

    Its other files are scanned only while its log stands still, and on a thread, since their disk may hang.
    `current_s` grows only with a finished scan, so it is never more than the truth.
    """

    def __init__(self, log: str, own_files: Callable[[], OwnFiles | None], limit_s: float, now: float) -> None:
        self._log, self._own_files = log, own_files
        self.interval_s = min(MAX_INTERVAL_S, limit_s / LOOKS_PER_LIMIT)
        self.current_s = 0.0
        self.longest_s: float | None = None  # of those that have ended. None until it shows a sign of life
        self._log_state = self._read_log_state()
        self._changed_at, self._scan_at = now, now + self.interval_s
        self._scan: threading.Thread | None = None
        self._scan_took_s = 0.0
        self._scanned: int | None = None
        self._fingerprint: int | None = None

    def step(self, now: float) -> None:
        """Looks for a sign of life. `now` is the attempt's active time, which stands still while it is frozen."""
        log_state = self._read_log_state()
        if log_state is None or log_state != self._log_state:  # nothing can be told of a log that is gone
            self._log_state = log_state
            self._note_change(now)
        if self._scan and not self._scan.is_alive():
            self._finish_scan(now)
        if self._scan is None and now >= max(self._scan_at, self._changed_at + self.interval_s):
            self._scan, self._scan_at, self._scanned = threading.Thread(target=self._run_scan, daemon=True), now, None
            with contextlib.suppress(RuntimeError):  # no thread is to be had, which counts as a scan that failed
                self._scan.start()

    def _finish_scan(self, now: float) -> None:
        if self._scanned is None or self._fingerprint is None:
            self._changed_at, self.current_s = now, 0
        elif self._scanned != self._fingerprint:
            self._note_change(now)
        else:
            self.current_s = max(0, self._scan_at - self._changed_at)
        self._scan, self._fingerprint = None, self._scanned
        self._scan_at += max(self.interval_s, self._scan_took_s / SCAN_SHARE)

    def _note_change(self, now: float) -> None:
        self.longest_s = max(self.longest_s or 0, now - self._changed_at)
        self._changed_at, self.current_s = now, 0

    def _run_scan(self) -> None:
        began = procs.uptime()
        with contextlib.suppress(OSError, RecursionError):
            self._scanned = fingerprint(files) if (files := self._own_files()) else None
        self._scan_took_s = procs.uptime() - began

    def _read_log_state(self) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            found = os.stat(self._log)
            return found.st_size, found.st_mtime_ns
        return None


class StallWatch:
    """Tells when an attempt has been silent for its `--stall`. `files` has the fields of `OwnFiles`."""

    def __init__(self, limit_s: float, log: str, files: Sequence[Any]) -> None:
        self.limit_s = limit_s
        self._silence = SilenceWatch(log, lambda: OwnFiles(*files), limit_s, 0)

    def has_stalled(self, active_s: float) -> bool:
        self._silence.step(active_s)
        return self._silence.current_s >= self.limit_s
