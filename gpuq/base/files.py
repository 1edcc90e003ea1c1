"""Private files that survive a power cut or damage, and locks that end with their holder."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from gpuq.errors import GpuqError


@contextlib.contextmanager
def opened(path: str | Path) -> Iterator[int]:
    """A descriptor for reading a file or a directory. If a pipe has taken its place, opening it does not wait."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_directory(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


def set_aside(path: Path) -> None:
    """Clears a place that gpuq needs. What was there is renamed and not deleted, as it may be somebody's."""
    with contextlib.suppress(FileNotFoundError):
        path.rename(path.with_name(f"{path.name}.damaged-{os.urandom(4).hex()}"))


def repair_file(path: Path) -> None:
    """Leaves nothing at the path, or a regular file that its owner can read and write."""
    if path.is_file():
        if not os.access(path, os.R_OK | os.W_OK):
            path.chmod(0o600)
    elif path.exists():
        set_aside(path)


def repair_directory(path: Path) -> None:
    """Leaves a directory at the path that its owner can use."""
    if path.exists() and not path.is_dir():
        set_aside(path)
    path.mkdir(0o700, exist_ok=True)
    if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
        path.chmod(0o700)


def create_roots_directory(path: Path, mode: int) -> None:
    """Creates a directory that root owns. Refuses one that somebody else has made first, as anybody could in /tmp."""
    for missing in reversed([each for each in path.parents if not each.exists()]):
        missing.mkdir(exist_ok=True)
        missing.chmod(0o755)
    with contextlib.suppress(FileExistsError):
        path.mkdir(0o700)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != 0:
        raise GpuqError(f"{path} must be a directory of root's, and not a link: remove it")
    if stat.S_IMODE(found.st_mode) != mode:
        path.chmod(mode)


def is_writable_by_others(path: Path, *, is_searched: bool = False) -> bool:
    """Whether anybody but root can change it. Adding files, as to /tmp, counts if it is searched for programs."""
    try:
        found = path.stat()
    except OSError:
        return False
    is_open = found.st_mode & stat.S_IWOTH or (found.st_mode & stat.S_IWGRP and found.st_gid != 0)
    return found.st_uid != 0 or bool(is_open and (is_searched or not found.st_mode & stat.S_ISVTX))


def remove(path: Path) -> None:
    if path.is_dir():
        set_aside(path)
    path.unlink(missing_ok=True)


def is_open_as(path: Path, descriptor: int) -> bool:
    """Whether the path still leads to the file that is open."""
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False


def open_to_append(path: Path) -> int:
    repair_file(path)
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)


def read_if_usable(path: Path) -> str:
    """The text of a small file. It is empty if the file is missing, unreadable or not a regular one."""
    try:
        return read_from(path, 0, 2**20).decode(errors="surrogateescape") if path.is_file() else ""
    except PermissionError:
        return ""


def words_of(path: Path) -> list[str]:
    return read_if_usable(path).split()


def write_private(path: Path, text: str, mode: int = 0o600, *, sync: bool = True) -> None:
    """Replaces the file whole, by default readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            os.fchmod(file.fileno(), mode)
            file.write(text)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        if path.is_dir():
            set_aside(path)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if sync:
        sync_directory(path.parent)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the file's lock until every copy of it is closed; None if it is taken."""
    descriptor = open_to_append(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: Path) -> bool:
    """Whether somebody holds the file's lock. It tries a shared lock, so that it is never taken for the holder."""
    try:
        with opened(path) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        pass
    return False


def read_from(path: Path, offset: int, size: int) -> bytes:
    """Reads up to `size` bytes. A negative offset counts from the end, and a missing file is empty."""
    try:
        with path.open("rb", buffering=0) as file:
            start = offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset)
            return os.pread(file.fileno(), size, start)
    except FileNotFoundError:
        return b""


def size_of(path: Path) -> int:
    """The file's size, or 0 if it is missing, can't be reached or is not a regular file."""
    try:
        found = path.stat()
    except OSError:
        return 0
    return found.st_size if stat.S_ISREG(found.st_mode) else 0
