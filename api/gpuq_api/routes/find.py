"""Finding runs by their text."""

import itertools
from dataclasses import dataclass, field

from fastapi import APIRouter

from gpuq.views import RunPage
from gpuq_api.context import Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.queries import text_index
from gpuq_api.queries.run_filter import TextSelection, ids_by_state
from gpuq_api.routes.runs import CURSOR

router = APIRouter(prefix="/v1", tags=["runs"], route_class=LazyRoute)


@dataclass(frozen=True)
class Find(TextSelection):
    limit: int = field(default=100, metadata={"strict": True, "ge": 1, "le": 1000})
    cursor: str | None = field(default=None, metadata={"pattern": CURSOR})


@router.post("/find", response_model=RunPage)
def find_runs(service: Service, find: Find) -> Json:
    """Runs whose name, owner, command or NAME=VALUE parameters hold every word of `text`, newest first."""
    found = ids_by_state(service, find, list(map(text_index.anywhere, find.text.split())))
    ids = sorted(itertools.chain(*found.values()), reverse=True)
    if find.cursor:
        before = int(find.cursor)
        ids = [run for run in ids if run < before]
    return Json(RunPage(service.runs(ids[: find.limit]), str(ids[find.limit - 1]) if len(ids) > find.limit else None))
