"""`gpuq rerun`: staging new runs like the selected ones that have ended."""

from gpuq.errors import InvalidRequest
from gpuq.views import Changes, RerunPreview
from gpuq.views.codes import ENDED_STATES
from gpuq.wire.requests import MAX_RUNS
from gpuq.wire.selection import Selection
from gpuq_api.changes.selected_runs import find_once, request_name, select_runs
from gpuq_api.context import Context
from gpuq_api.recovery import through_a_restart
from gpuq_api.submit import dependants, derived_requests, reruns, stages


def rerun(
    service: Context,
    selection: Selection,
    key: str | None,
    changes: derived_requests.Changes,
    *,
    current_code: bool = False,
) -> Changes:
    store, request = service.store, request_name(key, "rerun", selection)
    ended, rest = _select(service, selection, request)
    with stages.locked(through_a_restart(lambda: _members(service, ended))):
        plan = through_a_restart(lambda: _plan(service, ended, request, key, changes, current_code=current_code))
        done = reruns.stage(service, plan, key)
    if admin := service.caller.admin:
        with service.writing():
            store.actions.note_rerun([*done.old_ids, *done.new_ids], request, admin)
    service.await_placement(lambda grant: grant.run in done.new_ids[:1])
    return Changes(done.new_ids, sorted({*ended, *rest} - done.old_ids), plan.remarks)


def preview_rerun(
    service: Context, selection: Selection, changes: derived_requests.Changes, *, current_code: bool
) -> RerunPreview:
    """Makes every check of `rerun`, and stages nothing."""
    ended, rest = _select(service, selection, None)
    plan = through_a_restart(lambda: _plan(service, ended, None, None, changes, current_code=current_code))
    reruns.check_directories(service, plan, None)
    return RerunPreview([], sorted({*ended, *rest} - plan.old_ids), plan.remarks, reruns.commands_of(plan))


def _select(service: Context, selection: Selection, request: str | None) -> tuple[list[int], list[int]]:
    ended, rest = select_runs(service, selection, request, ENDED_STATES)
    if len(ended) > MAX_RUNS:
        raise InvalidRequest(f"{len(ended):,} runs are selected, and one rerun takes {MAX_RUNS:,} at most")
    return ended, rest


def _members(service: Context, ids: list[int]) -> set[str | None]:
    """Whose runs these are. Only an admin's may be somebody else's."""
    if not service.caller.admin:
        return {service.caller.member}
    return {run.options.owner for run in service.store.runs.texts(ids)}


def _plan(
    service: Context,
    ended: list[int],
    request: str | None,
    key: str | None,
    changes: derived_requests.Changes,
    *,
    current_code: bool,
) -> reruns.Plan:
    store, name = service.store, request and f"{request}:dependants"
    chosen = find_once(store, name, dependants.Chosen, lambda: dependants.choose(store, ended))
    return reruns.plan(service, chosen, changes, key, current_code=current_code)
