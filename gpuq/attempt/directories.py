"""Measuring and deleting run directories on this host. The caller runs these functions with their owner's rights."""

import fnmatch
import functools
import itertools
import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import psutil

from gpuq.base import settings
from gpuq.linux import directories
from gpuq.linux.directories import Identity
from gpuq.model import MadeDirectory
from gpuq.views import DirectoryFate


@dataclass(frozen=True)
class RunDirectory:
    run: int
    path: str
    host: str  # where the run last ran
    made: MadeDirectory | None = None


@dataclass(frozen=True)
class Claim:
    """A path that a run still needs."""

    path: str
    run: int
    is_read: bool = False  # else it is that run's own directory
    below: str = "**"  # a glob for what it needs below the path
    may_resolve: bool = True  # false of another person's, whose links are none of the caller's business


@dataclass(frozen=True)
class Measured:
    path: str  # with its links resolved
    bytes: int
    is_whole: bool


def measure(wanted: list[RunDirectory], here: str, limit_s: float) -> list[Measured | None]:
    """The size of each directory, or None for one that this host does not have."""
    deadline, seen = time.monotonic() + limit_s, set[tuple[int, int]]()

    @functools.cache
    def of_path(path: str) -> Measured:
        return Measured(path, *directories.size_of(path, deadline, seen))

    def of_directory(each: RunDirectory) -> Measured | None:
        try:
            found = os.lstat(each.path)
            if each.made and each.made.host != here and found.st_ino != each.made.inode:
                return None
            return of_path(os.path.realpath(each.path)) if stat.S_ISDIR(found.st_mode) else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return Measured(each.path, 0, is_whole=False)

    return list(map(of_directory, wanted))


def delete(
    wanted: list[RunDirectory], claims: list[Claim], here: str, measure_s: float, *, dry_run: bool
) -> list[DirectoryFate]:
    """Deletes those of the directories that may go. One that does not exist is left out of the result."""
    index, deadline, seen = _ClaimIndex(claims), time.monotonic() + measure_s, set[tuple[int, int]]()
    mounts = {above for each in psutil.disk_partitions(all=True) for above in _at_and_above(each.mountpoint)}
    fates: list[DirectoryFate] = []
    gone: set[str] = set()
    for each in sorted(wanted, key=lambda each: os.path.realpath(each.path)):  # one comes before those in it
        real = os.path.realpath(each.path)
        if not gone.isdisjoint(_at_and_above(real)) and not os.path.islink(each.path):
            continue
        try:
            if host := _other_host(each, here):
                fates.append(DirectoryFate(each.run, each.path, None, f"it is on {host}: delete it there", host))
                continue
            reason = _why_not_ours(each) or index.objection(each.path, real)
            reason = reason or ("a file system is mounted in it" if real in mounts else None)
            size = None if reason else directories.size_of(each.path, deadline, seen)
            if each.made and size:
                if not dry_run:
                    directories.delete(each.path, _identity(each.made))
                gone.add(real)
            fates.append(DirectoryFate(each.run, each.path, size.bytes if size and size.is_whole else None, reason))
        except OSError as error:
            if os.path.lexists(each.path) or not isinstance(error, FileNotFoundError | NotADirectoryError):
                reason = f"it could not all be deleted: {error.strerror or error}"
                fates.append(DirectoryFate(each.run, each.path, None, reason))
    return sorted(fates, key=lambda fate: fate.run)


def _identity(made: MadeDirectory) -> Identity:
    return Identity(made.inode, made.born_ns)


def _other_host(directory: RunDirectory, here: str) -> str | None:
    """The host that has the directory, unless this one has it too, on a disk that they share."""
    host, made = directory.made.host if directory.made else directory.host, directory.made
    if host == here:
        return None
    if not os.path.lexists(directory.path):
        return host if made else None
    return host if made and directories.identity_of(directory.path) != _identity(made) else None


def _why_not_ours(directory: RunDirectory) -> str | None:
    found = os.lstat(directory.path)
    if stat.S_ISLNK(found.st_mode):
        return "it is a link"
    if directory.made is None:
        return "gpuq did not make it"
    if directories.identity_of(directory.path) != _identity(directory.made):
        return "it is not the one that gpuq made"
    return None if found.st_uid == os.geteuid() else f"it belongs to {settings.user(found.st_uid)}"


class _ClaimIndex:
    """Finds a claim on a directory, on anything in it, or on a directory around it."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._at = defaultdict[str, list[Claim]](list)
        self._at_or_below: dict[str, Claim] = {}
        self._real_parent = functools.cache(os.path.realpath)
        for claim in claims:
            for path in {claim.path, self._resolved(claim.path) if claim.may_resolve else claim.path}:
                self._at[path].append(claim)
                for above in _at_and_above(path):
                    if above in self._at_or_below:
                        break
                    self._at_or_below[above] = claim

    def objection(self, *spellings: str) -> str | None:
        """Why the directory with these paths has to stay, if it does."""
        for claim, as_owner in (found for path in spellings for found in self._claims_on(path)):
            return f"run {claim.run} {'has not ended, and may read it' if claim.is_read else as_owner}"
        return None

    def _claims_on(self, path: str) -> Iterator[tuple[Claim, str]]:
        for claim in self._at.get(path, ()):
            yield claim, "has it too"
        if inside := self._at_or_below.get(path):
            yield inside, "has its directory in it"
        for above in _at_and_above(os.path.dirname(path)):
            for claim in self._at.get(above, ()):
                if _reaches(claim.below, os.path.relpath(path, above)):
                    yield claim, "has the directory around it"

    def _resolved(self, path: str) -> str:
        """As `realpath`, but quicker for the many paths that have one parent."""
        parent, name = os.path.split(path)
        return os.path.realpath(path) if os.path.islink(path) else os.path.join(self._real_parent(parent), name)


def _at_and_above(path: str) -> Iterator[str]:
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _reaches(glob: str, path: str) -> bool:
    """Whether a glob may match a relative path, or something in it."""
    for pattern, name in itertools.zip_longest(glob.split("/"), path.split("/"), fillvalue=""):
        if pattern == "**" or not name:
            return True
        if not fnmatch.fnmatchcase(name, pattern):
            return False
    return True
