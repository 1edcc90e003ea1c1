"""Answers the requests that are still at work when the service stops, as when Redis is frozen."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpuq.errors import OutcomeUnknown, Unavailable
from gpuq_api.context import refusal


class AnswerAtShutdown:
    """Sends a proper error for a request that uvicorn cancels, which would otherwise get a bare 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def send_and_note(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await self._app(scope, receive, send_and_note)
        except asyncio.CancelledError:
            if not has_answered:
                kind = Unavailable if scope["method"] == "GET" else OutcomeUnknown
                await refusal(kind("the service was stopped before it could answer"))(scope, receive, send)
