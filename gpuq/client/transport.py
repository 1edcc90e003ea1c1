"""HTTP to the service: over its Unix socket on this host, or to GPUQ_URL.

`http.client` and not httpx, whose import alone takes longer than a whole `gpuq submit` may.
"""

import contextlib
import http.client
import json
import os
import socket
import time
import urllib.parse
from collections.abc import Iterator
from typing import Any

from gpuq import errors
from gpuq.base import codec, settings
from gpuq.base.settings import Home
from gpuq.daemons import shared_queue
from gpuq.errors import GpuqError, InvalidRequest, OutcomeUnknown, Unavailable

TIMEOUT_S = 60
STORE_RESTART_S = 3
TRIES = 3
PAUSE_S = 0.2
ASK_AGAIN_S = 30
LONG_POLL_S = 30.0
RETRY_WAIT_S = 60.0
# A member can't start the shared service, but its unit does so after five seconds.
RESTART_S = 10
MAY_HAVE_HAPPENED = "It may have taken effect, or may still: check with `gpuq ls` before you repeat it"


class _Dropped(Unavailable):
    """The connection ended before there was an answer."""


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost", timeout=TIMEOUT_S)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)
        self.sock.settimeout(TIMEOUT_S)


class Transport:
    def __init__(self, url: str | None, token: str | None, *, private: bool = False) -> None:
        self.url = url
        self.is_shared = not url and not private and shared_queue.is_chosen()
        self._token = token
        self._waiters = 0
        self._home = None if url or self.is_shared else Home.from_environment()
        if url:
            settings.check_url(url)
        self._parts = urllib.parse.urlsplit(url or "")
        if token and not (token.isascii() and token.isprintable()):
            raise InvalidRequest("GPUQ_TOKEN must be printable ASCII")

    @property
    def token(self) -> str:
        if self._home:
            return self._home.read_token()
        if not self._token:
            raise errors.Unauthorized(
                "GPUQ_URL is set and GPUQ_TOKEN is not: `gpuq token` prints it on the service's host"
            )
        return self._token

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Within this, a service that was killed is started again, and one that was stopped is left so."""
        self._waiters += 1
        try:
            yield
        finally:
            self._waiters -= 1

    def call(self, method: str, path: str, body: object = None, **query: object) -> Any:
        with self.open(method, path, body, **query) as response:
            return json.load(response)

    def change(self, method: str, path: str, body: object = None, **query: object) -> Any:
        """Sends a request that changes something. It asks again, under one key, until it knows the outcome."""
        try:
            return self._retry_until_known(method, path, body, query)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(MAY_HAVE_HAPPENED)
            raise

    def _retry_until_known(self, method: str, path: str, body: object, query: dict[str, object]) -> Any:
        key, unknown_since = os.urandom(16).hex(), None
        while True:
            try:
                with self._request(method, path, body, query, key) as response:
                    return json.load(response)
            except GpuqError as error:
                if unknown_since is None and not isinstance(error, OutcomeUnknown):
                    raise
                unknown_since = unknown_since or time.monotonic()
                if not isinstance(error, Unavailable) or time.monotonic() - unknown_since > ASK_AGAIN_S:
                    raise OutcomeUnknown(f"{error}. {MAY_HAVE_HAPPENED}") from None
            time.sleep(PAUSE_S)

    @contextlib.contextmanager
    def open(self, method: str, path: str, body: object = None, **query: object) -> Iterator[http.client.HTTPResponse]:
        """Sends a request that changes nothing. It tries again while the service or the store restarts."""
        drops, deadline = 0, time.monotonic() + STORE_RESTART_S
        with contextlib.ExitStack() as stack:
            while True:
                try:
                    response = stack.enter_context(self._request(method, path, body, query))
                    break
                except _Dropped as error:
                    drops += 1
                    if drops == TRIES:
                        raise Unavailable(str(error)) from None
                except errors.StoreUnavailable:
                    if self._waiters or time.monotonic() > deadline:  # a wait retries by itself
                        raise
                time.sleep(PAUSE_S)
            yield response

    @contextlib.contextmanager
    def _request(
        self, method: str, path: str, body: object, query: dict[str, object], key: str | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        given = {name: value for name, value in query.items() if value is not None}
        target = self._parts.path.rstrip("/") + path
        if given:
            target += f"?{urllib.parse.urlencode(given, doseq=True)}"
        payload = None if body is None else codec.public_json(body).encode()
        with contextlib.closing(self._connect()) as connection:
            headers = {"Content-Type": "application/json"}
            if not self.is_shared:
                headers["Authorization"] = f"Bearer {self.token}"
            try:
                connection.request(method, target, payload, {**headers, "Idempotency-Key": key} if key else headers)
                response = connection.getresponse()
            except (OSError, http.client.HTTPException) as error:
                kind = OutcomeUnknown if key else Unavailable if isinstance(error, TimeoutError) else _Dropped
                raise self._unreachable(error, kind) from None
            with response:
                try:
                    if response.status >= 300:
                        raise _refusal(response, is_change=key is not None)
                    yield response
                except (ConnectionResetError, TimeoutError, http.client.HTTPException) as error:
                    raise self._unreachable(error, OutcomeUnknown if key else Unavailable) from None

    def _connect(self) -> http.client.HTTPConnection:
        if self.is_shared:
            return _connect_to_shared_queue()
        if self._home is None:
            kind = http.client.HTTPSConnection if self._parts.scheme == "https" else http.client.HTTPConnection
            try:
                remote = kind(self._parts.netloc, timeout=TIMEOUT_S)
                remote.connect()
            except (OSError, http.client.InvalidURL) as error:
                raise self._unreachable(error) from None
            return remote
        connection = _UnixConnection(str(self._home.service_socket))
        if settings.redis_url():
            from gpuq.daemons import control

            control.check_same_store(self._home)
        for tries_left in reversed(range(TRIES)):
            try:
                connection.connect()
                break
            except OSError as error:
                from gpuq.daemons import control

                connection.close()
                is_shared = (info := control.read_service_info(self._home)) is not None and info.is_shared
                if (self._waiters or is_shared) and isinstance(error, FileNotFoundError):
                    raise Unavailable("gpuq is down: `gpuq up` starts it again") from None
                if not tries_left:
                    raise self._unreachable(error) from None
                control.ensure_service(self._home)
        return connection

    def _unreachable(self, error: Exception, kind: type[Unavailable] = Unavailable) -> Unavailable:
        return kind(f"the service{f' at {self.url}' if self.url else ''} can't be reached: {error}")


def pause_before_retry(heard_at: float) -> None:
    """Sleeps briefly, or raises the error being handled once the service has been silent for too long."""
    if time.monotonic() - heard_at > LONG_POLL_S + RETRY_WAIT_S:
        raise
    time.sleep(PAUSE_S)


def _connect_to_shared_queue() -> http.client.HTTPConnection:
    """Connects, and checks with the kernel that root is listening, since a submit sends its whole environment."""
    path, deadline = shared_queue.socket_path(), time.monotonic() + RESTART_S
    connection = _UnixConnection(str(path))
    while True:
        try:
            connection.connect()
            break
        except OSError as error:
            connection.close()
            if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                raise Unavailable(
                    f"this machine's shared queue is down ({path}: {error.strerror}). Root starts it with "
                    "`gpuq up --shared`, and `gpuq --private` uses a queue of your own"
                ) from None
        time.sleep(PAUSE_S)
    if (uid := shared_queue.peer_uid(connection.sock)) != 0:
        connection.close()
        raise GpuqError(f"{path} is not root's: the user {settings.user(uid)} listens on it, so nothing was sent")
    return connection


def _refusal(response: http.client.HTTPResponse, *, is_change: bool) -> GpuqError:
    try:
        problem = json.loads(response.read(2**16))
        return errors.from_status(response.status, str(problem["detail"]), problem.get("code"))
    except (ValueError, KeyError, TypeError):
        detail = f"the answer was HTTP {response.status} {response.reason}"
    if is_change and response.status >= 500:  # from a proxy that gave up, or a fault in the service
        return OutcomeUnknown(detail)
    return errors.from_status(response.status, f"{detail}: is that gpuq's address?")
