import inspect

import pytest
from fastapi import APIRouter, FastAPI
from fastapi.exceptions import FastAPIError
from starlette.routing import Match

from gpuq_api.app import create_app
from gpuq_api.http.lazy_route import LazyRoute


def test_a_route_is_built_only_once_its_path_is_asked_for():
    router = APIRouter(route_class=LazyRoute)
    router.get("/fine/{number}")(lambda number: None)
    router.get("/broken", response_model=inspect.Signature)(lambda: None)
    fine, broken = router.routes
    request = {"type": "http", "method": "GET", "path": "/fine/1"}
    assert (fine.matches(request)[0], broken.matches(request)[0]) == (Match.FULL, Match.NONE)
    assert fine.matches(request | {"method": "PUT"})[0] == Match.PARTIAL
    with pytest.raises(FastAPIError):
        FastAPI(routes=router.routes).openapi()


def test_the_schema_has_the_errors_of_every_route_that_needs_a_token():
    paths = create_app(None).openapi()["paths"]
    assert paths.pop("/healthz")["get"]["responses"].keys() == {"200", "503"}
    problem = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    for operations in paths.values():
        for operation in operations.values():
            assert [operation["responses"][status]["content"] for status in ("401", "422")] == [problem] * 2
