"""`--after-each`: starting a stage, and giving it children for the runs that its sweep gains later.

The store notes, with those runs, that a stage is behind. Their request checks the children first and stages them
after. If it dies in between, the service's housekeeping does.
"""

import contextlib
import itertools
import logging
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace

from gpuq.base import codec, units
from gpuq.base.text import count, id_ranges, some
from gpuq.errors import GpuqError, InvalidRequest, NotFound, Unavailable
from gpuq.model import Dependency, Row, StoredRun
from gpuq.store import Store
from gpuq.store.runs import RunText
from gpuq.store.scope import Scope
from gpuq.store.stages import Advance, Stage
from gpuq.store.staging import Batch, Key, Staged, StageHasMoved
from gpuq.sweeps import inheritance
from gpuq.sweeps.inheritance import Parent
from gpuq.sweeps.prepare import Parents, Prepared, check_children, prepare_children
from gpuq.views import ReasonCode, State
from gpuq.wire.options import by_range, fields_of
from gpuq.wire.requests import MAX_PARENT_SWEEPS, MAX_PARENTS, MAX_PRIORITY, MAX_RUNS, SweepSpec
from gpuq_api.context import Context
from gpuq_api.submit import intake, locks, run_dirs
from gpuq_api.submit.intake import Intake

log = logging.getLogger(__name__)

MAX_STAGES = 100  # of one pipeline
_OPEN_STATES = (State.STAGED, State.HELD, State.RUNNING)


@contextlib.contextmanager
def locked(members: Iterable[str | None]) -> Iterator[None]:
    """Keeps the owners' other requests from adding to a sweep or a stage between the checks and the staging."""
    with contextlib.ExitStack() as stack:
        for member in sorted(set(members), key=str):
            stack.enter_context(locks.holding("stages", member))
        yield


def take_in(service: Context, spec: SweepSpec, key_text: str | None, key: Key) -> tuple[Prepared, Intake]:
    """Checks a submit with `after_each`, and makes the first batch of its stage."""
    assert spec.after_each
    store, sweep = service.store, spec.after_each
    store.runs.sweep_scope(sweep)  # raises if there is none
    scope = store.staging.stages.scope_with_reruns(sweep)
    store.actions.finish_chores()
    runs = list(store.runs.read(store.runs.first_ids(scope, MAX_RUNS + 1)))
    if not runs:
        raise NotFound(f"sweep {sweep} does not exist")
    service.caller.require_ownership(runs[0])
    if len(_stages_after(store, _first_sweep(store, sweep))) >= MAX_STAGES and not store.staging.recall(key):
        raise InvalidRequest(f"a pipeline has {MAX_STAGES} stages at most")
    undrawn = {run.siblings: run for run in runs if run.row.is_undrawn}.values()
    drawn_later = {name for run in undrawn for name in _names_drawn_for(store, run)}
    prepared = prepare_children(spec, Parents(list(map(Parent.of, runs)), drawn_later), key_text)
    taken = intake.take_in(service, prepared, key)
    # Above its parents', so that a child goes before the parents that still wait.
    priority = spec.priority or min(max(run.priority for run in runs) + 1, MAX_PRIORITY)
    batch = replace(taken.batch, priority=priority, advance=Advance(None, 0, scope.ranges[-1][1]))
    remarks = list(taken.remarks)
    if "{gpuq.parent.dir" in "".join(spec.command) and not runs[-1].submission.options.makes_run_dir:
        remarks.append(
            f"sweep {sweep} names neither {{gpuq.dir}} nor GPUQ_RUN_DIR, so {{gpuq.parent.dir}} may not exist"
        )
    return prepared, replace(taken, batch=batch, remarks=remarks)


def plan_children(service: Context, taken: Intake, sweep: int | None) -> "Children":
    """Checks the children that a batch would get by extending `sweep`."""
    total = intake.Total()
    children = Children(service, total)
    if sweep:
        children.add(total.add(taken).batch, sweep)
    if children.batches:
        intake.check_room(service, [(batch, None) for batch in (taken.batch, *children.batches)])
    return children


def remarks_after_staging(service: Context, batch: Batch, staged: Staged) -> list[str]:
    """Stages the children of a batch that extends a sweep or starts a stage, and says which they are."""
    service.store.staging.stages.pass_down(row.parent for row in batch.rows if row.parent and row.is_undrawn)
    by_stage: dict[int | None, list[int]] = {}
    for child in stage_children(service, staged):
        by_stage.setdefault(child.sweep, []).append(child.id)
    return [
        f"sweep {stage} follows, with {count(len(ids), 'run')} ({some(id_ranges(ids))})"
        for stage, ids in by_stage.items()
    ]


def _names_drawn_for(store: Store, run: StoredRun) -> set[str]:
    """The parameters that an undrawn trial, or a descendant of one, will have."""
    names = set(run.row.params)
    while run.row.parent and (found := list(store.runs.read([run.row.parent]))):
        run = found[0]
    return names.union(run.submission.search.space.names if run.submission.search else ())


