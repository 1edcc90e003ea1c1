"""Finding runs by their text."""

import itertools
from dataclasses import dataclass, field

from fastapi import APIRouter

from gpuq.views import RunPage
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries import text_index
from gpuq_api.queries.run_filter import TextSelection, ids_by_state
from gpuq_api.routes.paging import CURSOR, ids_after, next_cursor

router = APIRouter(prefix="/v1", tags=["runs"], route_class=LazyRoute)


@dataclass(frozen=True)
class Find(TextSelection):
    limit: int = field(default=100, metadata={"strict": True, "ge": 1, "le": 1000})
    cursor: str | None = field(default=None, metadata={"pattern": CURSOR})


@router.post("/find", response_model=RunPage)
def find_runs(service: Service, find: Find) -> Json:
    """Runs whose name, owner, command or NAME=VALUE parameters hold every word of `text`, newest first."""
    found = ids_by_state(service, find, list(map(text_index.substring_pattern, find.text.split())))
    _, highest = ids_after(find.cursor, "newest")
    ids = sorted((run for run in itertools.chain(*found.values()) if run <= highest), reverse=True)
    return Json(RunPage(service.runs(ids[: find.limit]), next_cursor(ids, find.limit)))
