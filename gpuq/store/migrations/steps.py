"""What a step of a migration is."""

import functools
from collections.abc import Callable
from typing import Any

RUNS_AT_ONCE = 1000

Json = dict[str, Any]

# Takes a client to read with, a transaction to add writes to, and a cursor that begins at 0.
# Returns the next cursor, or None if it is done.
Step = Callable[[Any, Any, int], int | None]


def for_all_runs(convert: Callable[[Any, Any, range], None]) -> Step:
    """Makes a step that calls `convert` with one range of run ids after another, each in a transaction of its own."""

    @functools.wraps(convert)
    def step(client: Any, writes: Any, done: int) -> int | None:
        ids = range(done + 1, done + 1 + RUNS_AT_ONCE)
        convert(client, writes, ids)
        return ids[-1] if ids[-1] < int(client.get("gpuq:last_run") or 0) else None

    return step


def read_hashes(client: Any, kind: str, ids: range) -> dict[int, dict[str, str]]:
    """Reads those hashes of a kind, `run` or `submission`, that exist. A submission has the id of its first run."""
    reads = client.pipeline(transaction=False)
    for each in ids:
        reads.hgetall(f"gpuq:{kind}:{each}")
    return {each: fields for each, fields in zip(ids, reads.execute(), strict=True) if fields}