def _first_sweep(store: Store, sweep: int) -> int:
    """The sweep that a pipeline begins with."""
    stages = store.staging.stages
    while stage := stages.get(sweep := min([sweep, *stages.origins(sweep)])):
        sweep = stage.follows
    return sweep


def _stages_after(store: Store, sweep: int) -> set[int]:
    """The stages that follow a sweep or a rerun of it, however indirectly."""
    stages = store.staging.stages
    direct = {stage for each in (sweep, *stages.reruns(sweep)) for stage in stages.following(each)}
    return direct.union(*(_stages_after(store, stage) for stage in direct))


@dataclass
class Children:
    """The children that a request's runs will get, with stand-ins for the ids, for the checks that come first."""

    service: Context
    total: intake.Total
    wanted: Collection[int] = ()  # stages that get children even if they were cancelled
    batches: list[Batch] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    _is_cancelled: dict[int, bool] = field(default_factory=dict)  # by stage
    _ids: Iterator[int] = field(default_factory=lambda: itertools.count(units.MAX_ID // 2))

    def add(self, batch: Batch, sweep: int | None) -> None:
        """Plans the children of a batch that extends or reruns `sweep`. Raises InvalidRequest if one can't be."""
        store = self.service.store
        if not (sweep and batch.rows and (following := store.staging.stages.following(sweep))):
            return
        stand_in = StoredRun(0, State.STAGED, 0, batch.submission, 0, batch.submission.shape(), Row(), (0, 0))
        stand_in = replace(stand_in, sweep=batch.extends or next(self._ids))
        parents = [Parent.of(codec.replace(stand_in, id=next(self._ids), row=row)) for row in batch.rows]
        for stage in following:
            self._is_cancelled[stage] = stage not in self.wanted and _was_cancelled(store, stage)
            if self._is_cancelled[stage]:
                self.remarks.append(f"sweep {stage} was cancelled, so it gets no children for the new runs")
                continue
            with _as_refusal_of(stage):
                children = _batch(self.service, stage, parents, [row.replaces for row in batch.rows])
                spec = SweepSpec(**fields_of(children.submission.options), env=children.environment())
                check_children(spec, children.rows)
            self.batches.append(self.total.add(Intake(children)).batch)
            self.add(children, stage)

    def note_cancelled_stages(self) -> None:
        """Tells whoever stages the children which stages are to get none."""
        for stage, is_cancelled in self._is_cancelled.items():
            self.service.store.staging.stages.set_cancelled(stage, is_cancelled=is_cancelled)


@contextlib.contextmanager
def _as_refusal_of(stage: int) -> Iterator[None]:
    try:
        yield
    except (InvalidRequest, NotFound) as error:
        raise InvalidRequest(
            f"sweep {stage} follows these runs and can't get children for them, so nothing was staged: {error}"
        ) from None


def _was_cancelled(store: Store, stage: int) -> bool:
    """Whether a user has cancelled what was left of the stage."""
    scope = store.runs.sweep_scope(stage)
    if store.runs.first_ids(scope.only(*_OPEN_STATES), 1):
        return False
    for run in store.runs.read(store.runs.ids(scope, newest_first=True)):
        if not (run.reason and run.reason.code is ReasonCode.DEPENDENCY_FAILED):
            return run.reason is not None and run.reason.code is ReasonCode.CANCELLED
    return False


def _batch(service: Context, stage: int, parents: list[Parent], replaced: list[int | None]) -> Batch:
    """Children like the stage's latest. `replaced` has, for each parent, the run that it is a rerun of."""
    store = service.store
    scope = store.runs.sweep_scope(stage)
    latest = store.runs.get(max(store.runs.first_ids(scope, 1, newest_first=True), default=0))
    earlier = _children_in(store, scope, filter(None, [latest.row.parent, *replaced]))
    own_rows = [own for own, _ in earlier.get(latest.row.parent, {}).values()]
    rows = inheritance.child_rows(own_rows, parents)
    for position, row in enumerate(rows if any(replaced) else ()):
        if old := earlier.get(replaced[position // len(own_rows)], {}).get(inheritance.own_setting(row)):
            rows[position] = replace(row, replaces=old[1])
    options = latest.submission.options
    awaited = options.awaited()
    batch = intake.batch_like(service, latest, rows).with_options(
        parents=by_range({run_id: awaited[run_id] for run_id in store.runs.ids(Scope.of_ids(awaited))}),
        after_sweep=existing_sweeps(store, options.after_sweep),
        after_stages=existing_sweeps(store, options.after_stages),
        begin_at=options.begin_at,
    )
    return replace(batch, hold=latest.state is State.HELD, extends=stage)


def _children_in(store: Store, scope: Scope, parents: Iterable[int]) -> dict[int | None, dict[object, tuple[Row, int]]]:
    """By parent and by own setting, the own part and the id of the latest child in the scope."""
    ids = Scope.of_ids(child for _, child in store.staging.stages.children(parents)).within(scope)
    found: dict[int | None, dict[object, tuple[Row, int]]] = {}
    for run in store.runs.texts(store.runs.ids(ids)):
        found.setdefault(run.row.parent, {})[inheritance.own_setting(run.row)] = inheritance.own_part(run.row), run.id
    return found


def existing_sweeps(store: Store, sweeps: Iterable[int]) -> tuple[int, ...]:
    return tuple(sweep for sweep in sweeps if store.staging.group_of(sweep))


def stage_children(service: Context, staged: Staged) -> list[RunText]:
    """Gives runs that were just staged their children, and returns all their descendants."""
    assert staged.sweep
    catch_up(service, {staged.sweep, *_stages_after(service.store, staged.sweep)})
    service.store.actions.finish_chores()  # somebody else may have staged them
    return list(service.store.runs.texts(service.store.staging.stages.descendants(staged.ids)))


def catch_up(service: Context, only: Container[int] | None = None) -> None:
    """Stages the children that stages lack. They have passed their checks, with their parents."""
    stages = service.store.staging.stages
    while behind := [stage for stage in stages.behind() if only is None or stage in only]:
        if stage := stages.get(behind[0]):
            with contextlib.suppress(StageHasMoved):
                _catch_up(service, stage)


def _catch_up(service: Context, stage: Stage) -> None:
    store = service.store
    scope = store.staging.stages.scope_with_reruns(stage.follows).between(stage.through + 1)
    advance = Advance(stage.id, stage.through, scope.ranges[-1][1] if scope.ranges else stage.through)
    store.actions.finish_chores()
    runs = [] if stage.is_cancelled else list(store.runs.read(store.runs.ids(scope)))
    try:
        if runs:
            batch = _batch(service, stage.id, list(map(Parent.of, runs)), [run.row.replaces for run in runs])
            staged = store.staging.stage(replace(batch, advance=advance), Key.unique())
            store.actions.finish_chores()
            run_dirs.assign(service, batch, staged)
            store.staging.stages.pass_down(run.id for run in runs if run.row.is_undrawn)  # it may be drawn by now
            return
    except (Unavailable, StageHasMoved):
        raise
    except GpuqError as error:  # as when its snapshot has been pruned since the checks
        log.warning("sweep %d got no children for %s: %s", stage.id, some(id_ranges(run.id for run in runs)), error)
        for run in runs[:1]:
            store.runs.warn(run.id, f"sweep {stage.id} has no children for the runs of this submit: {error}")
    store.staging.stages.skip(advance)


def with_waits_settled(store: Store, batch: Batch) -> Batch:
    """Settles what it means for a batch to wait for a whole sweep.

    One that names all the runs of a stage also waits for those that join it. One that waits for a sweep which it
    adds to, itself or by its children, would wait for ever: it waits for the runs that are there now.
    """
    options = batch.submission.options
    if not (options.parents or options.after_sweep):
        return batch
    added_to = _sweeps_added_to(store, batch)
    awaited = options.awaited()
    whole = {stage: ids for stage, ids in _whole_stages(store, awaited).items() if stage not in added_to}
    strict = {stage for stage, ids in whole.items() if all(awaited[each] is Dependency.SUCCESS for each in ids)}
    sweeps = {*options.after_sweep, *whole}
    for sweep in sweeps & added_to:
        open_runs = store.staging.stages.scope_with_reruns(sweep).only(*_OPEN_STATES)
        awaited = dict.fromkeys(store.runs.first_ids(open_runs, MAX_PARENTS + 1), Dependency.ANY) | awaited
    if len(awaited) > MAX_PARENTS or len(sweeps) > MAX_PARENT_SWEEPS:
        raise InvalidRequest(f"a run can wait for {MAX_PARENTS:,} others and {MAX_PARENT_SWEEPS} sweeps at most")
    sweeps -= added_to
    after_stages = tuple(sorted(strict.union(options.after_stages) & sweeps))
    return batch.with_options(parents=by_range(awaited), after_sweep=tuple(sorted(sweeps)), after_stages=after_stages)


def _sweeps_added_to(store: Store, batch: Batch) -> set[int]:
    if not (sweep := batch.extends or batch.origin):
        return set()
    return {sweep, *store.staging.stages.origins(sweep), *_stages_after(store, sweep)}


def _whole_stages(store: Store, awaited: dict[int, Dependency]) -> dict[int, list[int]]:
    """The stages of which these are all the runs, with those runs."""
    if not store.staging.stages.has_any_children():
        return {}
    ids = sorted(run_id for run_id, kind in awaited.items() if kind is not Dependency.FAILURE)
    sweeps = {run.sweep for run in store.runs.texts(ids) if run.row.parent and run.sweep}
    stages = (sweep for sweep in sweeps if store.staging.stages.get(sweep))
    runs = {stage: list(store.runs.ids(store.runs.sweep_scope(stage))) for stage in stages}
    return {stage: own for stage, own in runs.items() if set(own).issubset(ids)}
