"""Applying an action to a selection of runs.

Sent again with its key, a request means the same runs, and changes none of them twice.
"""

import contextlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from gpuq.base import codec, units
from gpuq.base.text import id_ranges, some
from gpuq.errors import Conflict, InvalidRequest, NotFound, Unavailable
from gpuq.model import OptionChanges
from gpuq.reasons import metric_warnings
from gpuq.scheduling.verdict import give_up
from gpuq.store import Store, log_transfer
from gpuq.store.actions import Action, Settings, SweepLimit
from gpuq.store.runs import chunks
from gpuq.store.scope import Scope
from gpuq.store.scripts import CHUNK
from gpuq.store.usage import ended_before
from gpuq.views import Changes, Pruned, State
from gpuq.wire.changes import Change, Prune
from gpuq.wire.requests import MAX_RUNS, Selection
from gpuq_api.context import Context
from gpuq_api.queries.selection import matching, scope_to_change
from gpuq_api.recovery import through_a_restart
from gpuq_api.shared import admission
from gpuq_api.submit import likeness, reruns
from gpuq_api.submit.intake import about_begin
from gpuq_api.tasks.rescoring import rescore_waiting

T = TypeVar("T")

log = logging.getLogger(__name__)

RESCORE_FOR_S = 20

_ENDED = tuple(state for state in State if state.has_ended)


@dataclass(frozen=True)
class Selected:
    """Ranges of ids, in two groups."""

    first: list[str]
    rest: list[str]


def apply(
    service: Context, action: Action, selection: Selection, key: str | None, settings: Settings | None = None
) -> Changes:
    store, request = service.store, _request(key, action, selection)
    # Running runs come last: were they stopped first, the waiting ones would start in their place.
    others = tuple(state for state in State if state is not State.RUNNING)
    not_running, running = through_a_restart(lambda: _select(service, selection, request, others))
    selected = [*not_running, *running]
    allowed = _without_interactive(store, selected) if action is Action.REQUEUE else selected
    with service.writing():
        if action is Action.ABANDON:
            done = _abandon(service, allowed, request)
        elif action in (Action.REMOVE, Action.PRUNE_LOGS):
            done = _remove(service, action, allowed, request)
        else:
            done = set(store.actions.apply(action, allowed, request, settings, service.caller.admin))
    with contextlib.suppress(Unavailable):  # the scheduler and the housekeeping do this too, a little later
        store.actions.finish_chores()
        service.orphans.tend_briefly(store.board.read())
    service.await_placement(lambda grant: grant.run in done)
    return Changes(sorted(done), sorted(set(selected) - done))


def set_options(
    service: Context, selection: Selection, change: Change, max_parallel: int | None, key: str | None
) -> Changes:
    store = service.store
    now = through_a_restart(store.connection.now)
    settings = Settings(change.priority, change.options(now), _sweep_limit(store, selection, max_parallel))
    if settings == Settings():
        raise InvalidRequest("nothing is to be changed: give priority, time, retries, begin, max_parallel or a ranking")
    if settings.changes.is_of_ranking:
        return _set_ranking(service, selection, settings, key)
    if settings.limit and (change.priority is not None or change.begin is not None):
        raise InvalidRequest("max_parallel is also for running runs, and priority and begin are not: set them apart")
    if settings.changes.time_s is not None and not service.caller.is_admin:
        admission.check_time(settings.changes.time_s, service.limits_of(service.caller.member), service.caller.name)
    leases = through_a_restart(store.board.read).leases
    done = apply(service, Action.SET, selection, key, settings)
    warnings = [] if change.begin is None else about_begin(change.begin, now)
    older = {lease.run for lease in leases if now - lease.started_at > (settings.changes.time_s or math.inf)}
    if overdue := older.intersection(done.run_ids):
        warnings.append(f"the new time limit has passed, so this stops: {some(id_ranges(overdue))}")
    return replace(done, warnings=warnings)


def _set_ranking(service: Context, selection: Selection, settings: Settings, key: str | None) -> Changes:
    changes = settings.changes
    alone = OptionChanges(minimize=changes.minimize, maximize=changes.maximize, rank_by=changes.rank_by)
    if settings != Settings(changes=alone):
        raise InvalidRequest("a ranking is also for runs that have ended, and other options are not: set them apart")
    done = apply(service, Action.SET, selection, key, settings)
    with contextlib.suppress(Unavailable):  # the housekeeping does what is left
        rescore_waiting(service.store, service.home, RESCORE_FOR_S)
        latest = service.store.runs.read(done.run_ids[::-1][:CHUNK])
        told = next((run for run in latest if run.metrics and run.state is State.COMPLETED), None)
        return replace(done, warnings=metric_warnings.warnings_of(told) if told else [])
    return done


