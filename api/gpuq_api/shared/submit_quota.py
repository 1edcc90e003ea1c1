"""Refuses new runs that would pass their owner's limits on runs, stored bytes or directory size."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpuq.base import codec
from gpuq.base.text import count
from gpuq.base.units import show_mib
from gpuq.errors import InvalidRequest
from gpuq.model import Limits
from gpuq.store import Store
from gpuq.store.staging import Batch, blob_name
from gpuq.sweeps.totals import rows_size
from gpuq_api.shared.directory_quota import DirectoryQuota

_MAKE_ROOM = "`gpuq prune --older-than 30d` or `gpuq rm` makes room"


class SubmitQuota:
    def __init__(self, store: Store, directory_quota: DirectoryQuota) -> None:
        self._store, self._directory_quota = store, directory_quota
        # By member. Held from a check until the runs are staged, or many requests at once would all pass.
        self.locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def check(self, member: str, limits: Limits, batches: Sequence[Batch]) -> None:
        """Raises InvalidRequest unless all of the batches fit."""
        if refusal := self._directory_quota.refusals.get(member):
            raise InvalidRequest(f"{refusal}: delete some, or wait until their runs have ended")
        kept, runs = self._store.people.kept(member), sum(len(batch.rows) for batch in batches)
        if limits.max_waiting is not None and kept.waiting + runs > limits.max_waiting:
            raise InvalidRequest(
                f"{member} has {count(kept.waiting, 'run')} waiting, and {runs:,} more would pass the limit of "
                f"{limits.max_waiting:,} (max_waiting)"
            )
        if limits.max_runs is not None and kept.runs + runs > limits.max_runs:
            raise InvalidRequest(
                f"{member} keeps {count(kept.runs, 'run')}, and {runs:,} more would pass the limit of "
                f"{limits.max_runs:,} (max_runs): {_MAKE_ROOM}"
            )
        if limits.max_stored_mib is not None:
            texts = sum(len(codec.dumps(batch.submission)) + rows_size(batch.rows) for batch in batches)
            self.check_stored(member, limits, {blob for batch in batches for blob in batch.blobs}, texts)

    def check_stored(self, member: str, limits: Limits, blobs: Iterable[str], other_bytes: int) -> None:
        """Raises InvalidRequest unless the member may store these blobs, and so many bytes beside them."""
        if limits.max_stored_mib is not None:
            kept, added = self._store.people.kept(member), self._added_bytes(member, blobs) + other_bytes
            if kept.stored_bytes + added > limits.max_stored_mib * 2**20:
                raise InvalidRequest(
                    f"the commands, environments, snapshots and metrics of {member} take {kept.stored_bytes:,} bytes "
                    f"of the store, and {added:,} more would pass the limit of {show_mib(limits.max_stored_mib)} "
                    f"(max_stored): {_MAKE_ROOM}"
                )

    def _added_bytes(self, member: str, texts: Iterable[str]) -> int:
        """Counts the bytes to be stored. An environment or a snapshot that the member has there adds nothing."""
        blobs = {blob_name(blob, member): len(blob) for blob in texts}
        return sum(blobs[name] for name in self._store.people.missing_blobs(list(blobs)))
