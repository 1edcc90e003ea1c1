"""Actions on selected runs. A new one is an entry in `ACTIONS`, from which it gets its routes."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass

from gpuq.base.text import id_ranges
from gpuq.errors import Conflict, Unavailable
from gpuq.scheduling.verdict import give_up
from gpuq.store import Store
from gpuq.store.actions import Action
from gpuq.store.messages import log_transfer
from gpuq.store.runs import chunks
from gpuq.store.scope import Scope
from gpuq.views import Changes, State
from gpuq.wire.selection import Selection
from gpuq_api.changes import freezing
from gpuq_api.changes.selected_runs import request_name, select_runs
from gpuq_api.context import Context

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ActionRequest:
    action: Action
    ids: list[int]
    name: str | None  # under which the store remembers what it has done


def apply(service: Context, action: Action, selection: Selection, key: str | None) -> Changes:
    """Applies the action to those of the selected runs whose state allows it, and reports the others as skipped."""
    store, name, handler = service.store, request_name(key, action, selection), ACTIONS[action]
    # Running runs come last: were they stopped first, the waiting ones would start in their place.
    others = tuple(state for state in State if state is not State.RUNNING)
    not_running, running = select_runs(service, selection, name, others)
    selected = [*not_running, *running]
    eligible = handler.eligible(store, selected) if handler.eligible else selected
    with service.writing():
        done = handler.perform(service, ActionRequest(action, eligible, name))
    follow_up(service, done)
    changes = Changes(sorted(done), sorted(set(selected) - done))
    return handler.conclude(service, changes) if handler.conclude else changes


def follow_up(service: Context, changed: set[int]) -> None:
    """Does the work that follows from a change to these runs, so that the answer is true of the queue."""
    with contextlib.suppress(Unavailable):  # the scheduler and the housekeeping do this too, a little later
        service.store.actions.finish_chores()
        service.orphans.tend_briefly(service.store.board.read())
    service.await_placement(lambda grant: grant.run in changed)


def _run_script(service: Context, request: ActionRequest) -> set[int]:
    actions, admin = service.store.actions, service.caller.admin
    return set(actions.apply(request.action, request.ids, request.name, admin))


def _without_interactive(store: Store, ids: list[int]) -> list[int]:
    """Leaves out the runs that are attached to a terminal, which waits for their first attempt alone."""
    running = list(store.runs.read(store.runs.ids(Scope.of_ids(ids).only(State.RUNNING))))
    interactive = {run.id for run in running if run.submission.options.attach}
    if interactive and len(interactive) == len(running):
        raise Conflict(f"run {min(interactive)} is attached to a terminal, so it can't be requeued: cancel it instead")
    return [run_id for run_id in ids if run_id not in interactive]


def _abandon(service: Context, request: ActionRequest) -> set[int]:
    store = service.store
    done, wanted = store.actions.done(request.name), set(request.ids)
    for lease in store.board.read().leases:
        if lease.run in wanted:
            done.update(store.actions.abandon(lease, give_up(lease), request.name, service.caller.admin))
    return done.union(store.actions.abandon_frozen(request.ids, request.name, service.caller.admin))


def remove_with_logs(service: Context, request: ActionRequest) -> set[int]:
    store, action, done = service.store, request.action, set[int]()
    for chunk in chunks(request.ids):
        attempts = {run.id: len(run.attempts) for run in store.runs.read(chunk)}
        removed = store.actions.apply(action, chunk, request.name, admin=service.caller.admin)
        done.update(removed)
        logs = {str(run_id): attempts[run_id] for run_id in removed if attempts.get(run_id)}
        log_transfer.remove_everywhere(store, service.home, log_transfer.Removal(logs, action is Action.PRUNE_LOGS))
    if done and service.caller.admin:  # a run that is gone can't carry the record
        log.info("the admin %s did `%s` to run %s", service.caller.admin, action, " ".join(id_ranges(done)))
    return done


@dataclass(frozen=True)
class ActionHandler:
    requirement: str  # the refusal, where the one run that was asked for is in the wrong state
    perform: Callable[[Context, ActionRequest], set[int]] = _run_script  # returns the runs that it has changed
    eligible: Callable[[Store, list[int]], list[int]] | None = None  # narrows or refuses, before anything is written
    conclude: Callable[[Context, Changes], Changes] | None = None  # waits for what the workers make of it


ACTIONS = {
    Action.CANCEL: ActionHandler("only a run that has not ended can be cancelled"),
    Action.HOLD: ActionHandler("only a run that waits can be held"),
    Action.RELEASE: ActionHandler("only a held run can be released"),
    Action.REQUEUE: ActionHandler(
        "only a running run can be requeued, and not once it is being cancelled", eligible=_without_interactive
    ),
    Action.FREEZE: ActionHandler(
        "only a running run can be frozen, and not while it is ending or its worker is down",
        eligible=freezing.once_claimed,
        conclude=freezing.await_freezes,
    ),
    Action.THAW: ActionHandler("only a frozen run can be thawed"),
    Action.ABANDON: ActionHandler("only a running run whose worker is unreachable can be given up", _abandon),
    Action.REMOVE: ActionHandler("cancel it first, and wait until it has stopped", remove_with_logs),
}
