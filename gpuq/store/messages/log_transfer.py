"""Logs between hosts. The receiver asks for one chunk at a time, so Redis never holds more than that."""

import contextlib
import itertools
import os
import queue
import threading
import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gpuq.base import codec, files
from gpuq.base.settings import Home
from gpuq.logs.reader import LOG_SUFFIXES, read_at
from gpuq.metrics import paths
from gpuq.store import Store
from gpuq.store.messages.bus import REMOVALS, SERVICES, Listener, worker_logs_topic

CHUNK_BYTES = 256 * 1024
ANSWER_S = 3.0


@dataclass(frozen=True)
class ChunkRequest:
    run: int
    attempt: int
    offset: int
    reply_to: str = ""
    number: int = 0
    most: int = CHUNK_BYTES
    home: str | None = None  # the only state directory that should answer


@dataclass(frozen=True)
class ChunkHeader:
    """One line of JSON, which the chunk follows."""

    number: int
    home: str
    size: int  # of all that the sender has


def answer(store: Store, home: Home, payload: bytes) -> None:
    request = codec.loads(ChunkRequest, payload)
    if request.home in (None, home.id):
        path = home.log(store.id, int(request.run), int(request.attempt))
        chunk, size = b"", 0
        with contextlib.suppress(OSError):  # a log that can't be read is as good as lost
            if path.is_file():
                chunk, size = read_at(path, request.offset, min(request.most, CHUNK_BYTES)), files.size_of(path)
        head = codec.dumps(ChunkHeader(request.number, home.id, size))
        store.bus.publish(request.reply_to, b"%b\n%b" % (head.encode(), chunk))


class Fetcher:
    """Brings copies of logs up to date. Any number of threads may use it at once."""

    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._reply_to = f"reply:{os.urandom(8).hex()}"
        self._numbers = itertools.count(1)
        self._open: dict[int, queue.SimpleQueue[tuple[ChunkHeader, bytes]]] = {}
        self._listener: Listener | None = None
        self._mutex = threading.Lock()

    def from_worker(self, run: int, attempt: int, worker: str, most: int | None = None) -> int | None:
        """Copies up to `most` more bytes. Returns how many the worker has, or None if it stopped answering."""
        return self._copy(worker_logs_topic(worker), ChunkRequest(run, attempt, 0), most)

    def from_services(self, run: int, attempt: int, size: int | None) -> None:
        """Copies a log from another service. It asks all for their sizes and one for the bytes."""
        path, request = self._path(run, attempt), ChunkRequest(run, attempt, 0)
        with contextlib.closing(self._ask(SERVICES, replace(request, most=0))) as answers:
            for offer, _ in answers:
                if offer.size > files.size_of(path):
                    self._copy(SERVICES, replace(request, home=offer.home), None)
                if size is not None and files.size_of(path) >= size:
                    return

    def _path(self, run: int, attempt: int) -> Path:
        return self._home.log(self._store.id, run, attempt)

    def _copy(self, topic: str, request: ChunkRequest, most: int | None) -> int | None:
        """Copies up to the size of the first answer, since a log can grow faster than it travels."""
        path = self._path(request.run, request.attempt)
        start = end = files.size_of(path)
        size = None
        while (offset := files.size_of(path)) >= end:  # or else the run has been removed meanwhile
            with contextlib.closing(self._ask(topic, replace(request, offset=offset))) as answers:
                head, chunk = next(answers, (None, b""))
            if head is None:
                break
            size = head.size if size is None else size
            end = offset + len(chunk)
            if chunk:
                _write(path, offset, chunk)
            if not chunk or end >= size or (most is not None and end - start >= most):
                return size
        return None

    def _ask(self, topic: str, request: ChunkRequest) -> Generator[tuple[ChunkHeader, bytes], None, None]:
        """Yields each listener's answer. One that was cut off still counts, and is waited for."""
        with self._mutex:
            number = next(self._numbers)
            self._listener = self._listener or Listener(self._store.bus, {self._reply_to: self._receive}, lambda: None)
        if not self._listener.connected.wait(ANSWER_S):
            return
        answers = self._open[number] = queue.SimpleQueue()
        try:
            payload = codec.dumps(replace(request, reply_to=self._reply_to, number=number))
            listeners, deadline = self._store.bus.publish(topic, payload), time.monotonic() + ANSWER_S
            with contextlib.suppress(queue.Empty):
                for _ in range(listeners):
                    yield answers.get(timeout=max(0, deadline - time.monotonic()))
        finally:
            del self._open[number]

    def _receive(self, payload: bytes) -> None:
        line, _, chunk = payload.partition(b"\n")
        head = codec.loads(ChunkHeader, line)
        if answers := self._open.get(head.number):
            answers.put((head, chunk))


@dataclass(frozen=True)
class Removal:
    attempts: dict[str, int]  # how many logs each run has, by its id
    keeps_metrics: bool = False


def remove_everywhere(store: Store, home: Home, removal: Removal) -> None:
    """Deletes logs here, and on every host that is up."""
    if removal.attempts:
        payload = codec.dumps(removal).encode()
        remove(store, home, payload)
        store.bus.publish(REMOVALS, payload)


def remove(store: Store, home: Home, payload: bytes) -> None:
    removal = codec.loads(Removal, payload)
    for name, attempts in removal.attempts.items():
        run = int(name)
        logs = (home.log(store.id, run, number + 1) for number in range(attempts))
        _unlink(log.with_suffix(suffix) for log in logs for suffix in LOG_SUFFIXES)
        if not removal.keeps_metrics:
            _unlink([paths.checkpoint(home, store.id, run), paths.metrics_file(home, store.id, run)])


def remove_leftovers(store: Store, home: Home) -> None:
    """Deletes what was removed or pruned while this host was away."""
    found: dict[int, list[Path]] = {}
    for path in home.log(store.id, 0, 0).parent.glob("*"):
        if (run := path.name.partition(".")[0]).isdecimal() and int(run) < 2**32:
            found.setdefault(int(run), []).append(path)
    _unlink(path for run_id in store.runs.removed(found) for path in found[run_id])
    _unlink(path for run_id in store.runs.pruned(found) for path in found[run_id] if path.suffix in LOG_SUFFIXES)


def _unlink(unwanted: Iterable[Path]) -> None:
    for path in unwanted:
        with contextlib.suppress(OSError):
            path.unlink()


def _write(path: Path, offset: int, chunk: bytes) -> None:
    """Writes at an offset and not at the end, so that two fetches of one log do no harm."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    files.repair_file(path)
    flags = os.O_WRONLY | (0 if offset else os.O_CREAT)
    with contextlib.suppress(FileNotFoundError), open(os.open(path, flags, 0o600), "wb") as file:
        file.seek(offset)
        file.write(chunk)
