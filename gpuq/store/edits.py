"""What `gpuq set` writes to each run, and the blobs that changed runs share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gpuq.model import CodeVersion
from gpuq.store.connection import Connection
from gpuq.store.scripts import CHUNK, REPLY_BYTES
from gpuq.store.staging import SCRATCH_LIFETIME_S

KEPT_FIELD_CHANGES = 50  # of each run


@dataclass(frozen=True)
class Edit:
    """One run's own part of a change. What is None stays as it is."""

    revision: int  # of the run that it was checked against
    history: str  # the whole of it, as JSON
    shape: dict[str, Any]  # the fields that change
    row: str | None = None
    overlay: str | None = None  # the name of its blob
    blobs: str | None = None  # the names of all that the run then keeps alive, with spaces between
    code_before: CodeVersion | None = None  # for its earlier attempts, if the code changes


def in_chunks(ids: list[int], edits: Mapping[int, Edit]) -> Iterator[list[int]]:
    """Splits the runs so that no script gets too many, or too much text."""
    chunk, size = list[int](), 0
    for run_id in ids:
        chunk.append(run_id)
        if edit := edits.get(run_id):
            size += len(edit.history) + len(edit.row or "")
        if len(chunk) == CHUNK or size > REPLY_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def upload(connection: Connection, blobs: Mapping[str, str]) -> None:
    """Stores the blobs that are missing, outside any script. Each expires unless a run comes to use it."""
    with connection.redis() as client:
        for name, text in blobs.items():
            if not client.hexists("gpuq:blob_users", name):
                client.set(f"gpuq:blob:{name}", text, nx=True, ex=SCRATCH_LIFETIME_S)
