"""What a submit would stage, and what `gpuq submit` would warn of."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fastapi import APIRouter

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.reasons import submit_warnings
from gpuq.sweeps import placeholders, template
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
_FURTHER_PARAMETER = re.compile(rf"[\s;]({placeholders.PLAIN_NAME.pattern}) ?=")


@dataclass(frozen=True)
class Preview:
    count: int
    commands: list[list[str]]  # of the first runs
    warnings: list[str]
    cwd: str | None  # the directory that was given, with ~ spelled out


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
    spec = replace(spec, cwd=spec.cwd and _absolute(service, spec.cwd))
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
        *_unfilled_placeholders(prepared.spec, rows, taken.remarks),
        *_parameters_on_one_line(spec),
        *of_files,
        *(options.source.warnings if options.source else ()),
        *RunReasons(service.store.board.read(), service.hub).never_start_warnings(submission.shape()),
    ]
    commands = [template.shown_command_of(prepared.spec, row) for row in rows[:SHOWN_COMMANDS]]
    return Preview(len(taken.batch.rows), commands, list(dict.fromkeys(warnings)), spec.cwd)


def _absolute(service: Context, directory: str) -> str:
    """Spells out a leading ~ as the caller's shell would. A browser has no directory that a path could begin in."""
    account = service.caller.account
    if account and directory.partition("/")[0] == "~":
        directory = account.home + directory[1:]
    elif re.match(r"~[\w.-]*(/|$)", directory, re.ASCII):
        directory = os.path.expanduser(directory)
    if not directory.startswith("/"):
        raise InvalidRequest("the directory must begin with / or ~/")
    return directory


def _unfilled_placeholders(spec: RunSpec, rows: list[Row], remarks: list[str]) -> Iterator[str]:
    """Warns of each placeholder outside quotes that names no parameter, unless a remark has named it."""
    if not (spec.shell and rows) or rows[0].is_undrawn:
        return
    known = {*rows[0].params, *template.OWN_NAMES}
    for piece in placeholders.shell_pieces_of(" ".join(spec.command)):
        if piece.name and piece.name not in known and not piece.within and piece.text not in " ".join(remarks):
            yield f"{piece.text} names no parameter, and stays as it is: add the line {piece.name}=VALUES to Parameters"


def _parameters_on_one_line(spec: RunSpec) -> Iterator[str]:
    for name, values in spec.params.items() if isinstance(spec, SweepSpec) else ():
        if (
            isinstance(values, str)
            and not values.startswith(("'", '"'))
            and (more := _FURTHER_PARAMETER.search(values))
        ):
            yield f"{more[1]}= is read as a part of the values of {name}: give each parameter a line of its own"


def _warnings_from_files(spec: RunSpec, rows: list[Row]) -> list[str]:
    """Reads the caller's files for warnings, so it must be called as them."""
    warnings = submit_warnings.about(spec)
    if isinstance(spec, SweepSpec) and submit_warnings.runs_hydra(spec):
        warnings += hydra.about_a_hydra_program(Sample.of(spec, rows))
    return warnings
