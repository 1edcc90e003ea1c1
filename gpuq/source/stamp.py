"""Telling cheaply, without git and without reading a file, that a directory's code is as it was."""

import itertools
import math
import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from gpuq.source.code import is_untracked_code
from gpuq.source.state import MAX_LISTED

# A file system with coarse times may give two writes this close together the same time.
SETTLED_S = 2


def stamp_of(root: Path, names: Collection[str]) -> int | None:
    """A number that changes with these files, with code that appears beside them, and with git's commit.

    None if it can't be trusted to, as when a file has only just been written.
    """
    top, known = f"{root}/", frozenset(names)
    try:
        times = [*map(_change_time, _git_paths(root)), *(_change_time(top + name) for name in names)]
        directories = {"", *(name[: name.rfind("/") + 1] for name in names)}
        neighbours = frozenset(name for directory in directories for name in _new_code(top, directory, known))
    except OSError:
        return None
    is_settled = max(times) < (time.time() - SETTLED_S) * 1e9
    return hash((known, tuple(times), neighbours)) if is_settled else None


def is_unchanged_since(moment: float, root: Path, names: Collection[str], *, with_commit: bool) -> bool:
    """Whether these files surely are as they were at a time of day. One that is missing may have been deleted since."""
    paths = [f"{root}/{name}" for name in names]
    try:
        times = [_change_time(path) or _change_time(os.path.dirname(path)) or math.inf for path in paths]
        times += map(_change_time, _git_paths(root) if with_commit else ())
    except OSError:
        return False
    return max(times, default=0) < (moment - SETTLED_S) * 1e9


def _change_time(path: str) -> int:
    """The file's ctime, or 0. Unlike the time of modification, no program can set it back."""
    try:
        return os.stat(path).st_ctime_ns
    except FileNotFoundError:
        return 0


def _git_paths(root: Path) -> list[str]:
    """The paths that change with git's commit or index. In a submodule or second work tree, `.git` points there."""
    directory = root / ".git"
    if directory.is_file():
        with directory.open("rb") as pointer:
            directory = root / os.fsdecode(pointer.readline(4096)).removeprefix("gitdir:").strip()
    return [str(directory), f"{directory}/HEAD", f"{directory}/index"]


def _new_code(top: str, directory: str, known: frozenset[str]) -> Iterator[str]:
    """A directory's other files that may be code, and its directories, which may hold some."""
    with os.scandir(top + directory) as listing:
        for entry in itertools.islice(listing, MAX_LISTED):
            name = directory + entry.name
            if name not in known and (entry.is_dir(follow_symlinks=False) or is_untracked_code(name)):
                yield name
