"""`gpuq rm`: removing runs with their logs, and with `--with-dirs` their directories."""

import contextlib
from collections.abc import Set
from dataclasses import dataclass, field

from gpuq.attempt import directories
from gpuq.attempt.directories import RunDirectory
from gpuq.base import settings
from gpuq.base.text import id_ranges, some
from gpuq.errors import OutcomeUnknown
from gpuq.store.actions import Action
from gpuq.views import DirectoryFate, Removed, State
from gpuq.views.codes import ENDED_STATES
from gpuq.wire.changes import Removal
from gpuq_api.changes.actions import ActionRequest, follow_up, remove_with_logs
from gpuq_api.changes.selected_runs import find_once, request_name, select_runs
from gpuq_api.context import Context
from gpuq_api.disk.best_runs import Best, best_of
from gpuq_api.disk.claims import claims_of
from gpuq_api.disk.stored_runs import MEASURE_S, directory_of, ended_log_bytes
from gpuq_api.recovery import through_a_restart
from gpuq_api.submit import locks

DELETE_S = 3600


@dataclass(frozen=True)
class _Plan:
    """What a request is to remove. It is kept, since the runs are gone if the request comes again."""

    log_bytes: dict[str, int]  # by run
    kept: Best | None = None
    directories: list[RunDirectory] = field(default_factory=list)
    sweeps: dict[str, int] = field(default_factory=dict)  # of the runs of those
    of_others: list[DirectoryFate] = field(default_factory=list)


def remove(service: Context, request: Removal, key: str | None) -> Removed:
    name = None if request.dry_run else request_name(key, Action.REMOVE, request)
    states = ENDED_STATES if request.keep_best else tuple(state for state in State if state is not State.RUNNING)
    # Until they are deleted, no new run is given one of the directories.
    with locks.holding("directories", service.caller.member) if request.with_dirs else contextlib.nullcontext():
        ids, others = select_runs(service, request, name, states)
        plan = through_a_restart(
            lambda: find_once(service.store, name and f"{name}:plan", _Plan, lambda: _plan(service, request, ids))
        )
        kept = [*plan.kept.best, *plan.kept.unranked] if plan.kept else []
        removed = unwanted = set(ids).difference(kept)
        with contextlib.nullcontext() if request.dry_run else service.writing():
            if not request.dry_run:
                removed = remove_with_logs(service, ActionRequest(Action.REMOVE, sorted(unwanted), name))
                follow_up(service, removed)
            fates = _delete_directories(service, plan, removed, dry_run=request.dry_run)
    warnings = []
    if plan.kept and plan.kept.unranked:
        unranked = some(id_ranges(plan.kept.unranked))
        warnings.append(f"runs that completed with no value of the ranking metric are kept too: {unranked}")
    if request.keep_best and not request.with_reruns and len(request.sweeps) == 1:
        warnings += _about_reruns(service, request.sweeps[0])
    log_bytes = sum(size for run_id, size in plan.log_bytes.items() if int(run_id) in removed)
    skipped = sorted({*others, *unwanted} - removed)
    return Removed(sorted(removed), skipped, warnings, kept, log_bytes, fates, request.dry_run)


def _about_reruns(service: Context, sweep: int) -> list[str]:
    """Says why the best that are kept may not be those of `gpuq compare`."""
    if reruns := through_a_restart(lambda: service.store.staging.stages.reruns(sweep)):
        return [f"its reruns, in sweep {some(id_ranges(reruns))}, stay and are not ranked: --with-reruns selects them"]
    return []


def _plan(service: Context, request: Removal, ids: list[int]) -> _Plan:
    runs = list(service.store.runs.read(ids))
    kept = best_of(runs, request.keep_best) if request.keep_best and runs else None
    plan = _Plan({str(run.id): size for run in runs if (size := ended_log_bytes(run))}, kept)
    for run in runs if request.with_dirs else ():
        if (directory := directory_of(run)) is None:
            continue
        if (owner := run.submission.member) != service.caller.member:
            plan.of_others.append(DirectoryFate(run.id, directory.path, None, f"only {owner} may delete it"))
            continue
        plan.directories.append(directory)
        if run.sweep:
            plan.sweeps[str(run.id)] = run.sweep
    return plan


def _delete_directories(service: Context, plan: _Plan, removed: Set[int], *, dry_run: bool) -> list[DirectoryFate]:
    """Deletes directories once their runs are gone, since only then is it certain that none of those starts."""
    member, of_others = service.caller.member, [each for each in plan.of_others if each.run in removed]
    # Of runs that had one directory, the one that made it speaks for all.
    wanted = sorted((each for each in plan.directories if each.run in removed), key=lambda each: bool(each.made))
    if not wanted:
        return of_others
    sweeps = {int(run_id): sweep for run_id, sweep in plan.sweeps.items()}
    claims = through_a_restart(lambda: claims_of(service.store, member, removed, wanted, sweeps))
    delete = service.owner(member).calling(directories.delete, DELETE_S)
    distinct = list({each.path: each for each in wanted}.values())
    try:
        return [*delete(distinct, claims, settings.host(), MEASURE_S, dry_run=dry_run), *of_others]
    except OSError as error:
        if dry_run:
            raise
        raise OutcomeUnknown(f"the runs are removed, but some of their directories may be left: {error}") from None
