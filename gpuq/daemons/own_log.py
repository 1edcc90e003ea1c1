"""The logs of the service, the workers and Redis, kept to a bounded size."""

import os
from pathlib import Path

from gpuq.base import files

MAX_BYTES = 5 * 2**20
_STDOUT, _STDERR = 1, 2


def rotate_if_full(path: Path) -> None:
    """Renames a full log to NAME.1, in place of the one before."""
    files.repair_file(path)
    if files.size_of(path) > MAX_BYTES:
        earlier = path.with_name(f"{path.name}.1")
        files.remove(earlier)
        path.rename(earlier)


class OwnLog:
    """The file that this process's output goes to.

    A logging handler could rotate it, but would leave tracebacks and the libraries' output in the old file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def is_intact(self) -> bool:
        is_usable = files.is_open_as(self.path, _STDERR) and os.access(self.path, os.R_OK | os.W_OK)
        return is_usable and files.size_of(self.path) <= MAX_BYTES

    def restore(self) -> None:
        files.repair_directory(self.path.parent)
        rotate_if_full(self.path)
        descriptor = files.open_to_append(self.path)
        os.dup2(descriptor, _STDOUT)
        os.dup2(descriptor, _STDERR)
        os.close(descriptor)


def find(directory: Path) -> OwnLog | None:
    """The log below the directory that this process writes to. None if it writes elsewhere, as to the journal."""
    try:
        path = Path(os.readlink(f"/proc/self/fd/{_STDERR}").removesuffix(" (deleted)"))
    except FileNotFoundError:
        return None
    return OwnLog(path) if path.is_relative_to(directory) and path.suffix == ".log" else None
