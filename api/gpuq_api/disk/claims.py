"""The paths that runs still need, which keep `gpuq rm --with-dirs` from a directory."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from gpuq.attempt.directories import Claim, RunDirectory
from gpuq.base import units
from gpuq.errors import Conflict, InvalidRequest
from gpuq.model import StoredRun
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.sweeps.run_directory import identity_of, working_directory
from gpuq.sweeps.template import MAX_PATH, env_of, shown_command_of
from gpuq.wire.requests import MAX_COMMAND_BYTES

_BETWEEN_PATHS = re.compile(r"""[\s=,:;'"()\[\]{}<>|&]+""")
_WILDCARD = re.compile(r"[*?]")


class _Named(NamedTuple):
    path: str
    below: str = "**"  # as in a Claim


def claims_of(
    store: Store, member: str | None, leaving: Set[int], directories: list[RunDirectory], sweeps: dict[int, int]
) -> list[Claim]:
    """What all runs but the `leaving` ones need. `sweeps` has the sweep of each directory's run that has one."""
    claims: dict[_Named, Claim] = {}
    waited_for = _WaitedFor()
    for run in store.runs.read(run_id for run_id in store.runs.ids(Scope()) if run_id not in leaving):
        is_own = run.submission.member == member
        if path := identity_of(run).dir:
            claims.setdefault(_Named(path), Claim(path, run.id, may_resolve=is_own))
        if not run.state.has_ended:
            waited_for.add(run)
            for named in _paths_named_by(store, run):
                if named not in claims:
                    claims[named] = Claim(named.path, run.id, is_read=True, below=named.below, may_resolve=is_own)
    for each in directories:
        if dependant := waited_for.dependant_of(each.run, sweeps.get(each.run)):
            claims.setdefault(_Named(each.path), Claim(each.path, dependant, is_read=True))
    return list(claims.values())


class _WaitedFor:
    """The runs and sweeps that runs were submitted to follow, and whose results they are likely to read."""

    def __init__(self) -> None:
        self._by_run: dict[int, int] = {}
        self._by_sweep: dict[int | None, int] = {}
        self._submissions: set[int] = set()

    def add(self, run: StoredRun) -> None:
        if run.siblings[0] in self._submissions:
            return
        self._submissions.add(run.siblings[0])
        options = run.submission.options
        for first, last in map(units.id_range, options.parents):
            self._by_run.update(dict.fromkeys(range(first, last + 1), run.id))
        self._by_sweep.update(dict.fromkeys(options.after_sweep, run.id))

    def dependant_of(self, run_id: int, sweep: int | None) -> int | None:
        return self._by_run.get(run_id) or self._by_sweep.get(sweep)


def _paths_named_by(store: Store, run: StoredRun) -> Iterator[_Named]:
    """Its working directory, and whatever in its command, parameters and variables may be a path."""
    options, identity, cwd = run.submission.options, identity_of(run), working_directory(run) or "/"
    yield _Named(cwd, "")
    if run.row.parent_dir:
        yield _Named(run.row.parent_dir)
    for text in (*shown_command_of(options, run.row, identity, MAX_COMMAND_BYTES), *run.row.params.values()):
        yield from _paths_in(text, cwd)
    with contextlib.suppress(Conflict, InvalidRequest):  # it has just been removed, or can't ever start
        env = env_of(options, run.row, store.staging.environment(run.submission.env_blob), identity)
        env.pop("OLDPWD", None)
        yield from _paths_in_variables(tuple(env.values()), cwd)


@functools.lru_cache(maxsize=16)
def _paths_in_variables(texts: tuple[str, ...], cwd: str) -> frozenset[_Named]:
    """Variables such as HOME name many directories, so these stand for nothing below them."""
    return frozenset(_Named(each.path, "") for text in texts if "/" in text for each in _paths_in(text, cwd))


@functools.lru_cache(maxsize=1024)
def _paths_in(text: str, cwd: str) -> frozenset[_Named]:
    """A plain path stands for the directories right in it too, as in `python summarize.py out`."""
    found = set()
    for word in {text, text.partition("=")[2], *_BETWEEN_PATHS.split(text)}:
        if not 0 < len(word) <= MAX_PATH:
            continue
        path = os.path.normpath(os.path.join(cwd, word))
        if wildcard := _WILDCARD.search(path, len(os.path.commonpath([path, cwd]))):
            fixed = os.path.dirname(path[: wildcard.start()])
            found.add(_Named(fixed, os.path.relpath(path, fixed)))
        else:
            found.add(_Named(path, "" if path == cwd else "*"))
    return frozenset(found)