def _sweep_limit(store: Store, selection: Selection, max_parallel: int | None) -> SweepLimit | None:
    if max_parallel is None:
        return None
    if len(selection.sweeps) != 1 or not replace(selection, sweep=None).is_everything:
        raise InvalidRequest("max_parallel is for a whole sweep: select it with --sweep ID alone")
    (sweep,) = selection.sweeps
    if (group := through_a_restart(lambda: store.staging.group_of(sweep))) is None:
        raise NotFound(f"sweep {sweep} does not exist")
    return SweepLimit(sweep, group, max_parallel)


def prune(service: Context, request: Prune, key: str | None) -> Pruned:
    store = service.store
    name = f"{key}:prune:{codec.public_json(request)}" if key and not request.dry_run else None
    found = through_a_restart(lambda: _remembered(store, name, Pruned, lambda: _prunable(service, request)))
    if not request.dry_run:
        with service.writing():
            _remove(service, Action.PRUNE_LOGS if request.logs_only else Action.REMOVE, found.run_ids, name)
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
    outcomes = (attempt.outcome for run in store.runs.read(with_logs) for attempt in run.attempts)
    return Pruned(with_logs if request.logs_only else old, sum(each.log_bytes or 0 for each in outcomes if each))


def rerun(
    service: Context, selection: Selection, key: str | None, changes: likeness.Changes, *, current_code: bool = False
) -> Changes:
    store, request = service.store, _request(key, "rerun", selection)
    ended, rest = through_a_restart(lambda: _select(service, selection, request, _ENDED))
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


def _request(key: str | None, action: str, selection: Selection) -> str | None:
    return f"{key}:{action}:{codec.public_json(selection)}" if key else None


def _remembered(store: Store, request: str | None, kind: type[T], find: Callable[[], T]) -> T:
    """What was found when the request first came."""
    if request is None:
        return find()
    return codec.loads(kind, store.actions.recall(request) or store.actions.remember(request, codec.dumps(find())))


def _select(
    service: Context, selection: Selection, request: str | None, states: tuple[State, ...]
) -> tuple[list[int], list[int]]:
    """The selected runs that are in these states, and the rest."""
    if selection.is_everything:
        raise InvalidRequest("no runs are selected: give runs, sweep, states, where, name, user or mine")

    def find() -> Selected:
        runs, scope = service.store.runs, scope_to_change(service, selection)
        ids = set(runs.ids(scope))
        rest = ids.intersection(runs.ids(scope.only(*set(State) - set(states))))
        return Selected(id_ranges(ids - rest), id_ranges(rest))

    selected = _remembered(service.store, request, Selected, find)
    return _ids(selected.first), _ids(selected.rest)


def _ids(ranges: list[str]) -> list[int]:
    return [run_id for first, last in map(units.id_range, ranges) for run_id in range(first, last + 1)]


def _without_interactive(store: Store, ids: list[int]) -> list[int]:
    """A terminal waits for its run's first attempt alone."""
    running = list(store.runs.read(store.runs.ids(Scope.of_ids(ids).only(State.RUNNING))))
    interactive = {run.id for run in running if run.submission.options.attach}
    if interactive and len(interactive) == len(running):
        raise Conflict(f"run {min(interactive)} is attached to a terminal, so it can't be requeued: cancel it instead")
    return [run_id for run_id in ids if run_id not in interactive]


def _abandon(service: Context, ids: list[int], request: str | None) -> set[int]:
    store = service.store
    done, wanted = store.actions.done(request), set(ids)
    for lease in store.board.read().leases:
        if lease.run in wanted:
            done.update(store.actions.abandon(lease, give_up(lease), request, service.caller.admin))
    return done


def _remove(service: Context, action: Action, ids: list[int], request: str | None) -> set[int]:
    store, done = service.store, set[int]()
    for chunk in chunks(ids):
        attempts = {run.id: len(run.attempts) for run in store.runs.read(chunk)}
        removed = store.actions.apply(action, chunk, request, admin=service.caller.admin)
        done.update(removed)
        logs = {str(run_id): attempts[run_id] for run_id in removed if attempts.get(run_id)}
        log_transfer.remove_everywhere(store, service.home, log_transfer.Removal(logs, action is Action.PRUNE_LOGS))
    if done and service.caller.admin:  # a run that is gone can't carry the record
        log.info("the admin %s did `%s` to run %s", service.caller.admin, action, " ".join(id_ranges(done)))
    return done
