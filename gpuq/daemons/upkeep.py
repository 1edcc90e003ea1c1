"""Putting back the files of a running service or worker, when they are deleted or damaged."""

import logging
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.daemons import own_log
from gpuq.daemons.pid_file import PidFile
from gpuq.errors import GpuqError

log = logging.getLogger(__name__)

EVERY_S = 1


class KeptFile(Protocol):
    """A file that is put back when it is deleted or damaged."""

    @property
    def path(self) -> Path: ...

    def is_intact(self) -> bool: ...

    def restore(self) -> None: ...


@dataclass(frozen=True)
class TextFile:
    path: Path
    text: str
    mode: int = 0o600

    def is_intact(self) -> bool:
        return files.read_if_usable(self.path) == self.text

    def restore(self) -> None:
        files.write_private(self.path, self.text, self.mode)


class _IdLink:
    def __init__(self, home: Home) -> None:
        self.path = home.id_link
        self._home, self._id = home, home.id

    def is_intact(self) -> bool:
        return self.path.is_symlink()

    def is_unchanged(self) -> bool:
        return self.is_intact() and os.readlink(self.path) == self._id

    def restore(self) -> None:
        self._home.ensure_id(self._id)


def run_until_home_is_deleted(home: Home, pid_file: PidFile, others: Iterable[KeptFile] = ()) -> None:
    """Keeps the files whole until both the pid file and the directory's id are gone, as after an `rm -r` of it all.

    A file is put back only when two looks find it damaged, so as not to get in the way of an `rm -r` at work.
    """
    id_link = _IdLink(home)
    kept: list[KeptFile] = [pid_file, id_link, *others]
    if output := own_log.find(home.path):
        kept.append(output)
    damaged: list[KeptFile] = []
    failures: dict[Path, str] = {}
    while not _is_deleted(pid_file, id_link):
        damaged_before, damaged = damaged, [file for file in kept if not _is_intact(file)]
        for file in damaged:
            if file in damaged_before:
                _restore(file, failures)
        time.sleep(EVERY_S)


def _is_deleted(pid_file: PidFile, id_link: _IdLink) -> bool:
    try:
        return not pid_file.is_in_place() and not id_link.is_unchanged()
    except OSError:  # a disk that does not answer proves nothing
        return False


def _is_intact(file: KeptFile) -> bool:
    try:
        return file.is_intact()
    except OSError:
        return False


def _restore(file: KeptFile, failures: dict[Path, str]) -> None:
    """Restores the file. A failure is logged once, however often it recurs."""
    try:
        file.restore()
    except (OSError, GpuqError) as error:
        if failures.get(file.path) != str(error):
            log.error("can't make %s anew: %s", file.path, error)
        failures[file.path] = str(error)
    else:
        failures.pop(file.path, None)
        log.info("made %s anew", file.path)
