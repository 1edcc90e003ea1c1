"""Where a run's metrics may be, and the search for its files."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpuq.metrics.reports import TABLE_SUFFIXES, Source, source_of_file

MAX_DEPTH = 8
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Sources:
    """The places where a run's metrics may be. None of the paths need exist."""

    logs: tuple[Path, ...]  # of each attempt so far, the current one last
    metrics_file: Path | None = None  # GPUQ_METRICS
    directory: Path | None = None  # the run's own
    globs: tuple[str, ...] = ()  # --metrics-from, with its placeholders filled in
    cwd: Path = Path()  # where relative globs begin
    since: float = 0  # when the first attempt began, by this host's clock
    # All but the logs are touched within this, since their owner chooses where they lead.
    as_owner: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext


class FoundFile(NamedTuple):
    modified_at: float
    path: Path
    size: int
    source: Source
    is_named: bool  # by a glob, and as a table


def searches(sources: Sources) -> list[Iterator[FoundFile | None]]:
    """Starts a search for each glob, and one for the directory.

    Each yields for every entry that it looks at, None for most, so that a caller can pause within a large tree.
    """
    of_globs = [_search_glob(sources.cwd, pattern) for pattern in sources.globs]
    return [*of_globs, _search_directory(str(sources.directory))] if sources.directory else of_globs


def _search_glob(cwd: Path, pattern: str) -> Iterator[FoundFile | None]:
    for path in _matches(str(cwd), Path(pattern).parts, MAX_DEPTH):
        if path and os.path.isdir(path):
            yield from _search_directory(path)
        else:
            yield _found(path, is_matched=True) if path else None


def _search_directory(directory: str, depth: int = MAX_DEPTH) -> Iterator[FoundFile | None]:
    for entry in _entries(directory):
        yield _found(entry.path, is_matched=False)
        if depth and _is_directory(entry):
            yield from _search_directory(entry.path, depth - 1)


def _matches(path: str, parts: tuple[str, ...], depth: int) -> Iterator[str | None]:
    """Yields the paths that match, and None in between, since `glob.iglob` can't be paused between matches."""
    if not parts:
        yield path
    elif parts[0] == "**":
        yield from _matches(path, parts[1:], depth)
        for entry in _entries(path):
            yield None
            if depth and parts[1:] and not entry.name.startswith(".") and _is_directory(entry):
                yield from _matches(entry.path, parts, depth - 1)
    elif _WILDCARD.search(parts[0]):
        for entry in _entries(path):
            yield None
            if entry.name == parts[0] or fnmatch.fnmatchcase(entry.name, parts[0]):
                yield from _matches(entry.path, parts[1:], depth)
    else:
        yield from _matches(os.path.join(path, parts[0]), parts[1:], depth)


def _entries(directory: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(OSError, ValueError), os.scandir(directory) as entries:
        yield from entries


def _is_directory(entry: os.DirEntry[str]) -> bool:
    """Whether it is a directory and no link. Links tend to lead to data sets, or to other runs."""
    try:
        return entry.is_dir(follow_symlinks=False)
    except OSError:
        return False


def _found(path: str, *, is_matched: bool) -> FoundFile | None:
    name = os.path.basename(path).lower()
    if (source := source_of_file(name, is_matched=is_matched)) is None:
        return None
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return FoundFile(status.st_mtime, Path(path), status.st_size, source, is_matched and name.endswith(TABLE_SUFFIXES))
