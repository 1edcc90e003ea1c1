"""The client's side of reading a log: asking again from where it was, and telling the attempts apart."""

import bisect
import contextlib
import time
import urllib.parse
from collections.abc import Iterator

from gpuq.client.transport import Transport, pause_before_retry
from gpuq.errors import Unavailable
from gpuq.views import LogPiece

BLOCK = 2**18


def read_log(
    transport: Transport, run_id: int, *, follow: bool, tail: int | None, attempt: int | None, offset: int | None
) -> Iterator[LogPiece]:
    has_begun, heard_at = False, time.monotonic()
    while True:
        query = {"raw": True, "follow": follow, "resumable": True, "attempt": attempt, "offset": offset, "tail": tail}
        try:
            with contextlib.ExitStack() as stack:
                with transport.waiting() if has_begun else contextlib.nullcontext():
                    response = stack.enter_context(transport.open("GET", f"/v1/runs/{run_id}/logs", **query))
                offset, tail, has_begun = int(response.headers["Gpuq-Log-Offset"]), None, True
                was_final = response.headers["Gpuq-Log-Final"] == "true"
                starts = [int(each) for each in response.headers.get("Gpuq-Log-Attempts", "").split(",") if each]
                while data := response.read1(_read_size(offset, starts)):
                    yield LogPiece(data, attempt or max(1, bisect.bisect(starts, offset)), offset)
                    offset += len(data)
                if host := urllib.parse.unquote(response.headers.get("Gpuq-Log-Missing", "")):
                    raise Unavailable(f"the rest of this log is on {host}: start a worker there to have it sent")
            heard_at = time.monotonic()
            if was_final or not follow:
                return
        except Unavailable:
            if not (follow and has_begun):
                raise
            pause_before_retry(heard_at)


def _read_size(offset: int, starts: list[int]) -> int:
    """How many bytes to read at an offset, so that no piece reaches into the next attempt."""
    return min([BLOCK, *(start - offset for start in starts if start > offset)])
