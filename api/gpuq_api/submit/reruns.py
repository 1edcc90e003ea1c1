"""Staging new runs like ones that have ended, with their children and the dependants that they cancelled."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from gpuq.base import codec, units
from gpuq.base.text import id_ranges, some
from gpuq.errors import Conflict, InvalidRequest
from gpuq.model import Dependency, Row, RunOptions, StoredRun
from gpuq.store import Store
from gpuq.store.runs import RunText
from gpuq.store.staging import Batch, Key, Staged
from gpuq.sweeps import template
from gpuq.wire.options import by_range
from gpuq_api.context import Context
from gpuq_api.recovery import through_a_restart
from gpuq_api.shared import admission
from gpuq_api.submit import dependants, derived_requests, intake, run_dirs, stages
from gpuq_api.submit.intake import Intake

MAX_PREVIEW_CHARACTERS = 64 * 2**20


@dataclass(frozen=True)
class Rerun:
    """The runs of one submission, and what is to be staged for them."""

    old_ids: list[int]
    sweep: int | None
    before: RunOptions  # of the old runs
    batch: Batch
    awaited: dict[int, Dependency]  # by the old runs
    was_doomed: bool  # a failure of one of those has cancelled them
    is_returning: bool  # they were not selected


@dataclass(frozen=True)
class Plan:
    reruns: list[Rerun]
    children: stages.Children
    old_ids: set[int]
    remarks: list[str]


@dataclass
class Restaged:
    old_ids: set[int] = field(default_factory=set)
    new_ids: list[int] = field(default_factory=list)
    successors: dict[int, Iterable[int]] = field(default_factory=dict)  # by old id
    added_to: set[int] = field(default_factory=set)  # the sweeps that have got reruns or children


def plan(
    service: Context,
    chosen: dependants.Chosen,
    changes: derived_requests.Changes,
    key: str | None,
    *,
    current_code: bool,
) -> Plan:
    """Makes a batch for each group of like runs. It stages nothing, and leaves the directories to `stage`."""
    store, total, returning = service.store, intake.Total(), set(chosen.returning)
    planned, children, remarks = [], stages.Children(service, total, chosen.stages), list(chosen.remarks)
    runs = store.runs.read(sorted([*chosen.ids, *returning]))
    for (is_returning, _), group in itertools.groupby(runs, lambda run: (run.id in returning, _group_of(run))):
        first, *others = group
        siblings = [admission.cut_to_limits(first, service.limits_of(first.submission.member)), *others]
        options, own_changes, notes = first.submission.options, derived_requests.Changes(), list[str]()
        if not is_returning:
            own_changes, notes = derived_requests.with_code(first, changes, current_code=current_code)
        with contextlib.suppress(Conflict):  # they have been removed meanwhile
            taken = _changed(service, siblings, own_changes, key) if own_changes else _unchanged(service, siblings)
            remarks += [*taken.remarks, *notes]
            texts = (RunText(run.id, run.sweep, options, run.row, None) for run in siblings)
            run_dirs.remember(service, first.submission.member, texts)
            if (batch := replace(total.add(taken).batch, origin=first.sweep)).rows:
                ids, awaited = [run.id for run in siblings], dependants.awaited_by(store, options)
                was_doomed = bool(awaited) and dependants.is_for_a_failure(first.reason)
                planned.append(Rerun(ids, first.sweep, options, batch, awaited, was_doomed, is_returning))
                if not (key and store.staging.recall(_key(key, first.id))):
                    children.add(batch, first.sweep)
    planned = [planned[at] for at in dependants.parents_first([(each.old_ids, each.awaited) for each in planned])]
    own = [(each.batch, _key(key, each.old_ids[0])) for each in planned]
    intake.check_room(service, [*own, *((batch, None) for batch in children.batches)])
    if returning:
        remarks.append(f"brought back, since a failure had cancelled them: {some(id_ranges(returning))}")
    if chosen.with_parent and (changes or current_code):
        remarks.append("children come with their parents, and without the options given here: `gpuq set` changes them")
    old_ids = {run_id for each in planned for run_id in each.old_ids}.union(chosen.with_parent)
    return Plan(planned, children, old_ids, list(dict.fromkeys([*remarks, *children.remarks])))


def stage(service: Context, planned: Plan, key: str | None) -> Restaged:
    """Stages the reruns, those of one sweep as one new sweep."""
    with run_dirs.locked([*(each.batch for each in planned.reruns), *planned.children.batches]):
        check_directories(service, planned, key)
        with service.writing():
            through_a_restart(planned.children.note_cancelled_stages)
            return _stage(service, planned, key)


def check_directories(service: Context, planned: Plan, key: str | None) -> None:
    check = run_dirs.Check(service, rerun_ids=planned.old_ids)
    for rerun in planned.reruns:
        parents = rerun.before.parents | rerun.batch.submission.options.parents
        batch = rerun.batch.with_options(parents=parents)
        check.add(batch, _key(key, rerun.old_ids[0]), origin=rerun.sweep or ("run", rerun.old_ids[0]))
    for batch in planned.children.batches:
        check.add(batch)


def commands_of(planned: Plan) -> list[str]:
    """The new runs' commands. A placeholder stays where its value depends on an id that is still to be given."""
    lines, size = [], 0
    children = (replace(each, rows=list(map(_without_parent, each.rows))) for each in planned.children.batches)
    for batch in [*(each.batch for each in planned.reruns), *children]:
        env = batch.environment()
        for row in batch.rows:
            lines.append(template.line_of(batch.submission.options, row, env))
            if (size := size + len(lines[-1])) > MAX_PREVIEW_CHARACTERS:
                raise InvalidRequest("a dry run prints 64 MiB of commands at most: select fewer runs")
    return lines


