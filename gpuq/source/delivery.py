"""Putting files into a user's directory, so that a full disk or a kill at any step leaves every name with a whole file.

First each file is copied and synced under a hidden name beside its target. Only when all are there does a rename put
each in place, so a disk that fills never leaves a checkpoint half old and half new. The sources are not touched, and
after a kill the same call finishes the work.
"""

import contextlib
import errno
import filecmp
import hashlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpuq.base import files

# What FAT, and some network and FUSE file systems, say to a hard link.
_NO_HARD_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)


@dataclass(frozen=True)
class Transfer:
    source: Path
    target: Path
    link: str | None = None  # set if the target is to be a symbolic link, to this
    must_copy: bool = False  # the source is a file of the user's, which a hard link would mark as changed


def deliver(transfers: Sequence[Transfer], may_replace: Callable[[Transfer], bool], tag: str, label: str) -> list[Path]:
    """Gives each target its content, in order. Returns the names that were taken where a target had to stay.

    Such a name has `label` before its suffix. `tag` sets the hidden names apart from those of any other delivery.
    """
    drafts = {transfer: _draft_path(transfer.target, tag) for transfer in transfers}
    try:
        for transfer, draft in drafts.items():
            _write_draft(transfer, draft)
        places = {transfer: _put_in_place(transfer, draft, may_replace, label) for transfer, draft in drafts.items()}
    except OSError:
        _remove_drafts(drafts)
        raise
    _remove_drafts(drafts)
    for directory in {transfer.target.parent for transfer in transfers}:
        with contextlib.suppress(OSError):  # not every file system can, and not every directory may be read
            files.sync_directory(directory)
    return [place for transfer, place in places.items() if place != transfer.target]


def _draft_path(target: Path, tag: str) -> Path:
    """The hidden name beside a target. It has a fixed length, since the target's may be the most that is allowed."""
    return target.with_name(f".gpuq-{tag}-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}")


def _remove_drafts(drafts: dict[Transfer, Path]) -> None:
    for draft in drafts.values():
        for path in (draft, draft.with_suffix(".part")):
            with contextlib.suppress(OSError):
                path.unlink()


def _write_draft(transfer: Transfer, draft: Path) -> None:
    """Writes and syncs the draft, unless an earlier try has. That one is whole, since it gets its name last."""
    if os.path.lexists(draft):
        return
    draft.parent.mkdir(parents=True, exist_ok=True)
    if transfer.link is not None:
        draft.symlink_to(transfer.link)
        return
    part = draft.with_suffix(".part")
    part.unlink(missing_ok=True)
    if transfer.must_copy or not _try_hard_link(transfer.source, part):
        _copy(transfer.source, part)
    with part.open("rb") as file:
        os.fsync(file.fileno())
    part.rename(draft)


def _try_hard_link(source: Path, name: Path) -> bool:
    try:
        os.link(source, name)
    except OSError:  # as across file systems. If the trouble is another, the copy meets it too
        return False
    return True


def _copy(source: Path, copy: Path) -> None:
    """Copies a file. Nobody else can read the copy until it has the source's mode."""
    copy.touch(0o600, exist_ok=False)
    shutil.copyfile(source, copy)
    with contextlib.suppress(PermissionError):  # a file system that keeps no modes or times
        shutil.copystat(source, copy)


def _put_in_place(transfer: Transfer, draft: Path, may_replace: Callable[[Transfer], bool], label: str) -> Path:
    if os.path.lexists(transfer.target) and may_replace(transfer):
        return draft.replace(transfer.target)
    return next(name for name in _names(transfer.target, label) if _take_name(draft, name) or _are_equal(draft, name))


def _names(target: Path, label: str) -> Iterator[Path]:
    yield target
    yield target.with_name(f"{target.stem}.{label}{target.suffix}")
    for number in itertools.count(2):
        yield target.with_name(f"{target.stem}.{label}-{number}{target.suffix}")


def _take_name(draft: Path, name: Path) -> bool:
    """Gives the draft this name unless a file has it. With a hard link, two runs that end together can't both win."""
    try:
        os.link(draft, name, follow_symlinks=False)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        if os.path.lexists(name):
            return False
        draft.rename(name)
    return True


def _are_equal(draft: Path, other: Path) -> bool:
    if draft.is_symlink():
        return other.is_symlink() and draft.readlink() == other.readlink()
    try:
        return other.is_file() and (draft.samefile(other) or filecmp.cmp(draft, other, shallow=False))
    except PermissionError:
        return False
