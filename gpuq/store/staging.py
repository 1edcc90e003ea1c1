"""Getting a submission into the store: whole, once, and without holding up the scheduler."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from gpuq.base import codec, settings
from gpuq.base.text import count
from gpuq.errors import Conflict, InvalidRequest, NotFound, StoreUnavailable
from gpuq.model import Reason, Row, StoredRun, Submission
from gpuq.store.connection import TIMEOUT_S, Connection
from gpuq.store.directories import Directories
from gpuq.store.runs import chunks
from gpuq.store.scripts import CHUNK
from gpuq.store.stages import Advance, Stages
from gpuq.views import ReasonCode

KEY_LIFETIME_S = 86400
# An upload that was never committed, and a key that only guards the service's own retries.
SCRATCH_LIFETIME_S = 600


@dataclass(frozen=True)
class Batch:
    """What one submit stages."""

    submission: Submission
    rows: list[Row]
    blobs: Iterable[str]
    priority: int = 0
    own_priorities: dict[int, int] = field(default_factory=dict)  # by the position of the row
    hold: bool = False
    extends: int | None = None  # the sweep that its runs join
    origin: int | None = None  # the sweep that it is a rerun of
    advance: Advance | None = None  # if it starts a stage, or has the children that one lacks

    def with_options(self, **options: Any) -> "Batch":
        return replace(self, submission=replace(self.submission, options=replace(self.submission.options, **options)))

    def environment(self) -> dict[str, str]:
        name, member = self.submission.env_blob, self.submission.member
        return codec.loads(dict[str, str], next(blob for blob in self.blobs if blob_name(blob, member) == name))


class StageHasMoved(Conflict):
    """Somebody else has staged the children that a stage lacked."""


@dataclass(frozen=True)
class Staged:
    first: int
    last: int
    sweep: int | None = None

    @property
    def ids(self) -> range:
        return range(self.first, self.last + 1)


@dataclass(frozen=True)
class Key:
    """A client's idempotency key, and a digest of the request that it came with."""

    text: str
    fingerprint: str
    lifetime_s: int = KEY_LIFETIME_S

    @classmethod
    def unique(cls) -> "Key":
        return cls(os.urandom(16).hex(), "", SCRATCH_LIFETIME_S)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def blob_name(text: str, member: str | None) -> str:
    """The name under which a blob is stored: equal for equal blobs, but never for two people."""
    return digest(text if member is None else f"{member}\0{text}")


class Staging:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.directories, self.stages = Directories(connection), Stages(connection)
        self._last_environment: tuple[str, dict[str, str]] = "", {}

    def stage(self, batch: Batch, key: Key, max_waiting: int | None = None) -> Staged:
        """Stores a batch. Its runs then can't be lost, though a large sweep's are still to be made by chores."""
        group, submission = os.urandom(8).hex(), batch.submission
        texts = [f"{batch.own_priorities.get(at, '')}{codec.dumps(row)}" for at, row in enumerate(batch.rows)]
        if len(texts) > CHUNK:
            self._upload(group, texts)
        result = self._connection.run(
            "submit",
            key=digest(key.text),
            fingerprint=key.fingerprint,
            remember_s=key.lifetime_s,
            deadline=self._connection.now() + TIMEOUT_S - 1,
            submission=codec.dumps(submission),
            shape=codec.dumps(submission.shape(self.group_of(batch.extends) or group)),
            group=group,
            priority=batch.priority,
            held=codec.dumps(Reason(ReasonCode.HELD, at_submit=True)) if batch.hold else None,
            notify=1 if submission.options.notify or submission.options.notify_cmd else None,
            begin_at=submission.options.begin_at,
            is_sweep=submission.is_sweep,
            extends=batch.extends,
            parent_sweeps=submission.options.after_sweep,
            parent_stages=submission.options.after_stages,
            parents=submission.options.awaited(),
            origin=batch.origin,
            after_each=submission.options.after_each,
            advance=batch.advance,
            blobs={blob_name(blob, submission.member): blob for blob in batch.blobs},
            count=len(texts),
            member=submission.member,
            host=settings.host(),
            max_waiting=max_waiting,
            rows=texts if len(texts) <= CHUNK else None,
        )
        match result.get("refused"):
            case "key":
                raise Conflict("this Idempotency-Key has been used for a different request")
            case "parent":
                raise InvalidRequest(f"run {result['run']} does not exist, so nothing can wait for it")
            case "sweep":
                raise NotFound(f"sweep {result['sweep']} does not exist")
            case "waiting":
                raise InvalidRequest(
                    f"{submission.member} has {count(result['waiting'], 'run')} waiting, and {len(texts):,} more would "
                    f"pass the limit of {max_waiting:,} (max_waiting)"
                )
            case "stage":
                raise StageHasMoved(f"sweep {batch.extends} has these children already")
            case "late":
                raise StoreUnavailable("the store answered too slowly")
        return codec.load(Staged, result)

    def recall(self, key: Key) -> Staged | None:
        """What was staged when the same request came before."""
        with self._connection.redis() as client:
            known = json.loads(client.get(f"gpuq:key:{digest(key.text)}") or "null")
        return codec.load(Staged, known) if known and known["fingerprint"] == key.fingerprint else None

    def blob(self, name: str) -> str:
        """A blob's text. Raises Conflict if the last run that used it has been removed."""
        with self._connection.redis() as client:
            text: str | None = client.get(f"gpuq:blob:{name}")
        if text is None:
            raise Conflict("the run was removed meanwhile, with its environment")
        return text

    def archive(self, run: StoredRun) -> str:
        """The snapshot of a run that has one."""
        if run.is_snapshot_pruned:
            raise NotFound(f"the snapshot of run {run.id} was pruned: `gpuq rerun --current-code` does without it")
        return self.blob(str(run.submission.archive_blob))

    def environment(self, name: str) -> dict[str, str]:
        """The variables in a blob. The last is remembered, as the runs of a sweep all ask for the same."""
        known = self._last_environment
        if known[0] != name:
            known = self._last_environment = name, codec.loads(dict[str, str], self.blob(name))
        return known[1]

    def group_of(self, sweep: int | None) -> str | None:
        """The name under which a sweep's runs share one limit and one memory estimate."""
        if sweep is None:
            return None
        with self._connection.redis() as client:
            for first in (client.hget("gpuq:sweeps", sweep) or "").split()[:1]:
                shape, group = client.hmget(f"gpuq:submission:{first}", "shape", "group")
                return str(json.loads(shape or "{}").get("group") or group)
        return None

    def _upload(self, group: str, texts: list[str]) -> None:
        with self._connection.redis() as client:
            for chunk in chunks(texts, 10 * CHUNK):
                pipeline = client.pipeline()
                pipeline.rpush(f"gpuq:rows:{group}", *chunk)
                pipeline.expire(f"gpuq:rows:{group}", SCRATCH_LIFETIME_S)
                pipeline.execute()
