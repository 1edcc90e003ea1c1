"""Private files that survive a power cut, and locks that end with their holder."""

import fcntl
import os
from pathlib import Path


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_private(path: Path, text: str) -> None:
    """Replaces the file whole, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_directory(path.parent)


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the file's lock until every copy of it is closed; None if it is taken."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def read_from(path: Path, offset: int, size: int) -> bytes:
    """Up to `size` bytes. A negative offset counts from the end, and a missing file is empty."""
    try:
        with path.open("rb", buffering=0) as file:
            start = offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset)
            return os.pread(file.fileno(), size, start)
    except FileNotFoundError:
        return b""


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
