"""Logs between hosts. The receiver asks for one chunk at a time, so Redis never holds more than that."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from gpuq import codec, files
from gpuq.settings import Home
from gpuq.store import Store
from gpuq.store.bus import REMOVALS, SERVICES, worker_logs_topic

CHUNK_BYTES = 512 * 1024
ANSWER_S = 3.0


@dataclass(frozen=True)
class Request:
    run: int
    attempt: int
    offset: int
    reply_to: str


def answer(store: Store, home: Home, payload: bytes) -> None:
    request = codec.loads(Request, payload)
    chunk = files.read_from(home.log(store.id, int(request.run), int(request.attempt)), request.offset, CHUNK_BYTES)
    store.bus.publish(request.reply_to, b"%d\n%b" % (request.offset, chunk))


def fetch(store: Store, path: Path, run: int, attempt: int, worker: str, size: int | None) -> bool:
    """Brings the copy at `path` up to date, from the attempt's worker or else from another service.

    `size` is the log's length if the attempt has ended. Returns whether anybody answered with all they have.
    """
    reply_to = f"reply:{os.urandom(8).hex()}"
    with store.bus.subscribe(reply_to) as replies:

        def ask(topic: str, offset: int) -> bytes | None:
            empty = None
            for _ in range(store.bus.publish(topic, codec.dumps(Request(run, attempt, offset, reply_to)))):
                while message := replies.receive(ANSWER_S):
                    start, _, chunk = message[1].partition(b"\n")
                    if int(start) == offset:
                        break
                else:
                    break
                if chunk:
                    return chunk
                empty = chunk
            return empty

        for topic in (worker_logs_topic(worker), SERVICES):
            while (offset := files.size_of(path)) != size and (chunk := ask(topic, offset)):
                _write(path, offset, chunk, sync=size is not None and offset + len(chunk) >= size)
                if size is None and len(chunk) < CHUNK_BYTES:
                    return True
            if offset == size or (chunk is not None and topic != SERVICES):
                return True
    return False


def remove_everywhere(store: Store, home: Home, logs: list[tuple[int, int]]) -> None:
    """Deletes these logs, each a run and an attempt, here and on every host that is up."""
    if logs:
        payload = json.dumps(logs).encode()
        remove(store, home, payload)
        store.bus.publish(REMOVALS, payload)


def remove(store: Store, home: Home, payload: bytes) -> None:
    for run, attempt in json.loads(payload):
        home.log(store.id, int(run), int(attempt)).unlink(missing_ok=True)


def _write(path: Path, offset: int, chunk: bytes, *, sync: bool) -> None:
    """At an offset and not at the end, so that two fetches of one log do no harm."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(chunk)
        if sync:
            file.flush()
            os.fsync(file.fileno())
