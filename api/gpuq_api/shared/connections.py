"""Learning who has connected, and bounding what one person can keep open, so that the rest are still served."""

import asyncio
import contextlib
import socket
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import ClassVar

from starlette.exceptions import HTTPException
from uvicorn.protocols.http.h11_impl import H11Protocol

from gpuq.daemons import shared_queue
from gpuq.errors import TooManyRequests

PEER_UID = "peer_uid"
MAX_REQUESTS = 128
MAX_BODY_BYTES = 256 * 2**20  # of those requests together
MAX_IDLE_CONNECTIONS = 256  # of each user; and of all over TCP, where nobody is known before a request
MAX_TCP_CONNECTIONS = 8192
REQUEST_WITHIN_S = 20
THREADS = 1024


class PeerProtocol(H11Protocol):
    """Puts the uid in the request's state, where no header can reach. Over TCP it is None.

    Of the connections that have no request under way, the oldest make room, so a new one always gets in.
    """

    _idle: ClassVar[dict[int | None, dict["PeerProtocol", asyncio.TimerHandle]]] = defaultdict(dict)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        connection = transport.get_extra_info("socket")
        self._uid = shared_queue.peer_uid(connection) if connection.family == socket.AF_UNIX else None
        self.app_state = {PEER_UID: self._uid}
        super().connection_made(transport)
        self._await_request()
        if self._uid is None and len(self.connections) > MAX_TCP_CONNECTIONS:
            transport.abort()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if not self.transport.is_closing():
            self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _await_request(self) -> None:
        self._stop_waiting()
        idle = self._idle[self._uid]
        idle[self] = self.loop.call_later(REQUEST_WITHIN_S, self._drop_if_idle)
        while len(idle) > MAX_IDLE_CONNECTIONS:
            next(iter(idle))._drop_if_idle()

    def _stop_waiting(self) -> None:
        if deadline := self._idle[self._uid].pop(self, None):
            deadline.cancel()

    def _drop_if_idle(self) -> None:
        self._stop_waiting()
        if not self.cycle or self.cycle.response_complete:
            self.transport.abort()


class RequestLimiter:
    """Limits each person's open requests, and the bytes of their bodies. Only the event loop may call it."""

    def __init__(self) -> None:
        self._requests, self._bytes = Counter[str](), Counter[str]()

    @contextlib.contextmanager
    def request(self, name: str) -> Iterator[Callable[[int], None]]:
        """Counts one request, and yields a function to call with the size of each piece of its body."""
        if self._requests[name] >= MAX_REQUESTS:
            raise TooManyRequests(f"{name} has {MAX_REQUESTS} requests under way, which is the limit: end some first")
        own_bytes = 0

        def count(size: int) -> None:
            nonlocal own_bytes
            own_bytes += size
            self._bytes[name] += size
            if self._bytes[name] > MAX_BODY_BYTES:
                raise HTTPException(TooManyRequests.status, f"{name} is sending over 256 MiB at once: send one by one")

        self._requests[name] += 1
        try:
            yield count
        finally:
            self._requests[name] -= 1
            self._bytes[name] -= own_bytes
