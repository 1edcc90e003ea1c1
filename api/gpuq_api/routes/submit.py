"""Staging runs and sweeps."""

import contextlib
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request

from gpuq.store.scope import Scope
from gpuq.store.staging import Batch, Key, Staged
from gpuq.sweeps.prepare import prepare
from gpuq.views import Run, State, Sweep
from gpuq.wire.requests import RunSpec, SweepSpec
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.recovery import having_written, through_a_restart
from gpuq_api.submit import derived_requests, intake, run_dirs, stages

router = APIRouter(prefix="/v1", tags=["runs"], route_class=LazyRoute)


async def _given_fields(request: Request) -> set[str]:
    """Returns the names in the body, to tell a field that is left out from one that is given its default."""
    with contextlib.suppress(ValueError, TypeError, RecursionError):  # the body's own validation says what is wrong
        return set(await request.json())
    return set()


async def _callers_key(
    service: Service,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Sent again with the same key, a request does nothing twice")
    ] = None,
) -> str | None:
    return service.caller.own_key(idempotency_key)


GivenFields = Annotated[set[str], Depends(_given_fields)]
IdempotencyKey = Annotated[str | None, Depends(_callers_key)]


@router.post("/runs", status_code=201, response_model=Run, responses={200: {"model": Run}})
def submit_run(service: Service, spec: RunSpec, idempotency_key: IdempotencyKey) -> Json:
    """Stages a run. Where `skip_done` leaves it out, the answer is 200 with the earlier one."""
    spec.check()
    key = intake.key_of(spec, idempotency_key)
    taken = intake.take_in(service, prepare(spec), key)
    if not taken.batch.rows:
        run = service.run(taken.duplicates[0])
        return Json(replace(run, warnings=[f"nothing was staged, since run {run.id} is the same", *run.warnings]))
    run_id = _stage(service, taken.batch, key).first
    with having_written():
        service.await_placement(lambda grant: grant.run == run_id)
        run = through_a_restart(lambda: service.run(run_id))
    return Json(replace(run, warnings=taken.remarks + run.warnings), 201, {"Location": f"/v1/runs/{run_id}"})


@router.post("/sweeps", status_code=201, response_model=Sweep, responses={200: {"model": Sweep}})
def submit_sweep(service: Service, spec: SweepSpec, given: GivenFields, idempotency_key: IdempotencyKey) -> Json:
    """Stages all of a sweep's runs, or none. Where `skip_done` leaves all out, it answers 200 with no `run_ids`."""
    # Two extensions at once would not see each other's points, nor the children that they get.
    with stages.locked([service.caller.member] if spec.extend or spec.after_each else []):
        return _submit_sweep(service, spec, given, idempotency_key)


def _submit_sweep(service: Context, spec: SweepSpec, given: set[str], idempotency_key: str | None) -> Json:
    store, key = service.store, intake.key_of(spec, idempotency_key)
    own = through_a_restart(lambda: store.staging.recall(key)) if spec.extend or spec.after_each else None
    if spec.extend:
        prepared = through_a_restart(lambda: derived_requests.extension(service, spec, given, idempotency_key, own))
        taken = intake.take_in(service, prepared, key)
    elif spec.after_each:
        spec.check()
        prepared, taken = through_a_restart(lambda: stages.take_in(service, spec, idempotency_key, key))
    else:
        spec.check()
        prepared = prepare(spec, idempotency_key)
        taken = intake.take_in(service, prepared, key)
    sweep = Sweep(
        spec.extend or 0, [], {state.value: 0 for state in State}, None, taken.remarks, prepared.seed, taken.duplicates
    )
    if not taken.batch.rows:
        return Json(replace(sweep, id=spec.extend or store.runs.get(taken.duplicates[-1]).sweep or 0))
    children = through_a_restart(lambda: stages.plan_children(service, taken, None if own else spec.extend))
    staged = _stage(service, taken.batch, key, children)
    with having_written():
        if spec.extend or spec.after_each:
            added = through_a_restart(lambda: stages.remarks_after_staging(service, taken.batch, staged))
            sweep = replace(sweep, warnings=[*sweep.warnings, *children.remarks, *added])
        service.await_placement(lambda grant: grant.run == staged.first)
        sweep = replace(sweep, id=staged.sweep or 0, run_ids=list(staged.ids))
        return Json(through_a_restart(lambda: _with_current_state(service, sweep)), 201)


def _stage(service: Context, batch: Batch, key: Key, children: stages.Children | None = None) -> Staged:
    later = children.batches if children else []
    with run_dirs.locked([batch, *later]):
        check = run_dirs.Check(service)
        check.add(batch, key)
        for each in later:
            check.add(each)
        batch = through_a_restart(partial(stages.with_waits_settled, service.store, batch))
        with service.writing():
            if children:
                through_a_restart(children.note_cancelled_stages)
            return run_dirs.stage(service, batch, key)


def _with_current_state(service: Context, sweep: Sweep) -> Sweep:
    scope = Scope(((sweep.run_ids[0], sweep.run_ids[-1]),))
    sweep = replace(sweep, counts=service.store.runs.counts(scope))
    for first in service.runs(service.store.runs.first_ids(scope, 1)):
        reason = None if first.state is State.RUNNING else first.reason
        sweep = replace(sweep, reason=reason, warnings=sweep.warnings + first.warnings)
    return sweep
