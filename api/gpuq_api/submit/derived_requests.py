"""Requests for more runs like earlier ones, with some fields changed: `--extend`, and `rerun` with options."""

from dataclasses import fields, replace
from typing import Any

from gpuq.base import codec
from gpuq.errors import InvalidRequest, NotFound
from gpuq.model import Row, StoredRun
from gpuq.slurm.translation import job_of
from gpuq.store import Store
from gpuq.store.runs import RunText
from gpuq.store.scope import Scope
from gpuq.store.staging import Staged
from gpuq.sweeps.prepare import Prepared, prepare, prepare_like
from gpuq.views import State
from gpuq.wire.options import fields_of
from gpuq.wire.requests import RunSpec, Source, SweepSpec, read_options
from gpuq_api.context import Context
from gpuq_api.shared import admission
from gpuq_api.submit import run_dirs

Changes = dict[str, Any]

OLD_CODE = "it runs the snapshot's code, as it was at submit: add --current-code to run the code as it is now"

_AXES = {"params", "rows", "commands", "sweep_file", "trials"}
_RUN_FIELDS = {each.name for each in fields(RunSpec)}


def extension(service: Context, spec: SweepSpec, given: set[str], key: str | None, own: Staged | None) -> Prepared:
    """Prepares runs like the sweep's latest, apart from those that this request staged before (`own`)."""
    assert spec.extend
    store = service.store
    changes = {name: getattr(spec, name) for name in given}
    if not any(map(changes.get, (*_AXES, "command"))):
        raise InvalidRequest("--extend needs runs to add: give -p, --params, --commands or --trials")
    if spec.extend in read_options(changes).get("after_sweep", ()):
        raise InvalidRequest(f"runs of sweep {spec.extend} can't wait for it to end: use --after-any with its runs")
    store.actions.finish_chores()
    scope = store.runs.sweep_scope(spec.extend)
    scope = scope.between(1, own.first - 1) if own else scope
    for latest in store.runs.read(store.runs.first_ids(scope, 1, newest_first=True)):
        service.caller.require_ownership(latest)
        latest = admission.cut_to_limits(latest, service.limits_of(latest.submission.member))
        changes, remarks = with_code(latest, changes, current_code=spec.current_code)
        runs = list(store.runs.texts(store.runs.ids(scope)))
        run_dirs.remember(service, latest.submission.member, runs)
        prepared = prepare_from_run(store, latest, _rows_of(store, scope, runs), changes, key)
        return replace(prepared, remarks=[*prepared.remarks, *remarks])
    raise NotFound(f"sweep {spec.extend} does not exist")


def with_code(run: StoredRun, changes: Changes, *, current_code: bool) -> tuple[Changes, list[str]]:
    """The changes with a new snapshot, if `current_code` asks for one, and a remark if the old one stays."""
    changes = {name: value for name, value in changes.items() if name != "current_code"}
    if not run.submission.options.snapshot:
        return changes, []
    if current_code:
        changes["snapshot"] = True
    return changes, [] if changes.keys() & {"snapshot", "cwd"} else [OLD_CODE]


def _rows_of(store: Store, scope: Scope, runs: list[RunText]) -> list[Row]:
    """The runs' rows, without the trials that ended before they were drawn."""
    ended = set(store.runs.ids(scope.only(State.FAILED, State.CANCELLED)))
    return [codec.replace(run.row, replaces=None) for run in runs if not (run.row.is_undrawn and run.id in ended)]


def prepare_from_run(store: Store, run: StoredRun, rows: list[Row], changes: Changes, key: str | None) -> Prepared:
    """Prepares the rows with a run's options. Its snapshot stays, unless `changes` has `snapshot` or `cwd`."""
    if changes.get("after_each", run.submission.options.after_each) != run.submission.options.after_each:
        raise InvalidRequest("after_each is for a new submit: a rerun or an extension keeps its parents")
    request, search = _changed_request(store, run, changes), run.submission.search
    has_axes = any(map(changes.get, _AXES))
    if request["slurm"] and has_axes:
        raise InvalidRequest(f"run {run.id} is a Slurm job, which takes no parameters: submit it again with sbatch")
    if not (run.submission.is_sweep or has_axes):
        if extra := sorted(changes.keys() - _RUN_FIELDS):
            raise InvalidRequest(f"{extra[0]} is for a sweep, and run {run.id} is not part of one")
        single = RunSpec(**{name: value for name, value in request.items() if name in _RUN_FIELDS})
        single.check()
        return replace(prepare(single, key), rows=rows)
    if search and changes.get("trials") and not changes.get("search"):
        request["search"] = "tpe" if search.is_tpe else "random"
    if search and not search.is_tpe and changes.get("extend") and changes.get("trials") and "seed" not in changes:
        request["seed"] = search.seed
    spec = SweepSpec(**request)
    lines = [] if spec.command or spec.sweep_file else spec.commands or [run.row.line or ""]
    replace(spec, commands=lines or spec.commands).check()
    return prepare_like(spec, rows, search.space if search and spec.trials else None, key)


def _changed_request(store: Store, run: StoredRun, changes: Changes) -> Changes:
    submission, options = run.submission, run.submission.options
    request = fields_of(options) | {"max_parallel": submission.max_parallel, "max_failures": submission.max_failures}
    if (job := job_of(options)) and submission.script_blob:
        job = replace(job, script=store.staging.blob(submission.script_blob))
    request |= {"priority": run.priority, "slurm": job}
    if options.source and submission.archive_blob and not changes.keys() & {"snapshot", "cwd"}:
        request["source"] = Source(**vars(options.source), archive=store.staging.archive(run))
    # What is given replaces its alternative too.
    if changes.get("minimize") or changes.get("maximize"):
        request |= {"minimize": None, "maximize": None}
    if changes.get("command") or changes.get("commands") or changes.get("sweep_file"):
        request |= {"command": [], "shell": False}
    if "early_stop" in changes:
        request |= {"early_stop_rungs": [], "early_stop_eta": None}
    if changes.get("gpus") == 0:
        request |= {"on": [], "gpu_type": None, "per_gpu": None, "vram": None}
    variables = changes.get("env") or {}
    env = store.staging.environment(submission.env_blob) | variables
    return request | changes | {"env": env, "env_templates": [*options.named_env, *options.env_templates, *variables]}
