"""Keeping new runs out of the directories of other runs, whose files they would overwrite."""

import contextlib
import os
import re
from collections.abc import Container, Hashable, Iterable, Iterator

from gpuq.base import settings, units
from gpuq.errors import InvalidRequest
from gpuq.model import Row, RunOptions, StoredRun
from gpuq.store.runs import RunText
from gpuq.store.staging import Batch, Key, Staged
from gpuq.sweeps.run_directory import can_recur, identity_of, recurring_path
from gpuq.views import State
from gpuq_api.context import Context
from gpuq_api.recovery import through_a_restart
from gpuq_api.submit import intake, locks

_ANOTHER_DIRECTORY = "Name another with --run-dir, or add {gpuq.id} to it"


@contextlib.contextmanager
def locked(batches: Iterable[Batch]) -> Iterator[None]:
    """Locks the owners' directories from the check until staging, or two requests could both find one free."""
    members = {batch.submission.member for batch in batches if can_recur(batch.submission.options)}
    with contextlib.ExitStack() as stack:
        for member in sorted(members, key=str):
            stack.enter_context(locks.holding("directories", member))
        yield


def stage(service: Context, batch: Batch, key: Key) -> Staged:
    """Stages runs that have passed the check, and notes that their directories are now theirs."""
    staged = intake.stage(service, batch, key)
    assign(service, batch, staged)
    return staged


def assign(service: Context, batch: Batch, staged: Staged) -> None:
    submission = batch.submission
    # Under --skip-done, a request that comes again has more rows than it staged.
    if can_recur(submission.options) and len(batch.rows) == len(staged.ids):
        paths = (recurring_path(submission.options, row, staged.sweep) for row in batch.rows)
        runs = {path: run_id for path, run_id in zip(paths, staged.ids, strict=True) if path}
        through_a_restart(lambda: service.store.staging.directories.assign(submission.member, runs))


def remember(service: Context, member: str | None, runs: Iterable[RunText]) -> None:
    """Notes the directories of runs that are rerun or extended. Older stores lack these notes."""
    paths = {path: run.id for run in runs if (path := recurring_path(run.options, run.row, run.sweep))}
    service.store.staging.directories.assign(member, paths, only_if_free=True)


class Check:
    """Checks the directories of one request's batches. It reads only the runs that have one of them."""

    def __init__(self, service: Context, rerun_ids: Container[int] = ()) -> None:
        self._service, self._rerun_ids = service, rerun_ids
        self._wanted: set[tuple[str | None, str]] = set()
        self._new_sweeps: dict[Hashable, int] = {}

    def add(self, batch: Batch, key: Key | None = None, origin: Hashable = None) -> None:
        """Refuses a batch whose directories are taken, unless it was staged before under this key.

        Batches of one `origin` are to form one sweep.
        """
        if can_recur(batch.submission.options):
            rows = self._rows_by_path(batch, origin)
            if not (key and through_a_restart(lambda: self._service.store.staging.recall(key))):
                through_a_restart(lambda: self._check_holders(batch, rows))

    def _rows_by_path(self, batch: Batch, origin: Hashable) -> dict[str, Row]:
        submission, rows = batch.submission, {}
        # A new sweep has no id yet, so one that no directory can have stands in.
        new_sweep = self._new_sweeps.setdefault(origin, units.MAX_ID - len(self._new_sweeps))
        sweep = batch.extends or (new_sweep if submission.is_sweep else None)
        for row in batch.rows:
            if path := recurring_path(submission.options, row, sweep):
                follows = submission.options.parents or path == row.parent_dir
                if path in rows or ((submission.member, path) in self._wanted and not follows):
                    raise InvalidRequest(f"several of the new runs would write into {path}. {_ANOTHER_DIRECTORY}")
                rows[path] = row
        self._wanted.update((submission.member, path) for path in rows)
        return rows

    def _check_holders(self, batch: Batch, rows: dict[str, Row]) -> None:
        store, member, options = self._service.store, batch.submission.member, batch.submission.options
        noted = store.staging.directories.holders(member, rows)
        # A directory that is named after its run's id is not noted, but then its name says whose it may be.
        named = {int(last[1]) for path in rows if (last := re.search(r"(?<!\d)([1-9]\d{0,8})\D*$", path))}
        paths = {run_id: path for path, run_id in noted.items()}
        for holder in store.runs.read(sorted({*paths, *named})):
            path = paths.get(holder.id) or identity_of(holder).dir or ""
            if holder.submission.member != member or path not in rows or noted.get(path, holder.id) != holder.id:
                continue
            if not self._may_follow(holder, options, rows[path], path):
                raise InvalidRequest(_refusal(holder, path))

    def _may_follow(self, holder: StoredRun, options: RunOptions, row: Row, path: str) -> bool:
        """Whether a new run may have the holder's directory: to go on from its work, or because there is none."""
        is_same_setting = all(holder.row.params.get(name, value) == value for name, value in row.params.items())
        if holder.id == row.parent or (is_same_setting and _waits_for(options, holder)):
            return True
        if not holder.state.has_ended:
            return False
        if holder.state is not State.COMPLETED and self._resumes(holder, options, row):
            return True
        is_here = all(attempt.host == settings.host() for attempt in holder.attempts) and os.path.isabs(path)
        with self._service.owner(holder.submission.member).acting():
            return is_here and (_is_gone(path) or (holder.state is not State.COMPLETED and _is_empty(path)))

    def _resumes(self, holder: StoredRun, options: RunOptions, row: Row) -> bool:
        """Whether a new run goes on with the holder's work. With other parameters it would misuse its checkpoint."""
        has_same_command = (options.command, row.line) == (holder.submission.options.command, holder.row.line)
        return row.params == holder.row.params and (has_same_command or holder.id in self._rerun_ids)


def _waits_for(options: RunOptions, run: StoredRun) -> bool:
    spans = map(units.id_range, options.parents)
    return run.sweep in options.after_sweep or any(first <= run.id <= last for first, last in spans)


def _is_gone(path: str) -> bool:
    """Whether the path is known not to exist. One that can't be reached may."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _is_empty(path: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(path) as listing:
        return next(listing, None) is None
    return False


def _refusal(holder: StoredRun, path: str) -> str:
    if holder.state.has_ended:
        to_use_it = f"move it away, or let gpuq forget it with `gpuq rm {holder.id}`"
    else:
        to_use_it = f"cancel run {holder.id}, or wait for it with --after-any {holder.id}"
    return (
        f"a new run would write into {path}, the directory of run {holder.id} ({holder.state}), so nothing was staged. "
        f"{_ANOTHER_DIRECTORY}. To use this one, {to_use_it}"
    )
