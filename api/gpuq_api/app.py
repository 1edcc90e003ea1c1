"""The FastAPI application."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gpuq import __version__
from gpuq.base.text import some
from gpuq.errors import GpuqError, InvalidRequest, StoreUnavailable, from_status
from gpuq_api import dashboard
from gpuq_api.context import Context, Json, refusal
from gpuq_api.http.auth import Auth
from gpuq_api.http.shutdown import AnswerAtShutdown
from gpuq_api.routes import (
    actions,
    cluster,
    events,
    find,
    gpus,
    health,
    history,
    hosts,
    live,
    logs,
    preview,
    prometheus,
    results,
    run_table,
    runs,
    submit,
    sweep_page,
    tokens,
)

_OF_RUNS = (submit, runs, results, find, logs, actions)
_OF_THE_QUEUE = (gpus, hosts, history, health, events, prometheus, tokens, cluster)
_OF_THE_DASHBOARD = (live, run_table, sweep_page, preview)
_ERRORS = {
    401: "The token is missing or wrong",
    403: "On a shared queue: the caller may not do this",
    404: "No such run, sweep or GPU",
    409: "Not possible in the present state",
    413: "The body is larger than 32 MiB, or 256 MiB for a sweep",
    422: "The request is not valid",
    429: "On a shared queue: the caller has too many requests under way",
    503: "The store is unreachable. With the code outcome_unknown, the request may have taken effect",
}
_PROBLEM = {
    "title": "Problem",
    "type": "object",
    "properties": {"detail": {"title": "Detail", "type": "string"}, "code": {"title": "Code", "type": "string"}},
    "required": ["detail", "code"],
}


def create_app(context: Context) -> FastAPI:
    # FastAPI's own documentation pages load their code from a CDN.
    app = FastAPI(title="gpuq", version=__version__, docs_url=None, redoc_url=None)
    app.state.context = context
    app.add_middleware(Auth, context=context)
    app.add_middleware(AnswerAtShutdown)
    app.exception_handler(GpuqError)(_refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_not_served)

    # Not `include_router`, which builds each route a second time.
    for module in (*_OF_RUNS, *_OF_THE_QUEUE, *_OF_THE_DASHBOARD):
        app.routes.extend(module.router.routes)
    app.routes.extend([*health.open_router.routes, *dashboard.router.routes])
    _complete_schema(app)
    return app


def _complete_schema(app: FastAPI) -> None:
    """Adds the token and the errors. They come from middleware and handlers, which FastAPI does not look at."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        schema = generate()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        schema["components"]["schemas"]["Problem"] = _PROBLEM
        for unused in ("HTTPValidationError", "ValidationError"):
            schema["components"]["schemas"].pop(unused, None)
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
        errors = {str(status): {"description": text, "content": content} for status, text in _ERRORS.items()}
        for operations in schema["paths"].values():
            for operation in operations.values():
                if operation.get("security") != []:
                    operation["responses"].pop("422", None)  # FastAPI's own, whose form `_invalid` replaces
                    operation["responses"] = errors | operation["responses"]
        return schema

    app.openapi = openapi  # type: ignore[method-assign]


async def _refused(request: Request, error: GpuqError) -> Json:
    server = request.app.state.context.server
    if isinstance(error, StoreUnavailable) and server and (failure := server.failure):
        return refusal(StoreUnavailable(f"the store is unreachable: {failure}"))
    return refusal(error)


async def _not_served(request: Request, error: HTTPException) -> Json:
    if error.status_code == 400:  # FastAPI's word for a body that is not UTF-8, or is nested too deeply
        return refusal(InvalidRequest("the body is not valid JSON"))
    code = "method_not_allowed" if error.status_code == 405 else from_status(error.status_code, "").code
    return Json({"detail": error.detail, "code": code}, error.status_code, error.headers)


async def _invalid(request: Request, error: RequestValidationError) -> Json:
    """Never repeats the input, as FastAPI's own reply does: it may hold the environment."""
    if isinstance(error.body, bytes) and error.body:
        return refusal(InvalidRequest("the body must be JSON, sent with `Content-Type: application/json`"))
    problems: dict[str, str] = {}
    for entry in error.errors():
        place = str(entry["loc"][1 if len(entry["loc"]) > 1 else 0])[:100]
        if entry["type"] == "json_invalid":
            return refusal(InvalidRequest(f"the body is not valid JSON: {entry['ctx']['error']} at character {place}"))
        if place in ("env", "params") and len(entry["loc"]) > 2:
            place += f".{str(entry['loc'][2])[:100]}"
        elif place == "command" and entry["type"] == "list_type":
            problems[place] = 'command: must be a list of words, such as ["python", "train.py"]'
        is_unknown = entry["type"] in ("unexpected_keyword_argument", "extra_forbidden")
        problems.setdefault(place, f"{place}: {'unknown field' if is_unknown else entry['msg']}")
    return refusal(InvalidRequest(some(problems.values(), 5, "; ")))
