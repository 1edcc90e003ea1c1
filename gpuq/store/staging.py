"""Getting a submission into the store: whole, once, and without holding up dispatch."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from gpuq import codec
from gpuq.errors import Conflict, InvalidRequest, Unavailable
from gpuq.model import Row, Shape, Submission
from gpuq.store.connection import TIMEOUT_S, Connection

T = TypeVar("T")

CHUNK = 500
KEY_LIFETIME_S = 86400
# An upload that was never committed, and a key that only guards the service's own retries.
SCRATCH_LIFETIME_S = 600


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


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def shape_of(submission: Submission, group: str | None = None) -> Shape:
    spec = submission.spec
    return Shape(
        gpus=spec.gpus,
        on=spec.allowed_gpus,
        gpu_type=spec.gpu_type,
        host=spec.host,
        per_gpu=spec.per_gpu,
        vram_mib=spec.vram_mib,
        auto=spec.vram_is_auto,
        span_s=None if spec.time_s is None else spec.time_s + spec.grace_s,
        group=group if submission.max_parallel or spec.vram_is_auto else None,
        max_parallel=submission.max_parallel,
    )


class Staging:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._last_environment: tuple[str, dict[str, str]] = "", {}

    def stage(self, submission: Submission, rows: list[Row], blobs: Iterable[str], key: Key) -> Staged:
        """Once this returns the runs can't be lost, though a large sweep's are still to be made by chores."""
        group, spec = os.urandom(8).hex(), submission.spec
        texts = [codec.dumps(row) for row in rows]
        if len(texts) > CHUNK:
            self._upload(group, texts)
        result = self._connection.run(
            "submit",
            key=digest(key.text),
            fingerprint=key.fingerprint,
            remember_s=key.lifetime_s,
            deadline=self._connection.now() + TIMEOUT_S - 1,
            submission=codec.dumps(submission),
            lane=codec.dumps(shape_of(submission, group)),
            group=group,
            priority=spec.priority,
            held="held at submit: `gpuq release` lets it start" if spec.hold else None,
            notify=1 if spec.notify else None,
            is_sweep=submission.is_sweep,
            max_failures=submission.max_failures,
            parents=spec.parents,
            blobs={digest(blob): blob for blob in blobs},
            count=len(texts),
            rows=texts if len(texts) <= CHUNK else None,
        )
        match result.get("refused"):
            case "key":
                raise Conflict("this Idempotency-Key has been used for a different request")
            case "parent":
                raise InvalidRequest(f"run {result['run']} does not exist, so nothing can wait for it")
            case "late":
                raise Unavailable("the store answered too slowly, and nothing was staged")
        return codec.load(Staged, result)

    def blob(self, name: str) -> str:
        with self._connection.redis() as client:
            return str(client.get(f"gpuq:blob:{name}") or "")

    def environment(self, name: str) -> dict[str, str]:
        """A blob never changes, and the runs of a sweep all ask for the same one."""
        known = self._last_environment
        if known[0] != name:
            known = self._last_environment = name, codec.loads(dict[str, str], self.blob(name) or "{}")
        return known[1]

    def _upload(self, group: str, texts: list[str]) -> None:
        with self._connection.redis() as client:
            for chunk in chunks(texts, 10 * CHUNK):
                pipeline = client.pipeline()
                pipeline.rpush(f"gpuq:rows:{group}", *chunk)
                pipeline.expire(f"gpuq:rows:{group}", SCRATCH_LIFETIME_S)
                pipeline.execute()
