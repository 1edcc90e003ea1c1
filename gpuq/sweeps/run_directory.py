"""The directory that a run has for its outputs, the same for all of its attempts."""

import contextlib
import itertools
import os
from dataclasses import replace
from pathlib import Path

from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.model import Row, RunOptions, StoredRun
from gpuq.model.search import Distribution, SearchSpace
from gpuq.sweeps.placeholders import pieces_of
from gpuq.sweeps.template import RunIdentity, names_in, path_of
from gpuq.wire.requests import RUN_DIRS


def working_directory(run: StoredRun) -> str | None:
    """Where the run starts. If that is its worker's directory, it is None until its first attempt."""
    return run.submission.options.cwd or next((attempt.cwd for attempt in run.attempts if attempt.cwd), None)


def identity_of(run: StoredRun) -> RunIdentity:
    template, cwd = run.submission.options.run_dir, working_directory(run)
    if template is None:
        return RunIdentity(run.id, run.sweep, cwd and f"{cwd.rstrip('/')}/{RUN_DIRS}/{run.id}")
    try:
        path = os.path.join(cwd or "", _path_of(template, run.row, RunIdentity(run.id, run.sweep)))
    except InvalidRequest:  # no listing is to fail for it: `check` tells the run as it starts
        return RunIdentity(run.id, run.sweep)
    is_known = os.path.isabs(path) and not run.row.is_undrawn
    return RunIdentity(run.id, run.sweep, os.path.normpath(path) if is_known else None)


def check(run: StoredRun) -> None:
    """Raises InvalidRequest if its --run-dir can't take the run's own id or parameters."""
    _path_of(run.submission.options.run_dir or "", run.row, RunIdentity(run.id, run.sweep))


def can_recur(options: RunOptions) -> bool:
    """Whether another run could have the same directory: it has a --run-dir without its own id."""
    return options.run_dir is not None and "gpuq.id" not in names_in([pieces_of(options.run_dir)])


def recurring_path(options: RunOptions, row: Row, sweep: int | None) -> str | None:
    """The directory of a run with these options, if it is known and another run could have it too.

    It is relative if the run starts in the worker's directory.
    """
    if row.is_undrawn or not can_recur(options):
        return None
    try:
        path = _path_of(options.run_dir or "", row, RunIdentity(0, sweep))
    except InvalidRequest:  # the run says so as it starts
        return None
    return os.path.normpath(os.path.join(options.cwd or "", path))


def check_apart(template: str, rows: list[Row], drawn_later: SearchSpace | None) -> None:
    """Raises InvalidRequest if two of a submit's runs would, or could, have one directory."""
    placed, first_with = names_in([pieces_of(template)]), dict[str, Row]()
    for number, row in enumerate(rows, 1):
        path = os.path.normpath(_path_of(template, row, RunIdentity(number, 1)))
        if (other := first_with.get(path)) is not None:
            differing = [name for name, value in row.params.items() if other.params.get(name) != value]
            raise InvalidRequest(_sharing_refusal(template, [name for name in differing if name not in placed]))
        first_with[path] = row
    if drawn_later and len(rows) > 1 and "gpuq.id" not in placed:
        dimensions = drawn_later.dimensions
        varying = [each.name for each in dimensions if each.distribution is not Distribution.CHOICE or each.values[1:]]
        if missing := [name for name in varying if name not in placed]:
            raise InvalidRequest(_sharing_refusal(template, missing))


def _path_of(template: str, row: Row, run: RunIdentity) -> str:
    """Fills in a --run-dir. A run keeps its directory when `gpuq set` changes a parameter that names it."""
    return path_of(template, replace(row, params=row.params | row.dir_params) if row.dir_params else row, run)


def _sharing_refusal(template: str, missing: list[str]) -> str:
    advice = "add {gpuq.id} to it" + (f", or {some(f'{{{name}}}' for name in missing)}" if missing else "")
    return f"runs would share the --run-dir {template[:200]}, and overwrite each other's files: {advice}"


def make(path: str, umask: int | None) -> bool:
    """Makes the directory, and returns whether it is new.

    git is told to ignore the default parent, or outputs would be frozen in snapshots.
    """
    made = None
    missing = list(itertools.takewhile(lambda each: not os.path.isdir(each), (Path(path), *Path(path).parents)))
    for directory in reversed(missing):
        if directory.parent.name == RUN_DIRS:
            _write_gitignore(directory.parent)
        with contextlib.suppress(FileExistsError):
            directory.mkdir()
            made = directory
            if umask is not None:
                directory.chmod(directory.stat().st_mode & 0o7000 | 0o777 & ~umask)
        if not directory.is_dir():
            raise NotADirectoryError(f"{directory} is not a directory")
    return made == Path(path)


def _write_gitignore(directory: Path) -> None:
    """Writes `.gitignore` while the directory holds nothing else. So a kill is made up for, and a user's edit stays."""
    with os.scandir(directory) as entries:
        if any(entry.name != ".gitignore" or entry.stat().st_size for entry in entries):
            return
    (directory / ".gitignore").write_text("*\n")
