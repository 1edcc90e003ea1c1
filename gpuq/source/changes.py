"""Whether the code on this host is still what was submitted."""

import os
from dataclasses import dataclass
from pathlib import Path

from gpuq.base.text import some
from gpuq.errors import GpuqError
from gpuq.model import CodeVersion, StoredSource
from gpuq.source import git, state
from gpuq.source.stamp import is_unchanged_since
from gpuq.source.state import Blobs, CodeState, Fingerprint
from gpuq.source.version import ID_DIGITS, submitted_version

MAX_NAMED = 5


@dataclass(frozen=True)
class CodeNow:
    """A directory's code, beside what was submitted."""

    changed: CodeVersion | None  # None if its code and its commit are those submitted
    warning: str | None = None
    files: tuple[str, ...] = ()  # whose change would change this


def compare(root: Path, submitted: StoredSource | None) -> CodeNow:
    """Compares a directory's code with what was submitted. Raises GpuqError or OSError if it can't be read."""
    now, before = state.read(root, git.WORKER_WAIT_S), submitted_version(submitted)
    if now is None:
        return CodeNow(CodeVersion() if submitted else None)
    code = state.only_code(now.blobs)
    version = CodeVersion(state.digest(code)[:ID_DIGITS], now.commit, now.is_dirty)
    # Data that earlier runs have written since the submit does not make the same code dirty.
    is_same = (version.id, version.commit) == (before.id, before.commit)
    warning = _warning_of_change(submitted, now) if submitted else None
    return CodeNow(None if is_same else version, warning, tuple(code))


def was_so_at(moment: float, now: CodeNow, root: Path, submitted: StoredSource | None) -> bool:
    """Whether a comparison surely held at an earlier time of day too."""
    if now.changed is None:  # git's own files change whenever a tracker or an editor asks it
        return is_unchanged_since(moment, root, now.files, with_commit=False)
    if any(os.path.isdir(root / name) for name in now.files):  # a submodule, whose own time says nothing of its files
        return False
    fingerprint = Fingerprint.loads(submitted.digest) if submitted else None
    uncommitted_then = (fingerprint and fingerprint.uncommitted) or ()  # git names none of these that is gone
    return is_unchanged_since(moment, root, {*now.files, *uncommitted_then}, with_commit=True)


def _warning_of_change(submitted: StoredSource, now: CodeState) -> str | None:
    """Says that the code has changed, and names the files where they can be told. None if it has not."""
    fingerprint = Fingerprint.loads(submitted.digest)
    if fingerprint is None or fingerprint.code == state.digest(state.only_code(now.blobs)):
        return None
    details = []
    if fingerprint.uncommitted is not None and (committed := _committed(submitted)) is not None:
        names = _changed_code(committed | fingerprint.uncommitted, now.blobs)
        if not names:  # the digest was taken of other kinds of files
            return None
        details.append(some(names, MAX_NAMED))
    if submitted.commit and now.commit and now.commit != submitted.commit:
        details.append(f"commit {submitted.commit[:8]} then, {now.commit[:8]} now")
    which = f" ({'; '.join(details)})" if details else ""
    return f"the code in {submitted.root} changed between submit and start{which}: --snapshot would have frozen it"


def _committed(submitted: StoredSource) -> Blobs | None:
    """The files of the submitted commit; None if this host does not have it."""
    if submitted.commit is None:
        return {}
    arguments = ["ls-tree", "-r", "-z", "--end-of-options", submitted.commit]
    try:
        (listing,) = git.run(Path(submitted.root), arguments, wait_s=git.WORKER_WAIT_S)
    except (GpuqError, OSError):
        return None
    described = (entry.partition("\t") for entry in git.entries(listing))
    return {name: description.rpartition(" ")[2] for description, _, name in described}


def _changed_code(before: Blobs, after: Blobs) -> list[str]:
    before, after = state.abbreviated(state.only_code(before)), state.abbreviated(state.only_code(after))
    return sorted(name for name in before | after if before.get(name, "") != after.get(name, ""))
