"""A run's output."""

import os
import time
import urllib.parse
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from gpuq.errors import GpuqError, NotFound, Unavailable
from gpuq.logs.reader import Log
from gpuq.logs.text import LogDecoder
from gpuq_api.context import Context, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.hub import RunWatcher

router = APIRouter(prefix="/v1", tags=["runs"], route_class=LazyRoute)

POLL_S = 0.1
QUIET_POLL_S = 0.5
REOPEN_S = 10
# gpuq's own client asks again from where it was, so its connection is never idle for long.
RESUMABLE_S = 30
MAX_ATTEMPTS_IN_HEADER = 500  # a header has to stay small

_TEXT = {"schema": {"type": "string"}}


@router.get(
    "/runs/{run_id}/logs",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/plain": _TEXT, "application/octet-stream": _TEXT}}},
)
def get_logs(
    service: Service,
    run_id: int,
    raw: Annotated[
        bool, Query(description="Byte for byte; otherwise as text, with a progress bar as one line")
    ] = False,
    follow: Annotated[bool, Query(description="Go on until the run has ended")] = False,
    tail: Annotated[int | None, Query(ge=0, le=10**9, description="Only the last lines, within 16 MiB")] = None,
    offset: Annotated[int | None, Query(ge=0, le=2**62, description="Begin at this byte")] = None,
    attempt: Annotated[int | None, Query(ge=1, description="Default: all attempts, one after another")] = None,
    resumable: Annotated[
        bool, Query(description="End a follow after 30 s or at a new attempt, to be resumed by offset")
    ] = False,
) -> StreamingResponse:
    """A run's output.

    `Gpuq-Log-Offset` is the byte at which the answer begins, and `Gpuq-Log-Final` says that the run writes no more.
    `Gpuq-Log-Attempts` has the byte at which each attempt begins, with commas between.
    `Gpuq-Log-Missing` names a host, percent-encoded, that has a part of a final log and can't be reached.
    """
    log, is_final, missing_host = open_log(service, run_id, attempt)
    if missing_host and not log.size:
        raise Unavailable(f"the log of run {run_id} is still on {missing_host}: start a worker there to have it sent")
    start = log.tail_offset(tail) if tail is not None else offset or 0
    deadline = time.monotonic() + (0 if not follow else RESUMABLE_S if resumable else float("inf"))

    async def pieces(log: Log, is_final: bool, position: int) -> AsyncIterator[bytes]:
        with service.hub.watch() as watcher:
            while True:
                while piece := await run_in_threadpool(log.read, position):
                    position += len(piece)
                    yield piece
                if is_final or service.hub.is_closing or time.monotonic() >= deadline:
                    return
                await _await_change(service, watcher, run_id, log, deadline)
                try:
                    if (renewed := await run_in_threadpool(service.renewed)) is None:
                        return
                    log, is_final, _ = await run_in_threadpool(open_log, renewed, run_id, attempt)
                except Unavailable:
                    continue
                except GpuqError:  # the run has been removed, or the caller is no admin any more
                    return
                if resumable and log.starts[1:] != starts[1:]:
                    return

    starts = log.starts
    body = pieces(log, is_final, start)
    headers = {
        "Gpuq-Log-Offset": str(start),
        "Gpuq-Log-Attempts": ",".join(map(str, starts[:MAX_ATTEMPTS_IN_HEADER])),
        "Gpuq-Log-Final": str(is_final).lower(),
        "X-Content-Type-Options": "nosniff",
    }
    if missing_host:
        headers["Gpuq-Log-Missing"] = urllib.parse.quote(os.fsencode(missing_host))
    if raw:
        return StreamingResponse(body, headers=headers, media_type="application/octet-stream")
    return StreamingResponse(_as_text(body, clip=tail is not None), headers=headers, media_type="text/plain")


async def _await_change(service: Context, watcher: RunWatcher, run_id: int, log: Log, deadline: float) -> None:
    """Waits until the log grows or the run changes. It polls less often while the run is quiet."""
    deadline, interval_s = min(deadline, time.monotonic() + REOPEN_S), POLL_S
    while time.monotonic() < deadline and not service.hub.is_closing:
        await watcher.wait(interval_s)
        changed = watcher.take()
        if changed.is_partial or run_id in changed.runs or log.has_grown():
            return
        interval_s = min(1.2 * interval_s, QUIET_POLL_S)


def open_log(service: Context, run_id: int, attempt: int | None) -> tuple[Log, bool, str | None]:
    """Returns the log, whether the run writes no more, and if so a host that still has a part of it."""
    run = service.own_run(run_id)
    if run.are_logs_pruned and run.attempts:
        raise NotFound(f"the log of run {run_id} was pruned")
    log, missing = service.logs.open(run, attempt)
    is_final = run.state.has_ended if attempt is None else run.attempts[attempt - 1].outcome is not None
    return log, is_final, missing[0] if missing and is_final else None


async def _as_text(pieces: AsyncIterator[bytes], *, clip: bool) -> AsyncIterator[str]:
    decoder = LogDecoder(clip=clip)
    async for piece in pieces:
        yield await run_in_threadpool(decoder.feed, piece)
    yield decoder.finish()
