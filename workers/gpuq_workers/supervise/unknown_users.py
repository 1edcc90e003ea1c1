"""People of a shared queue whom this host does not know: they have no account, or its directory server is down."""

import time

from gpuq.base import settings
from gpuq.errors import InvalidRequest
from gpuq.linux import privileges
from gpuq.store import Store

LOOK_AGAIN_S = 5


class UnknownUsers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._names: set[str] = set()
        self._looked_at = 0.0

    def add(self, name: str) -> None:
        """Leaves their runs to wait, or to other hosts. Raises InvalidRequest if they count as deleted."""
        if not self._store.people.note_stranger(settings.host(), name):
            raise InvalidRequest(f"its owner {name} has been deleted: there is no such user any more")
        self._names.add(name)

    def look_again(self) -> None:
        """Lets the runs of those start whom the host has come to know since."""
        if self._names and time.monotonic() - self._looked_at >= LOOK_AGAIN_S:
            self._looked_at = time.monotonic()
            for name in filter(privileges.account_of, list(self._names)):
                self._store.people.note_known(settings.host(), name)
                self._names.discard(name)
