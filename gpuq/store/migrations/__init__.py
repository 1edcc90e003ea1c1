"""Bringing an older store up to date. Any number of processes may try at once, and any may be killed at any point.

The first write raises the store's format, which shuts older versions out, and notes in `gpuq:migration` where the
work stands. Each step then reads old data, and writes new data and the next position in one transaction, which
fails if another process has taken that step meanwhile. Step 0 copies the whole store to a file.
"""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import redis

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.errors import GpuqError
from gpuq.store.migrations import to_format_2, to_format_3
from gpuq.store.migrations.steps import Step

log = logging.getLogger(__name__)

PROGRESS = "gpuq:migration"

# By the format that they start from.
MIGRATIONS: dict[int, Sequence[Step]] = {1: to_format_2.STEPS, 2: to_format_3.STEPS}


@dataclass(frozen=True)
class Position:
    start: int  # the format that the data is still in
    step: int = 0
    cursor: int = 0


def migrate(client: Any) -> None:
    """Brings the store to the newest format that this version knows. One of an unknown format is left as it is."""
    while True:
        with client.pipeline() as transaction:
            transaction.watch("gpuq:format", PROGRESS)
            found, progress = client.mget("gpuq:format", PROGRESS)
            position = Position(**json.loads(progress)) if progress else None
            start = position.start if position else int(found or 0)
            if start not in MIGRATIONS:
                return
            transaction.multi()
            try:
                following = _advance(client, transaction, position) if position else Position(start)
            except Exception:
                if client.get(PROGRESS) == progress:
                    raise
                continue  # it was reading what another process had converted
            transaction.set("gpuq:format", start + 1)
            if following:
                transaction.set(PROGRESS, json.dumps(vars(following)))
            else:
                transaction.delete(PROGRESS)
            try:
                transaction.execute()
            except redis.WatchError:
                continue


def _advance(client: Any, transaction: Any, position: Position) -> Position | None:
    steps = MIGRATIONS[position.start]
    if position.step == 0:
        _back_up(client, position)
    elif (cursor := steps[position.step - 1](client, transaction, position.cursor)) is not None:
        return replace(position, cursor=cursor)
    return Position(position.start, position.step + 1) if position.step < len(steps) else None


def _back_up(client: Any, position: Position) -> None:
    """Copies the store to a file, as commands that `redis-cli --pipe` plays into an empty database."""
    directory = Home.from_environment().path / "backups"
    path = directory / f"{client.get('gpuq:id')}-format-{position.start}.resp"
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        _dump(client, position.start, draft)
        if client.get(PROGRESS) == json.dumps(vars(position)):  # or else a part of the copy may be in the new format
            draft.replace(path)
            files.sync_directory(directory)
            log.info("upgrading the store from format %d, of which %s is a copy", position.start, path)
            for stale in directory.glob(f".{path.name}.*"):
                stale.unlink(missing_ok=True)
    except FileNotFoundError:  # another process has finished its copy, and has cleared this draft away
        if not path.exists():
            raise
    except OSError as error:
        raise GpuqError(
            f"the store needs an upgrade, and its copy can't be written to {path}: {error.strerror}"
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def _dump(client: Any, old_format: int, path: Path) -> None:
    pack = client.connection_pool.make_connection().pack_command
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        cursor = None
        while cursor != 0:
            cursor, keys = client.scan(cursor or 0, match="gpuq:*", count=1000)
            keys = [key for key in keys if key not in ("gpuq:format", PROGRESS)]
            reads = client.pipeline(transaction=False)
            for key in keys:
                reads.pttl(key).dump(key)
            replies = reads.execute()
            for key, lifetime_ms, data in zip(keys, replies[::2], replies[1::2], strict=True):
                if data is not None:
                    file.writelines(pack("RESTORE", key, max(0, lifetime_ms), data, "REPLACE"))
        file.writelines(pack("SET", "gpuq:format", old_format))
        file.flush()
        os.fsync(file.fileno())