def _without_parent(row: Row) -> Row:
    return replace(row, parent=None, parent_dir=None)


def _stage(service: Context, planned: Plan, key: str | None) -> Restaged:
    store, done, sweeps = service.store, Restaged(), dict[int | None, int | None]()
    awaited = [min(each.awaited) for each in planned.reruns if each.was_doomed]
    first = min([*awaited, *planned.old_ids]) if awaited else units.MAX_ID
    replacements = through_a_restart(lambda: dependants.Replacements(store, first))
    for rerun in planned.reruns:
        batch = replace(rerun.batch, extends=sweeps.get(rerun.sweep))
        batch = through_a_restart(partial(_with_parents, store, batch, rerun, done, replacements))
        staged = run_dirs.stage(service, batch, _key(key, rerun.old_ids[0]))
        is_one_for_one = len(staged.ids) == len(rerun.old_ids)
        for position, old_id in enumerate(rerun.old_ids):
            done.successors[old_id] = [staged.ids[position]] if is_one_for_one else staged.ids
        done.new_ids += staged.ids
        done.old_ids.update(rerun.old_ids)
        if rerun.sweep:
            sweeps[rerun.sweep] = staged.sweep
            through_a_restart(partial(_add_children, service, rerun.sweep, staged, done))
    done.new_ids = sorted(set(done.new_ids))
    return done


def _add_children(service: Context, sweep: int, staged: Staged, done: Restaged) -> None:
    done.added_to.update([sweep, *service.store.staging.stages.origins(sweep)])
    successors: dict[int, list[int]] = {}
    for child in stages.stage_children(service, staged):
        done.new_ids.append(child.id)
        done.added_to.add(child.sweep or sweep)
        if child.row.replaces:
            successors.setdefault(child.row.replaces, []).append(child.id)
    done.successors.update(successors)
    done.old_ids.update(successors)


def _with_parents(store: Store, batch: Batch, rerun: Rerun, done: Restaged, earlier: dependants.Replacements) -> Batch:
    """Has the new runs wait for what is rerun too. If a failure had cancelled them, also for all the rest."""
    before, given = rerun.before, batch.submission.options
    successors = done.successors
    if rerun.was_doomed:
        successors = {earlier.original(old_id): ids for old_id, ids in successors.items()}
    parents, others = dict[int, Dependency](), dict[int, Dependency]()
    for old_id, kind in rerun.awaited.items():
        if ids := successors.get(earlier.original(old_id) if rerun.was_doomed else old_id):
            parents.update(dict.fromkeys(ids, kind))
        else:
            others[old_id] = kind
    waits_for_all = rerun.was_doomed and (rerun.is_returning or bool(parents))
    if waits_for_all:
        others = earlier.in_place_of(others)
        overruled = set() if rerun.is_returning else dependants.that_would_cancel(store, others)
        parents = {run_id: kind for run_id, kind in others.items() if run_id not in overruled} | parents
    sweeps = stages.existing_sweeps(
        store, (each for each in before.after_sweep if waits_for_all or each in done.added_to)
    )
    batch = batch.with_options(
        parents=by_range(parents) | given.parents,
        after_sweep=(*sweeps, *given.after_sweep),
        after_stages=before.after_stages,
    )
    return stages.with_waits_settled(store, batch)


def _group_of(run: StoredRun) -> object:
    """Equal for the runs of one submission, unless `set` has changed how some of them run."""
    options = run.submission.options
    options = codec.replace(options, begin_at=None, minimize=None, maximize=None, rank_by="best")
    return run.siblings, run.submission.env_blob, run.submission.archive_blob, options


def _key(text: str | None, first_id: int) -> Key:
    return Key(f"{text}:{first_id}", "rerun") if text else Key.unique()


def _rows_replacing(runs: list[StoredRun]) -> list[Row]:
    return [replace(run.row, replaces=run.id) for run in runs]


def _unchanged(service: Context, runs: list[StoredRun]) -> Intake:
    return Intake(_with_priorities(intake.batch_like(service, runs[0], _rows_replacing(runs)), runs))


def _changed(service: Context, runs: list[StoredRun], changes: derived_requests.Changes, key: str | None) -> Intake:
    service.caller.require_ownership(runs[0])
    prepared = derived_requests.prepare_from_run(service.store, runs[0], _rows_replacing(runs), changes, key)
    taken = intake.take_in(service, prepared, _key(key, runs[0].id))
    batch = taken.batch
    submission = replace(batch.submission, search=batch.submission.search or runs[0].submission.search)
    batch = replace(batch, submission=submission)
    keeps_priorities = "priority" not in changes and len(batch.rows) == len(runs)
    return replace(taken, batch=_with_priorities(batch, runs) if keeps_priorities else batch)


def _with_priorities(batch: Batch, runs: list[StoredRun]) -> Batch:
    usual = runs[0].priority
    own = {position: run.priority for position, run in enumerate(runs) if run.priority != usual}
    return replace(batch, priority=usual, own_priorities=own)
