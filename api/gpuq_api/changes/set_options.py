"""`gpuq set`: changing the options or the ranking of the selected runs."""

import contextlib
import math
from dataclasses import replace

from gpuq.base.text import id_ranges, some
from gpuq.errors import InvalidRequest, NotFound, Unavailable
from gpuq.options.declaration import Changeable
from gpuq.reasons import metric_warnings
from gpuq.store import Store
from gpuq.store.actions import Action, Settings, SweepLimit
from gpuq.store.scripts import CHUNK
from gpuq.views import Changes, State
from gpuq.wire.changes import Change
from gpuq.wire.requests import Selection
from gpuq_api.changes.actions import apply
from gpuq_api.context import Context
from gpuq_api.notices.checks import check_change
from gpuq_api.recovery import through_a_restart
from gpuq_api.shared import admission
from gpuq_api.submit.intake import about_begin
from gpuq_api.tasks.rescoring import rescore_pending_runs

RESCORE_FOR_S = 20


def set_options(
    service: Context, selection: Selection, change: Change, max_parallel: int | None, key: str | None
) -> Changes:
    store = service.store
    now = through_a_restart(store.connection.now)
    settings = Settings(change.priority, change.options(now), _sweep_limit(store, selection, max_parallel))
    if settings == Settings():
        raise InvalidRequest("nothing is to be changed: give priority, time, retries, begin, max_parallel or a ranking")
    if settings.changes.changeable is Changeable.RANKING:
        return _set_ranking(service, selection, settings, key)
    if settings.limit and settings.changes.changeable is Changeable.WAITING:
        raise InvalidRequest("max_parallel is also for running runs, and priority and begin are not: set them apart")
    time_s = settings.changes.options.get("time_s")
    if time_s is not None and not service.caller.is_admin:
        admission.check_time(time_s, service.limits_of(service.caller.member), service.caller.name)
    service = check_change(service, selection, settings.changes.options)
    leases = through_a_restart(store.board.read).leases
    done = apply(service, Action.SET, selection, key, settings)
    warnings = [] if change.begin is None else about_begin(change.begin, now)
    older = {lease.run for lease in leases if now - lease.started_at > (time_s or math.inf)}
    if overdue := older.intersection(done.run_ids):
        warnings.append(f"the new time limit has passed, so this stops: {some(id_ranges(overdue))}")
    return replace(done, warnings=warnings)


def _set_ranking(service: Context, selection: Selection, settings: Settings, key: str | None) -> Changes:
    if settings.limit:
        raise InvalidRequest("a ranking is also for runs that have ended, and other options are not: set them apart")
    done = apply(service, Action.SET, selection, key, settings)
    with contextlib.suppress(Unavailable):  # the housekeeping does what is left
        rescore_pending_runs(service.store, service.home, RESCORE_FOR_S)
        latest = service.store.runs.read(done.run_ids[::-1][:CHUNK])
        sample = next((run for run in latest if run.metrics and run.state is State.COMPLETED), None)
        return replace(done, warnings=metric_warnings.warnings_of(sample) if sample else [])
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
