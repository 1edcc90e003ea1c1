"""Identifying, measuring and deleting directories. No link is followed."""

import ctypes
import functools
import os
import shutil
import stat
import struct
import time
from collections.abc import Callable
from typing import NamedTuple

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_STATX_BTIME, _STATX_BYTES = 0x800, 256
# Of `struct statx`, which is the same on every architecture: stx_mask, and the seconds and nanoseconds of stx_btime.
_MASK_AND_BIRTH = struct.Struct("=I76xqI")


class Identity(NamedTuple):
    """An inode's number is given out again as soon as it is free, so its time of birth goes with it."""

    inode: int
    born_ns: int | None


class Size(NamedTuple):
    bytes: int
    is_whole: bool  # false if a part could not be read, or the time ran out


def identity_of(directory: str | int) -> Identity:
    """The identity of a path, or of an open descriptor. Raises OSError."""
    found = os.fstat(directory) if isinstance(directory, int) else os.lstat(directory)
    return Identity(found.st_ino, _born_ns(directory))


def size_of(path: str, deadline: float, seen: set[tuple[int, int]]) -> Size:
    """Measures what a directory takes on its own disk, until `deadline` on the monotonic clock.

    `seen` gathers the files with several names, so that each counts once.
    """
    top = os.lstat(path)
    total, is_whole, left = top.st_blocks * 512, True, [path]
    while left:
        try:
            with os.scandir(left.pop()) as entries:
                for entry in entries:
                    if time.monotonic() > deadline:
                        return Size(total, is_whole=False)
                    found = _stat_if_there(entry)
                    if found is None or (found.st_dev, found.st_ino) in seen:
                        continue
                    if stat.S_ISDIR(found.st_mode):
                        left += [entry.path] if found.st_dev == top.st_dev else []
                    elif found.st_nlink > 1:
                        seen.add((found.st_dev, found.st_ino))
                    total += found.st_blocks * 512
        except FileNotFoundError:
            pass
        except OSError:
            is_whole = False
    return Size(total, is_whole)


def delete(path: str, identity: Identity) -> None:
    """Deletes a directory with all that is in it, if it is still the one with that identity. Raises OSError."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if identity_of(descriptor) != identity:
            raise OSError("another directory has taken its place")
        with os.scandir(descriptor) as listing:
            entries = list(listing)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.name, dir_fd=descriptor)
            else:
                os.unlink(entry.name, dir_fd=descriptor)
    except RecursionError:
        raise OSError("its directories are nested too deeply") from None
    finally:
        os.close(descriptor)
    os.rmdir(path)


def _stat_if_there(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return None


@functools.cache
def _statx() -> Callable[..., int] | None:
    """The C library's statx, which Python 3.11 does not offer."""
    return getattr(ctypes.CDLL(None), "statx", None)


def _born_ns(directory: str | int) -> int | None:
    statx, buffer = _statx(), ctypes.create_string_buffer(_STATX_BYTES)
    if isinstance(directory, int):
        place = directory, b"", _AT_EMPTY_PATH
    else:
        place = _AT_FDCWD, os.fsencode(directory), _AT_SYMLINK_NOFOLLOW
    if statx is None or statx(*place, _STATX_BTIME, buffer) != 0:
        return None
    mask, seconds, nanoseconds = _MASK_AND_BIRTH.unpack_from(buffer)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None
