"""The dashboard's files. They hold no data, so they need no token."""

from pathlib import Path

from fastapi import APIRouter, Response

from gpuq.errors import NotFound
from gpuq_api.http.lazy_route import LazyRoute

router = APIRouter(include_in_schema=False, route_class=LazyRoute)

_STATIC = Path(__file__).with_name("static")
# Not `mimetypes`: it goes by the system's tables, and a browser refuses a module of the wrong type.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser itself refuses innerHTML and its like.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Read at the start, so that after an upgrade on disk a running service still serves the page that fits its routes.
_FILES = {
    path.relative_to(_STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
    for path in _STATIC.rglob("*")
    if path.suffix in _TYPES
}


@router.api_route("/", methods=["GET", "HEAD"])
async def get_page() -> Response:
    return await get_file("index.html")


@router.get("/static/{name:path}")
async def get_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFound("the dashboard has no such file")
    content, media_type = _FILES[name]
    return Response(content, headers=_HEADERS, media_type=media_type)
