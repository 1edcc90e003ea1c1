"""Noting which code an attempt without a snapshot starts with, before it can change any."""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.owner import Owner
from gpuq.attempt.retrying import retry
from gpuq.errors import GpuqError
from gpuq.model import CodeVersion, StoredSource
from gpuq.source.changes import CodeNow, compare, was_so_at
from gpuq.source.stamp import stamp_of
from gpuq.source.version import submitted_version
from gpuq.store import Store

# How long a start waits for git. A later answer counts if the files are older than the start.
WAIT_S = 1.0
GIVE_UP_S = 60
# A stamp misses a script that appears in a directory with no other code, so it is trusted only this long.
REMEMBER_S = 60
MAX_REMEMBERED = 64
EDITED_MEANWHILE = "its code is not known: git was slow, and the code changed about when it started. Use --snapshot"


@dataclass(frozen=True)
class _Comparison:
    result: CodeNow
    stamp: int | None  # taken before the files were read
    at: float


@dataclass
class _Start:
    """Settles which came first: git's answer, or the start of the command."""

    mutex: threading.Lock = field(default_factory=threading.Lock)
    at: float | None = None
    is_answered: bool = False


class CodeCheck:
    """Compares a directory's code with its submit's. git is slow, so it is asked again only after a change."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._latest: dict[object, _Comparison] = {}

    def before_start(self, attempt: LocalAttempt) -> None:
        source = attempt.options.source
        directory = source.root if source else attempt.options.cwd
        if attempt.tree or directory is None:
            return
        start = _Start()
        thread = threading.Thread(target=self._check, args=(attempt, Path(directory), start), daemon=True)
        with contextlib.suppress(RuntimeError):  # no thread is to be had
            thread.start()
            thread.join(WAIT_S)
        with start.mutex:
            start.at = time.time()
            if source and not start.is_answered:  # or else it would seem to run what was submitted
                self._note(attempt, CodeVersion())

    def _check(self, attempt: LocalAttempt, root: Path, start: _Start) -> None:
        source = attempt.options.source
        try:
            now = self._compare(attempt.owner, root, source)
        except (GpuqError, OSError):
            now = CodeNow(CodeVersion() if source else None)
        with start.mutex:
            start.is_answered, started_at = True, start.at
        if started_at is None:
            if now.changed:
                self._note(attempt, now.changed, now.warning)
        elif now.files:
            with attempt.owner.acting():
                held_then = was_so_at(started_at, now, root, source)
            if held_then:
                self._note(attempt, now.changed or submitted_version(source), now.warning)
            else:
                self._note(attempt, CodeVersion(), EDITED_MEANWHILE)

    def _note(self, attempt: LocalAttempt, code: CodeVersion, warning: str | None = None) -> None:
        with contextlib.suppress(GpuqError):
            retry(lambda: self._store.runs.note_code(attempt.lease.run, attempt.lease.attempt, code, warning))

    def _compare(self, owner: Owner, root: Path, source: StoredSource | None) -> CodeNow:
        key, stamp = (owner.account and owner.account.uid, root, source), None
        if latest := self._latest.get(key):
            with owner.acting():
                stamp = stamp_of(root, latest.result.files)
            if stamp is not None and stamp == latest.stamp and time.monotonic() < latest.at + REMEMBER_S:
                return latest.result
        result = owner.calling(compare, GIVE_UP_S)(root, source)
        if len(self._latest) >= MAX_REMEMBERED:
            self._latest.clear()
        self._latest[key] = _Comparison(result, stamp, time.monotonic())
        return result
