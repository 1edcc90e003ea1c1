"""Giving a child, as it starts, the parameters and the directory that its parent really had."""

import os

from gpuq.errors import InvalidRequest
from gpuq.model import StoredRun
from gpuq.store import Store
from gpuq.sweeps import run_directory
from gpuq.sweeps.inheritance import Parent, updated_row
from gpuq.views import State


def with_inheritance(store: Store, run: StoredRun) -> StoredRun:
    """The child with its row up to date. Raises InvalidRequest if it can't start."""
    assert run.row.parent
    for parent in map(Parent.of, store.runs.read([run.row.parent])):
        if updated_row(run.row, parent) != run.row:
            store.staging.stages.inherit(run.id, parent)
            store.staging.stages.pass_down([run.id])
            run = store.runs.get(run.id)
    if run.row.is_undrawn or run.row.parent_dir is None:
        raise InvalidRequest(f"the parameters or the directory of its parent, run {run.row.parent}, are not known")
    _take_directory(store, run)
    return run


def _take_directory(store: Store, run: StoredRun) -> None:
    """Assigns a directory that the inherited parameters name. Raises InvalidRequest if another run's work is there."""
    path = run_directory.recurring_path(run.submission.options, run.row, run.sweep)
    if path is None or path == run.row.parent_dir:
        return
    directories, member = store.staging.directories, run.submission.member
    directories.assign(member, {path: run.id}, only_if_free=True)
    for holder in store.runs.read(directories.holders(member, [path]).values()):
        # A later run of another sweep was given it to go on from this one's work.
        is_rival = holder.id != run.id and (holder.sweep == run.sweep or holder.id < run.id)
        if is_rival and holder.state not in (State.FAILED, State.CANCELLED) and _is_in_use(holder, path):
            raise InvalidRequest(f"its directory {path} is that of run {holder.id}: add {{gpuq.id}} to --run-dir")


def _is_in_use(holder: StoredRun, path: str) -> bool:
    return holder.state is not State.COMPLETED or os.path.lexists(path)
