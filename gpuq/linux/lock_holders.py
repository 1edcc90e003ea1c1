"""Who holds a file's lock, by the kernel's account. That stays true when the file is emptied or deleted."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gpuq.linux import procs
from gpuq.linux.procs import Process

_EXCLUSIVE_LOCK = re.compile(r"^lock:.*\bFLOCK\b.*\bWRITE\b", re.MULTILINE)
# What the kernel adds to the name of a deleted file, and what `files.set_aside` adds.
_DISPLACED = re.compile(r"\.damaged-[0-9a-f]{8}| \(deleted\)$")


def in_directory(directory: Path) -> dict[Path, Process]:
    """Each file there that another process has locked, with the oldest holder: a forked child has the lock too."""
    holders: dict[Path, Process] = {}
    # The directory may be a link, or may have been replaced by one since the file was opened.
    places = {str(directory), os.path.realpath(directory)}
    for process in sorted((entry.process for entry in procs.table()), key=lambda process: (process.born, process.pid)):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            for name in _locked_names(process.pid, places):
                holders.setdefault(directory / name, process)
    return holders


def of_file(path: Path) -> Process | None:
    return in_directory(path.parent).get(path)


def _locked_names(pid: int, places: set[str]) -> Iterator[str]:
    # In a container, the same path is another file.
    if pid == os.getpid() or os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
        return
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            parent, name = os.path.split(_DISPLACED.sub("", os.readlink(f"/proc/{pid}/fd/{descriptor}")))
            if parent in places and _EXCLUSIVE_LOCK.search(Path(f"/proc/{pid}/fdinfo/{descriptor}").read_text()):
                yield name
