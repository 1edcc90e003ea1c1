"""Tells a user who has been deleted from one whose directory server is down. A look-up fails alike for both."""

import time
from collections.abc import Iterable
from pathlib import Path

from gpuq.base import files
from gpuq.linux import privileges

LOCAL_USERS = Path("/etc/passwd")
# How long a user has to be missing. A tool may remove a local one and make them anew.
LOCAL_DELETED_AFTER_S = 30
DELETED_AFTER_S = 7 * 86400


class DeletedUsers:
    def __init__(self) -> None:
        self._local = _local_names()  # those that were in LOCAL_USERS when they were last known
        self._missing_since: dict[str, float] = {}

    def was_local(self, name: str) -> bool:
        return name in self._local

    def is_missing(self, name: str) -> bool:
        return name in self._missing_since

    def find_deleted(self, names: Iterable[str]) -> set[str]:
        """Looks the users up again, and returns those who have been missing for long enough."""
        now, missing = time.monotonic(), {name for name in names if privileges.account_of(name) is None}
        self._missing_since = {name: self._missing_since.get(name, now) for name in missing}
        self._local = _local_names() | (self._local & missing)
        return {
            name
            for name, since in self._missing_since.items()
            if now - since >= (LOCAL_DELETED_AFTER_S if self.was_local(name) else DELETED_AFTER_S)
        }


def _local_names() -> set[str]:
    return {line.partition(":")[0] for line in files.read_if_usable(LOCAL_USERS).splitlines()}
