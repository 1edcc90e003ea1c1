"""`gpuq set`: changing the selected runs in place, or their ranking."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

from gpuq.base.text import id_ranges, some
from gpuq.errors import InvalidRequest, NotFound, Unavailable
from gpuq.options.declaration import Changeable
from gpuq.reasons import metric_warnings
from gpuq.store import Store
from gpuq.store.actions import Action, Settings, SweepLimit
from gpuq.store.scope import Scope
from gpuq.store.scripts import CHUNK
from gpuq.views import Changes, State
from gpuq.wire.changes import Change
from gpuq.wire.selection import Selection
from gpuq_api.changes.actions import follow_up
from gpuq_api.changes.edit_plan import EditPlan
from gpuq_api.changes.selected_runs import request_name, select_runs
from gpuq_api.context import Context
from gpuq_api.notices.checks import check_change
from gpuq_api.recovery import through_a_restart
from gpuq_api.shared import admission
from gpuq_api.submit import locks
from gpuq_api.submit.intake import about_begin
from gpuq_api.tasks.rescoring import rescore_pending_runs

RESCORE_FOR_S = 20

_WAITING = (State.STAGED, State.HELD)


def set_options(
    service: Context, selection: Selection, change: Change, max_parallel: int | None, key: str | None
) -> Changes:
    store, name = service.store, request_name(key, Action.SET, selection)
    now = through_a_restart(store.connection.now)
    limit = _sweep_limit(store, selection, max_parallel)
    settings = Settings(change.given().get("priority"), change.options(now), limit)
    if not change.names and not limit:
        raise InvalidRequest("nothing is to be changed: give params, env, current_code, or an option such as priority")
    if settings.changes.changeable is Changeable.RANKING:
        return _set_ranking(service, selection, settings, name)
    if limit and settings.changes.changeable is Changeable.WAITING:
        raise InvalidRequest("max_parallel is also for running runs, and this change is not: set them apart")
    time_s = settings.changes.options.get("time_s")
    if time_s is not None and not service.caller.is_admin:
        admission.check_time(time_s, service.limits_of(service.caller.member), service.caller.name)
    service = check_change(service, selection, settings.changes.options)
    leases = through_a_restart(store.board.read).leases
    done = _edit(service, selection, change, settings, name, now)
    warnings = [] if change.begin is None else about_begin(change.begin, now)
    older = {lease.run for lease in leases if lease.active_s(now) > (time_s or math.inf)}
    if overdue := older.intersection(done.run_ids):
        warnings.append(f"the new time limit has passed, so this stops: {some(id_ranges(overdue))}")
    return replace(done, warnings=[*done.warnings, *warnings])


def _edit(
    service: Context, selection: Selection, change: Change, settings: Settings, name: str | None, now: float
) -> Changes:
    """Checks every run first, so that a refusal changes none. A run that starts meanwhile is skipped."""
    store = service.store
    states = _WAITING if settings.changes.changeable is Changeable.WAITING else (*_WAITING, State.RUNNING)
    candidates, others = select_runs(service, selection, name, states)

    def make_plan() -> EditPlan:
        left = sorted(set(candidates) - store.actions.done(name))
        return EditPlan(service, change, settings.changes, now).of(
            run for run in store.runs.read(left) if run.state in states
        )

    with _one_at_a_time(service):
        plan = through_a_restart(make_plan)
        with service.writing():
            settings = replace(settings, edits=plan.edits, blobs=plan.blobs)
            # A sweep's limit is set even if all of its runs have ended.
            done = set(store.actions.change(candidates or others[:1], name, settings, service.caller.admin))
            store.staging.stages.pass_down(done if change.params else ())
    follow_up(service, done)
    warnings = plan.warnings()
    with contextlib.suppress(Unavailable):
        if missed := list(store.runs.ids(Scope.of_ids(plan.edits.keys() - done).only(*_WAITING))):
            warnings.append(f"something else has changed these meanwhile, so try again: {some(id_ranges(missed))}")
    return Changes(sorted(done), sorted({*candidates, *others} - done), warnings)


@contextlib.contextmanager
def _one_at_a_time(service: Context) -> Iterator[None]:
    """Keeps a person's changes and submits apart, or two could both be checked against the same runs and room."""
    member = service.caller.member
    with service.members.room.locks[member] if service.members and member else locks.holding("set"):
        yield


def _set_ranking(service: Context, selection: Selection, settings: Settings, name: str | None) -> Changes:
    if settings.limit:
        raise InvalidRequest("a ranking is also for runs that have ended, and other options are not: set them apart")
    store = service.store
    ids, _ = select_runs(service, selection, name, tuple(State))
    with service.writing():
        done = store.actions.change(ids, name, settings, service.caller.admin)
    changes = Changes(done, sorted(set(ids) - set(done)))
    with contextlib.suppress(Unavailable):  # the housekeeping does what is left
        rescore_pending_runs(store, service.home, RESCORE_FOR_S)
        latest = store.runs.read(done[::-1][:CHUNK])
        sample = next((run for run in latest if run.metrics and run.state is State.COMPLETED), None)
        return replace(changes, warnings=metric_warnings.warnings_of(sample) if sample else [])
    return changes


def _sweep_limit(store: Store, selection: Selection, max_parallel: int | None) -> SweepLimit | None:
    if max_parallel is None:
        return None
    if len(selection.sweeps) != 1 or not replace(selection, sweep=None).is_everything:
        raise InvalidRequest("max_parallel is for a whole sweep: select it with --sweep ID alone")
    (sweep,) = selection.sweeps
    if (group := through_a_restart(lambda: store.staging.group_of(sweep))) is None:
        raise NotFound(f"sweep {sweep} does not exist")
    return SweepLimit(sweep, group, max_parallel)
