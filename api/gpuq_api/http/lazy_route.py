"""Routes that are built on first use."""

from collections.abc import Callable
from typing import Any

from fastapi.routing import APIRoute
from starlette.routing import Match, compile_path
from starlette.types import Scope


class LazyRoute(APIRoute):
    """Puts off FastAPI's constructor until a request has the route's path, or the OpenAPI schema needs it.

    That constructor makes pydantic's schemas, which for all routes would be a quarter of the service's start.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self._arguments: dict[str, Any] | None = {"path": path, "endpoint": endpoint, **options}
        self.path_regex = compile_path(path)[0]

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if not self.path_regex.match(scope["path"]):
            return Match.NONE, {}
        self._build()
        return super().matches(scope)

    def __getattr__(self, name: str) -> Any:
        self._build()
        return object.__getattribute__(self, name)

    def _build(self) -> None:
        if arguments := self._arguments:
            self._arguments = None
            super().__init__(**arguments)
