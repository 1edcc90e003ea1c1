"""Noting which code an attempt without a snapshot starts with, before it can change any."""

import contextlib
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.owner import Owner
from gpuq.attempt.retrying import retry
from gpuq.errors import GpuqError
from gpuq.model import CodeVersion, StoredSource
from gpuq.source.changes import CodeNow, compare
from gpuq.source.stamp import stamp_of
from gpuq.store import Store

# How long a start waits for git. A later answer still reaches the run.
WAIT_S = 1.0
GIVE_UP_S = 60
# A stamp misses a script that appears in a directory with no other code, so it is trusted only this long.
REMEMBER_S = 60
MAX_REMEMBERED = 64


@dataclass(frozen=True)
class _Comparison:
    result: CodeNow
    stamp: int | None  # taken before the files were read
    at: float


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
        thread = threading.Thread(target=self._note, args=(attempt, Path(directory)), daemon=True)
        with contextlib.suppress(RuntimeError):  # no thread is to be had
            thread.start()
            thread.join(WAIT_S)

    def _note(self, attempt: LocalAttempt, root: Path) -> None:
        source, lease = attempt.options.source, attempt.lease
        try:
            now = self._compare(attempt.owner, root, source)
        except (GpuqError, OSError):
            now = CodeNow(CodeVersion() if source else None)
        if changed := now.changed:
            with contextlib.suppress(GpuqError):
                retry(lambda: self._store.runs.note_code(lease.run, lease.attempt, changed, now.warning))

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
