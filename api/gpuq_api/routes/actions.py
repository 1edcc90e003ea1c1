"""Changing runs, one by its path or many by a selection."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from fastapi import APIRouter

from gpuq.errors import Conflict, InvalidRequest
from gpuq.store.actions import Action
from gpuq.views import Changes, DiskUse, Pruned, Removed, RerunPreview, Run
from gpuq.wire.changes import Change, ChangeMany, Prune, Removal
from gpuq.wire.requests import SweepSpec
from gpuq.wire.selection import Selection
from gpuq_api.changes.actions import ACTIONS, apply
from gpuq_api.changes.prune import prune
from gpuq_api.changes.rerun import preview_rerun, rerun
from gpuq_api.changes.set_options import set_options
from gpuq_api.context import Context, Json, Service
from gpuq_api.disk.disk_use import disk_use
from gpuq_api.disk.remove import remove
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.recovery import having_written
from gpuq_api.routes.submit import GivenFields, IdempotencyKey

router = APIRouter(prefix="/v1", tags=["actions"], route_class=LazyRoute)

# Removing many runs has a body of its own, and removing one is its DELETE.
_PLAIN_ACTIONS = tuple(action for action in ACTIONS if action is not Action.REMOVE)

_SET_REQUIREMENT = "only a run that waits can be changed, or the time and retries of one that is to run on"

if TYPE_CHECKING:
    BulkAction = str
else:
    BulkAction = Literal[tuple(action.value for action in _PLAIN_ACTIONS)]


@dataclass(frozen=True, kw_only=True)
class RerunSpec(Selection, SweepSpec):
    current_code: bool = field(default=False, metadata={"strict": True, "description": "Freeze a snapshot anew"})
    new_name: str | None = None
    dry_run: bool = field(default=False, metadata={"strict": True, "description": "Only answer with the commands"})


@router.post("/actions/set", response_model=Changes)
def set_runs(service: Service, change: ChangeMany, idempotency_key: IdempotencyKey) -> Json:
    """Changes options of waiting runs. `time`, `retries` and `max_parallel` also apply to running runs."""
    return Json(set_options(service, change, change, change.max_parallel, idempotency_key))


@router.post("/actions/remove", response_model=Removed)
def remove_runs(service: Service, request: Removal, idempotency_key: IdempotencyKey) -> Json:
    """Deletes runs that are not running, with their logs, and with `with_dirs` their directories."""
    return Json(remove(service, request, idempotency_key))


@router.post("/du", response_model=DiskUse)
def get_disk_use(service: Service, selection: Selection) -> Json:
    """The bytes of the runs' logs, snapshots and directories, by sweep."""
    return Json(disk_use(service, selection))


@router.post("/prune", response_model=Pruned)
def prune_runs(service: Service, request: Prune, idempotency_key: IdempotencyKey) -> Json:
    """Removes the runs that ended so long ago, or with `logs_only` their logs and snapshots."""
    return Json(prune(service, request, idempotency_key))


@router.post("/actions/rerun", status_code=201, response_model=Changes, responses={200: {"model": RerunPreview}})
def rerun_runs(service: Service, spec: RerunSpec, given: GivenFields, idempotency_key: IdempotencyKey) -> Json:
    """Stages new runs like those that have ended, and answers with the new ids.

    `name` selects, as in any selection. The other fields of a sweep replace the stored ones, where they are given.
    """
    if spec.extend is not None:
        raise InvalidRequest("a rerun makes a sweep of its own: to add runs to one, submit them with extend")
    selection = Selection(**{name: getattr(spec, name) for name in Selection.__dataclass_fields__})
    fields = {name: getattr(spec, name) for name in (given & SweepSpec.__dataclass_fields__.keys()) - {"name"}}
    if "new_name" in given:
        fields["name"] = spec.new_name
    if spec.dry_run:
        return Json(preview_rerun(service, selection, fields, current_code=spec.current_code))
    return Json(rerun(service, selection, idempotency_key, fields, current_code=spec.current_code), 201)


@router.post("/actions/{action}", response_model=Changes)
def act_on_runs(service: Service, action: BulkAction, selection: Selection, idempotency_key: IdempotencyKey) -> Json:
    return Json(apply(service, Action(action), selection, idempotency_key))


@router.post("/runs/{run_id}/rerun", status_code=201, response_model=Run)
def rerun_run(service: Service, run_id: int, idempotency_key: IdempotencyKey) -> Json:
    service.own_run(run_id)
    if new_ids := rerun(service, Selection([run_id]), idempotency_key, {}).run_ids:
        return Json(_read_changed_run(service, new_ids[0]), 201)
    raise Conflict(f"run {run_id} is {service.store.runs.get(run_id).state}: only a run that has ended can be rerun")


def _add_single_run_route(action: Action) -> None:
    @router.post(f"/runs/{{run_id}}/{action}", response_model=Run, name=f"{action}_run")
    def act_on_run(service: Service, run_id: int, idempotency_key: IdempotencyKey) -> Json:
        _apply_to_one(service, action, run_id, idempotency_key)
        return Json(_read_changed_run(service, run_id))


for _action in _PLAIN_ACTIONS:
    _add_single_run_route(_action)


@router.patch("/runs/{run_id}", response_model=Run)
def set_run(service: Service, run_id: int, change: Change) -> Json:
    service.own_run(run_id)
    done = set_options(service, Selection([run_id]), change, None, None)
    _require_changed(service, run_id, done, next(iter(done.warnings), _SET_REQUIREMENT))
    run = _read_changed_run(service, run_id)
    return Json(replace(run, warnings=done.warnings + run.warnings))


@router.delete("/runs/{run_id}", response_model=Run)
def remove_run(service: Service, run_id: int) -> Json:
    """Deletes the run and its logs, and answers with what it was."""
    run = service.run_presenter().run(service.own_run(run_id))
    _apply_to_one(service, Action.REMOVE, run_id, None)
    return Json(run)


def _apply_to_one(service: Context, action: Action, run_id: int, key: str | None) -> None:
    service.own_run(run_id)
    _require_changed(service, run_id, apply(service, action, Selection([run_id]), key), ACTIONS[action].requirement)


def _require_changed(service: Context, run_id: int, done: Changes, requirement: str) -> None:
    if not done.run_ids:
        raise Conflict(f"run {run_id} is {service.store.runs.get(run_id).state}: {requirement}")


def _read_changed_run(service: Context, run_id: int) -> Run:
    with having_written():
        return service.run(run_id)
