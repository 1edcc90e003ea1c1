"""Staging new runs like ones that have ended."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpuq.base import codec, units
from gpuq.errors import Conflict
from gpuq.model import Dependency, Row, StoredRun
from gpuq.source import state
from gpuq.store.runs import RunText
from gpuq.store.staging import Batch, Key
from gpuq.wire.options import by_range, stored_source
from gpuq_api.context import Context
from gpuq_api.shared import admission
from gpuq_api.submit import intake, likeness, run_dirs
from gpuq_api.submit.intake import Intake


@dataclass(frozen=True)
class Rerun:
    """The runs of one submission, and what is to be staged for them."""

    old_ids: list[int]
    sweep: int | None
    parents: dict[str, Dependency]
    intake: Intake


@dataclass
class Restaged:
    new_ids: list[int] = field(default_factory=list)
    old_ids: set[int] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)


def plan(
    service: Context, runs: Iterable[StoredRun], changes: likeness.Changes, key: str | None, *, current_code: bool
) -> list[Rerun]:
    """Makes a batch for each group of like runs. It stages nothing, and leaves the directories to `stage`."""
    planned, total = [], intake.Total()
    for _, group in itertools.groupby(runs, _group_of):
        first, *others = group
        siblings = [admission.cut_to_limits(first, service.limits_of(first.submission.member)), *others]
        options = first.submission.options
        own_changes, remarks = likeness.with_code(first, changes, current_code=current_code)
        with contextlib.suppress(Conflict):  # they have been removed meanwhile
            taken = _changed(service, siblings, own_changes, key) if own_changes else _unchanged(service, siblings)
            taken = replace(taken, remarks=[*taken.remarks, *remarks])
            texts = (RunText(run.id, run.sweep, options, run.row, None) for run in siblings)
            run_dirs.remember(service, first.submission.member, texts)
            planned.append(Rerun([run.id for run in siblings], first.sweep, options.parents, total.add(taken)))
    intake.check_room(service, [(each.intake.batch, _key(key, each.old_ids[0])) for each in planned])
    return planned


def stage(service: Context, planned: list[Rerun], key: str | None) -> Restaged:
    """Stages the reruns, those of one sweep as one new sweep. They wait only for parents that are rerun too."""
    planned = [each for each in planned if each.intake.batch.rows]
    with run_dirs.locked(each.intake.batch for each in planned):
        _check_directories(service, planned, key)
        return _stage(service, planned, key)


def _check_directories(service: Context, planned: list[Rerun], key: str | None) -> None:
    check = run_dirs.Check(service, rerun_ids={run_id for rerun in planned for run_id in rerun.old_ids})
    for rerun in planned:
        batch = rerun.intake.batch
        options = replace(batch.submission.options, parents=rerun.parents | batch.submission.options.parents)
        batch = replace(batch, submission=replace(batch.submission, options=options))
        check.add(batch, _key(key, rerun.old_ids[0]), origin=rerun.sweep or ("run", rerun.old_ids[0]))


def _stage(service: Context, planned: list[Rerun], key: str | None) -> Restaged:
    done, successors, sweeps = Restaged(), dict[int, Iterable[int]](), dict[int | None, int | None]()
    for rerun in planned:
        batch, options = rerun.intake.batch, rerun.intake.batch.submission.options
        options = replace(options, parents=_rerun_parents(rerun.parents, successors) | options.parents)
        batch = replace(batch, submission=replace(batch.submission, options=options), extends=sweeps.get(rerun.sweep))
        staged = run_dirs.stage(service, batch, _key(key, rerun.old_ids[0]))
        if rerun.sweep:
            sweeps[rerun.sweep] = staged.sweep
        is_one_for_one = len(staged.ids) == len(rerun.old_ids)
        for position, old_id in enumerate(rerun.old_ids):
            successors[old_id] = [staged.ids[position]] if is_one_for_one else staged.ids
        done.new_ids += staged.ids
        done.old_ids.update(rerun.old_ids)
        done.remarks += [remark for remark in rerun.intake.remarks if remark not in done.remarks]
    return done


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
    """A batch of the same runs again. They stay their owner's, also when an admin asks for them."""
    store, before, rows = service.store, runs[0].submission, _rows_replacing(runs)
    options = replace(before.options, parents={}, after_sweep=(), begin_at=None)
    options = admission.within_limits(options, service.limits_of(before.member))
    if options.cwd and not options.snapshot:  # it runs the code as it is now, so that is the state to record
        source = None
        with contextlib.suppress(OSError):
            source = service.owner(before.member).calling(state.inspect, intake.READ_CODE_S)(Path(options.cwd))
        options = replace(options, source=stored_source(source))
    blobs = [store.staging.blob(name) for name in (before.env_blob, before.script_blob) if name]
    if before.archive_blob:
        blobs.append(store.staging.archive(runs[0]))
    submission = replace(before, options=options, varying=intake.varying(rows))
    return Intake(_with_priorities(Batch(submission, rows, blobs), runs))


def _changed(service: Context, runs: list[StoredRun], changes: likeness.Changes, key: str | None) -> Intake:
    service.caller.require_ownership(runs[0])
    prepared = likeness.prepare_from_run(service.store, runs[0], _rows_replacing(runs), changes, key)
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


def _rerun_parents(parents: dict[str, Dependency], successors: dict[int, Iterable[int]]) -> dict[str, Dependency]:
    found: dict[int, Dependency] = {}
    for ids, dependency in parents.items():
        first, last = units.id_range(ids)
        for old_id in range(first, last + 1):
            found.update(dict.fromkeys(successors.get(old_id, ()), dependency))
    return by_range(found)
