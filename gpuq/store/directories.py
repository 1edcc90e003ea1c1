"""Which run has which directory, of those that --run-dir can give to more than one."""

import hashlib
import os
from collections.abc import Iterable, Mapping

from gpuq.store.connection import Connection
from gpuq.store.runs import chunks


class Directories:
    """An index of directories for each member, so that nobody learns of another's paths or can block them."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def holders(self, member: str | None, paths: Iterable[str]) -> dict[str, int]:
        """The run that was last given each of these, where there is one."""
        found: dict[str, int] = {}
        with self._connection.redis() as client:
            for chunk in chunks(paths):
                ids = client.hmget("gpuq:directories", [_field(member, path) for path in chunk])
                found |= {path: int(run_id) for path, run_id in zip(chunk, ids, strict=True) if run_id}
        return found

    def assign(self, member: str | None, runs: Mapping[str, int], *, only_if_free: bool = False) -> None:
        """Gives each path to its run. A directory stays with a later run that has it."""
        for chunk in chunks(runs.items()):
            fields = {_field(member, path): run_id for path, run_id in chunk}
            self._connection.run("assign_directories", runs=fields, only_if_free=only_if_free)


def _field(member: str | None, path: str) -> str:
    return hashlib.sha256(os.fsencode(f"{member or ''}\0{path}")).hexdigest()[:32]
