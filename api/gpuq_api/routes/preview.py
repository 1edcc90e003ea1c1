"""What a submit would stage, and what `gpuq submit` would warn of."""

import os
from dataclasses import dataclass, replace

from fastapi import APIRouter

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.reasons import submit_warnings
from gpuq.sweeps import template
from gpuq.sweeps.prepare import prepare
from gpuq.sweeps.remarks import hydra
from gpuq.sweeps.remarks.sample import Sample
from gpuq.wire.requests import RunSpec, SweepSpec
from gpuq_api.context import Context, Json, Service
from gpuq_api.http.lazy_route import LazyRoute
from gpuq_api.presenters.run_reasons import RunReasons
from gpuq_api.submit import intake, run_dirs

router = APIRouter(prefix="/v1/dashboard/preview", tags=["dashboard"], route_class=LazyRoute)

SHOWN_COMMANDS = 5
READ_FILES_S = 20


@dataclass(frozen=True)
class Preview:
    count: int
    commands: list[list[str]]  # of the first runs
    warnings: list[str]


@router.post("/runs", response_model=Preview)
def preview_run(service: Service, spec: RunSpec) -> Json:
    """Shows what POST /v1/runs would stage, and stages nothing."""
    return Json(_preview(service, spec))


@router.post("/sweeps", response_model=Preview)
def preview_sweep(service: Service, spec: SweepSpec) -> Json:
    """Shows what POST /v1/sweeps would stage, and stages nothing."""
    if spec.extend:
        raise InvalidRequest("a preview can't show what extend adds")
    return Json(_preview(service, spec))


def _preview(service: Context, spec: RunSpec) -> Preview:
    spec.check()
    prepared = prepare(spec)
    taken = intake.take_in(service, prepared)
    run_dirs.Check(service).add(taken.batch)
    submission, rows = taken.batch.submission, prepared.rows
    options = submission.options
    about_files = service.owner(service.caller.member).calling(_warnings_from_files, READ_FILES_S)
    try:
        of_files = about_files(replace(prepared.spec, cwd=options.cwd or os.getcwd()), rows)
    except OSError as error:
        of_files = [f"its files could not be looked at: {error}"]
    warnings = [
        *taken.remarks,
        *of_files,
        *(options.source.warnings if options.source else ()),
        *RunReasons(service.store.board.read(), service.hub).never_start_warnings(submission.shape()),
    ]
    commands = [template.shown_command_of(prepared.spec, row) for row in rows[:SHOWN_COMMANDS]]
    return Preview(len(taken.batch.rows), commands, list(dict.fromkeys(warnings)))


def _warnings_from_files(spec: RunSpec, rows: list[Row]) -> list[str]:
    """Reads the caller's files for warnings, so it must be called as them."""
    warnings = submit_warnings.about(spec)
    if isinstance(spec, SweepSpec) and submit_warnings.runs_hydra(spec):
        warnings += hydra.about_a_hydra_program(Sample.of(spec, rows))
    return warnings
