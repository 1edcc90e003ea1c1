"""A copy of the board in memory, which follows the store's feed of changes."""

import bisect
import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from gpuq.base import codec
from gpuq.errors import StoreUnavailable
from gpuq.model import Board, Bucket, Host, Lane, Lease, Person, Policy, Shape, StoredGpu, Waiting
from gpuq.model.packing import Packing
from gpuq.store.connection import TIMEOUT_S, Connection
from gpuq.store.gpus import with_presence
from gpuq.store.runs import chunks, read_shape

_HASHES = ("gpus", "hosts", "leases", "estimates", "packings", "people", "policy")


class BoardReader:
    """Reads the board: all of it the first time, and then only what has changed. Any thread may use it."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._mutex = threading.Lock()
        self._copy: _Copy | None = None

    def read(self, *, check_workers: bool = True) -> Board:
        """The board as it is now. Without `check_workers`, an unchanged GPU is as online as it was before."""
        with self._locked():
            while True:
                copy = self._copy = self._copy or self._load()
                reply = self._connection.run("board_changes", cursor=copy.cursor, check_workers=check_workers)
                if reply is None:
                    self._copy = None
                    continue
                copy.apply(reply["changes"])
                copy.cursor = reply["cursor"]
                if check_workers:
                    copy.mark_absent(set(reply["absent"]))
                if reply["is_whole"]:
                    return copy.board(reply)

    def forget(self) -> None:
        """Frees the memory, for a process that won't ask again soon."""
        with self._mutex:
            self._copy = None

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Takes the mutex, with a time-out, or each thread would sit out the time-outs of all before it."""
        if not self._mutex.acquire(timeout=2 * TIMEOUT_S):
            raise StoreUnavailable("the store does not answer")
        try:
            yield
        finally:
            self._mutex.release()

    def _load(self) -> "_Copy":
        """Reads the whole board, in parts that are each quick. What changes meanwhile is in the feed."""
        with self._connection.redis() as client:
            latest = client.xrevrange("gpuq:changes", count=1)
            names = {kind: client.hkeys(f"gpuq:{kind}") for kind in _HASHES}
            names["buckets"] = set(client.sscan_iter("gpuq:buckets", count=1000))
        copy = _Copy(latest[0][0] if latest else "0")
        for kind, of_kind in names.items():
            for chunk in chunks(of_kind):
                copy.apply(self._connection.run("board_part", names={kind: dict.fromkeys(chunk, True)}))
        return copy


class _Copy:
    def __init__(self, cursor: str) -> None:
        self.cursor = cursor
        self._gpus: dict[str, StoredGpu] = {}
        self._is_in_order = True
        self._hosts: dict[str, Host] = {}
        self._leases: dict[str, Lease] = {}
        self._estimates: dict[str, int] = {}
        self._packings: dict[str, Packing] = {}
        self._people: dict[str, Person] = {}
        self._policy = Policy()
        self._buckets: dict[str, Bucket] = {}
        self._lanes: dict[Shape, Lane] = {}

    def apply(self, changes: list[list[Any]]) -> None:
        buckets = []
        for kind, name, value in changes:
            match kind:
                case "buckets":
                    buckets.append((name, _bucket(name, *value) if value else None))
                case "gpus":
                    self._set_gpu(
                        name, with_presence(codec.loads(StoredGpu, value[0]), value[1] > 0) if value else None
                    )
                case "hosts":
                    _set(self._hosts, name, codec.loads(Host, value) if value else None)
                case "leases":
                    _set(self._leases, name, codec.loads(Lease, value) if value else None)
                case "estimates":
                    _set(self._estimates, name, int(value) if value else None)
                case "packings":
                    _set(self._packings, name, codec.loads(Packing, value) if value else None)
                case "people":
                    _set(self._people, name, codec.loads(Person, value) if value else None)
                case "policy":
                    self._policy = codec.loads(Policy, value or "{}")
        self._set_buckets(buckets)

    def mark_absent(self, absent: set[str]) -> None:
        self._gpus = {key: with_presence(gpu, key not in absent) for key, gpu in self._gpus.items()}

    def board(self, reply: dict[str, Any]) -> Board:
        if not self._is_in_order:
            self._gpus = {gpu.key: gpu for gpu in sorted(self._gpus.values(), key=lambda gpu: gpu.order)}
            self._is_in_order = True
        return Board(
            now=reply["now"],
            gpus=tuple(self._gpus.values()),
            leases=tuple(self._leases.values()),
            lanes=tuple(self._lanes.values()),
            hosts=dict(self._hosts),
            estimates=dict(self._estimates),
            packings=dict(self._packings),
            people=dict(self._people),
            policy=self._policy,
            last_lease=reply["last_lease"],
            chores=reply["chores"],
            staged=reply["staged"],
            deferred=reply["deferred"],
        )

    def _set_gpu(self, key: str, gpu: StoredGpu | None) -> None:
        known = self._gpus.get(key)
        if gpu and (known is None or known.order != gpu.order):
            self._is_in_order = False
        _set(self._gpus, key, gpu)

    def _set_buckets(self, changes: list[tuple[str, Bucket | None]]) -> None:
        edited: dict[Shape, list[Bucket]] = {}
        for name, bucket in changes:
            least = read_shape(name).lane
            if least not in edited:
                edited[least] = list(self._lanes[least].buckets) if least in self._lanes else []
            buckets = edited[least]
            if known := self._buckets.get(name):
                del buckets[buckets.index(known, bisect.bisect_left(buckets, _rank(known), key=_rank))]
            if bucket:
                bisect.insort(buckets, bucket, key=_rank)
            _set(self._buckets, name, bucket)
        for least, buckets in edited.items():
            _set(self._lanes, least, Lane(least, tuple(buckets)) if buckets else None)


def _set(mapping: dict[Any, Any], key: object, value: object) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _rank(bucket: Bucket) -> tuple[int, int]:
    return bucket.head[0].rank


def _bucket(name: str, size: int, flat: list[str]) -> Bucket:
    shape, entries = read_shape(name), zip(flat[::2], flat[1::2], strict=True)
    head = (Waiting(int(member), -int(float(score)), shape.owner) for member, score in entries)
    return Bucket(shape, size, tuple(head), name)
