"""`gpuq prune`: removing old runs, or only their logs and snapshots."""

from gpuq.base import codec, units
from gpuq.store.actions import Action
from gpuq.store.usage import ended_before
from gpuq.views import Pruned
from gpuq.wire.changes import Prune
from gpuq.wire.selection import Selection
from gpuq_api.changes.actions import ActionRequest, remove_with_logs
from gpuq_api.changes.selected_runs import find_once
from gpuq_api.context import Context
from gpuq_api.disk.stored_runs import ended_log_bytes
from gpuq_api.queries.selection import matching, scope_to_change
from gpuq_api.recovery import through_a_restart


def prune(service: Context, request: Prune, key: str | None) -> Pruned:
    store = service.store
    name = f"{key}:prune:{codec.public_json(request)}" if key and not request.dry_run else None
    found = through_a_restart(lambda: find_once(store, name, Pruned, lambda: _prunable(service, request)))
    if not request.dry_run:
        with service.writing():
            action = Action.PRUNE_LOGS if request.logs_only else Action.REMOVE
            remove_with_logs(service, ActionRequest(action, found.run_ids, name))
    return found


def _prunable(service: Context, request: Prune) -> Pruned:
    if request.all_users:
        service.caller.require_admin("prune everybody's runs")
    store = service.store
    is_everybodys = request.all_users and request.user is None
    member = (
        None if is_everybodys or not service.members else scope_to_change(service, Selection(user=request.user)).owner
    )
    old = ended_before(store.connection, store.connection.now() - units.seconds(request.older_than), member)
    if request.user is not None and not service.members:  # there it is a label, which has no index
        old = list(matching(service, Selection(user=request.user), old))
    with_logs = sorted(set(old) - set(store.runs.pruned(old)))
    return Pruned(with_logs if request.logs_only else old, sum(map(ended_log_bytes, store.runs.read(with_logs))))
