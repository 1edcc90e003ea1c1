"""Middleware that identifies the caller and limits the body's size, both before the body is parsed."""

import contextlib
import secrets
from dataclasses import replace

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.errors import GpuqError, TooLarge, Unauthorized
from gpuq_api.context import CALLER, Context, refusal
from gpuq_api.http.caller import Caller
from gpuq_api.http.credentials import TOKEN_BYTES, Credential, TokenKind
from gpuq_api.shared.connections import PEER_UID, RequestLimiter

MAX_BODY_BYTES = 32 * 2**20
# A table's rows each repeat its names, so a file of a few MiB makes a body many times that size.
MAX_SWEEP_BODY_BYTES = 256 * 2**20
TOO_LARGE = "the request's body is larger than 32 MiB, or 256 MiB for a sweep"
# These hold no data. All else wants a caller, so a new route is closed unless it is named here.
OPEN_PATHS = ("/healthz", "/openapi.json", "/")
OPEN_PREFIX = "/static/"
METRICS_PATH = "/metrics"
WRONG_TOKEN = "the token is missing or wrong: send `Authorization: Bearer TOKEN`, with what `gpuq token` prints"


def choose_token(home: Home) -> str:
    """Returns GPUQ_TOKEN if it is set, else the token that this state directory has, else a new one."""
    return settings.token() or _stored_token(home) or secrets.token_urlsafe(TOKEN_BYTES)


def _stored_token(home: Home) -> str | None:
    """Reads the token's file. Returns None if it is damaged, as a token that was cut short could be guessed."""
    text = files.read_if_usable(home.token)
    token = text.strip()
    is_whole = text.endswith("\n") or len(token) >= TOKEN_BYTES
    return token if is_whole and token.isascii() and token.isprintable() else None


def _max_body_bytes(scope: Scope) -> int:
    return MAX_SWEEP_BODY_BYTES if scope.get("path") == "/v1/sweeps" else MAX_BODY_BYTES


class Auth:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context
        self._request_limiter = RequestLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, received, count_for_caller = Headers(scope=scope), 0, None

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += (size := len(message.get("body", b"")))
            if received > _max_body_bytes(scope):
                raise HTTPException(413, TOO_LARGE)
            if count_for_caller:
                count_for_caller(size)
            return message

        with contextlib.ExitStack() as stack:
            try:
                if not (scope["path"] in OPEN_PATHS or scope["path"].startswith(OPEN_PREFIX)):
                    caller = scope[CALLER] = await self._identify(scope, headers)
                    if caller.account and caller.account.uid != 0:
                        count_for_caller = stack.enter_context(self._request_limiter.request(caller.name))
                if int(headers.get("content-length", 0)) > _max_body_bytes(scope):
                    raise TooLarge(TOO_LARGE)
            except GpuqError as error:
                challenge = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthorized) else None
                await refusal(error, challenge)(scope, receive, send)
                return
            await self._app(scope, receive_within_limit, send)

    async def _identify(self, scope: Scope, headers: Headers) -> Caller:
        """Finds the caller: by the peer's uid on a shared queue's sockets, and otherwise by the token."""
        context, uid = self._context, scope.get("state", {}).get(PEER_UID)
        members = context.members
        if members and uid is not None:
            return await run_in_threadpool(members.by_uid, uid)
        credential = self._credential(scope, headers)
        if members is None:
            caller: Caller | None = context.caller
        elif credential.full_token == context.token:
            caller = await run_in_threadpool(members.by_uid, 0)
        else:
            caller = await run_in_threadpool(members.by_token, credential.full_token)
        if caller is None:
            raise Unauthorized(WRONG_TOKEN)
        return replace(caller, token_kind=credential.kind)

    def _credential(self, scope: Scope, headers: Headers) -> Credential:
        """Reads the request's token, and refuses one that is unknown or not for this route."""
        context = self._context
        scheme, _, token = headers.get("authorization", "").partition(" ")
        personal = [each.token for each in context.members.tokens.issued()] if context.members else []
        credential = context.credentials.recognize(token.strip(), [context.token, *personal])
        if credential is None or scheme.lower() != "bearer":
            raise Unauthorized(WRONG_TOKEN)
        if credential.kind is TokenKind.METRICS and scope["path"] != METRICS_PATH:
            raise Unauthorized(f"this token reads {METRICS_PATH} and nothing else: `gpuq token` prints one for all")
        if credential.kind is TokenKind.FULL and headers.get("user-agent", "").startswith("Prometheus/"):
            context.credentials.prometheus_sent_full_token = True
        return credential
