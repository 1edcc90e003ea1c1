"""`gpuq rerun`: staging new runs like the selected ones that have ended."""

from gpuq.errors import InvalidRequest
from gpuq.views import Changes
from gpuq.views.codes import ENDED_STATES
from gpuq.wire.requests import MAX_RUNS, Selection
from gpuq_api.changes.selected_runs import request_name, select_runs
from gpuq_api.context import Context
from gpuq_api.recovery import through_a_restart
from gpuq_api.submit import likeness, reruns


def rerun(
    service: Context, selection: Selection, key: str | None, changes: likeness.Changes, *, current_code: bool = False
) -> Changes:
    store, request = service.store, request_name(key, "rerun", selection)
    ended, rest = select_runs(service, selection, request, ENDED_STATES)
    if len(ended) > MAX_RUNS:
        raise InvalidRequest(f"{len(ended):,} runs are selected, and one rerun takes {MAX_RUNS:,} at most")
    planned = through_a_restart(
        lambda: reruns.plan(service, store.runs.read(ended), changes, key, current_code=current_code)
    )
    with service.writing():
        done = reruns.stage(service, planned, key)
        if admin := service.caller.admin:
            store.actions.note_rerun([*done.old_ids, *done.new_ids], request, admin)
    service.await_placement(lambda grant: grant.run in done.new_ids[:1])
    return Changes(done.new_ids, sorted({*ended, *rest} - done.old_ids), done.remarks)
