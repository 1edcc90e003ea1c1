"""From a request to its runs: the one way in, for the service and for a dry run."""

import itertools
import os
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gpuq.base import codec
from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.model.search import Dimension, SearchSpace
from gpuq.sweeps import grid, inheritance, limits, remarks, run_directory, search, totals, values
from gpuq.sweeps.placeholders import PLACEHOLDER
from gpuq.sweeps.remarks.sample import MAX_ROWS
from gpuq.sweeps.template import RUN_DIR_VARIABLE, RunIdentity, names_in, path_of, words_of
from gpuq.sweeps.values import Values
from gpuq.sweeps.wandb import config, request
from gpuq.wire.requests import RUN_DIRS, RunSpec, SweepSpec

S = TypeVar("S", bound=RunSpec)


@dataclass(frozen=True)
class Prepared:
    spec: RunSpec  # with what was left open settled, and what its sweep file says laid under it
    rows: list[Row]
    remarks: list[str] = field(default_factory=list)
    space: SearchSpace | None = None  # of a search
    seed: int | None = None  # of a search
    sweep_file: config.SweepFile | None = None
    named_env: tuple[str, ...] = ()  # as in RunOptions


@dataclass(frozen=True)
class Parents:
    """The runs of the sweep that `after_each` names."""

    runs: Sequence[inheritance.Parent]
    drawn_later: Collection[str] | None = None  # the parameters that those which are undrawn will have, if known


def prepare(spec: RunSpec, key: str | None = None) -> Prepared:
    """Turns a request that has passed its `check` into rows. With the same `key`, a drawn seed is the same."""
    if isinstance(spec, SweepSpec) and spec.after_each:
        raise InvalidRequest("a preview can't show what after_each stages")
    return _checked(_prepare_sweep(spec, key) if isinstance(spec, SweepSpec) else _plain(spec, [Row()]))


def prepare_children(spec: SweepSpec, parents: Parents, key: str | None = None) -> Prepared:
    """As `prepare`, with the request's own rows for each parent. It needs no parameter of its own."""
    own = _prepare_sweep(spec, key) if _has_axes(spec) else _plain(spec, [Row()])
    return _checked(replace(own, rows=inheritance.child_rows(own.rows, parents.runs)), parents.drawn_later)


def check_children(spec: SweepSpec, rows: list[Row]) -> None:
    """Applies the checks of a submit to more children for a stage that has these options."""
    _checked(Prepared(spec, rows))


def _has_axes(spec: SweepSpec) -> bool:
    return bool(spec.params or spec.rows or spec.commands or spec.sweep_file or spec.trials)


def prepare_like(spec: SweepSpec, earlier: list[Row], space: SearchSpace | None, key: str | None) -> Prepared:
    """More runs like earlier ones. Each parameter that the request gives no values for keeps those that it had."""
    if not _has_axes(spec):
        rows = [replace(row, line=None) for row in earlier] if spec.command else earlier
        if not rows:
            raise InvalidRequest("no trial of the sweep has been drawn: say how many to add with --trials N")
        return _checked(_plain(spec, rows))
    new = _prepare_sweep(spec, key, space, earlier if spec.extend else ())
    given = {name for row in new.rows for name in row.params}
    keeps_lines = not (spec.command or spec.commands)
    rests = (_without(row, given, keeps_lines) for row in earlier if row.parent or not row.is_undrawn)
    kept = list({_setting(row): row for row in rests}.values())
    totals.check_crossed(kept, new.rows)
    rows = [
        codec.replace(rest, params=rest.params | row.params, line=row.line or rest.line)
        for rest in kept
        for row in new.rows
    ]
    # Of several earlier runs that a new one stands for, it replaces the one with its very setting, or else the latest.
    same = {_setting(row): row.replaces for row in earlier if row.replaces}
    if same:
        rows = [replace(row, replaces=same.get(_setting(row), row.replaces)) for row in rows]
    return _checked(replace(new, rows=rows or new.rows))


def _without(row: Row, names: set[str], keeps_line: bool) -> Row:
    params = {name: value for name, value in row.params.items() if name not in names}
    inherited = [name for name in row.inherited or () if name not in names]
    return codec.replace(row, params=params, line=row.line if keeps_line else None, inherited=inherited or None)


def _setting(row: Row) -> object:
    return frozenset(row.params.items()), row.line, row.parent


def _checked(prepared: Prepared, drawn_later: Collection[str] | None = None) -> Prepared:
    spec, has_parents = prepared.spec, isinstance(prepared.spec, SweepSpec) and prepared.spec.after_each
    totals.check(spec, prepared.rows)
    if has_parents:
        inheritance.check_placeholders(spec, prepared.rows, drawn_later)
    else:
        inheritance.check_has_no_parent_placeholder(spec, prepared.rows)
    if isinstance(spec, SweepSpec):
        _check_ranking(spec, prepared)
    # The ids are not known yet, so the limits are applied again when a run starts.
    limits.check(spec, prepared.rows, spec.env, RunIdentity(1, 1, os.path.join(spec.cwd or "", RUN_DIRS, "1")))
    _check_paths(spec, prepared)
    return replace(prepared, remarks=[*prepared.remarks, *remarks.about(spec, _sampled(spec, prepared.rows))])


def _sampled(spec: RunSpec, rows: list[Row]) -> list[Row]:
    """The rows for the remarks. A child's have only the inherited parameters that its command names."""
    if not (rows and rows[0].parent):
        return rows
    placed = names_in(words_of(spec, rows[0].line))
    ends = rows if len(rows) <= 2 * MAX_ROWS else [*rows[:MAX_ROWS], *rows[-MAX_ROWS:]]
    return [_without(row, set(row.inherited or ()) - placed, keeps_line=True) for row in ends]


def _check_ranking(spec: SweepSpec, prepared: Prepared) -> None:
    for option, is_given in (("--early-stop", spec.early_stop), ("--search tpe", spec.search == "tpe")):
        if is_given and not (spec.minimize or spec.maximize):
            raise InvalidRequest(
                f"{option} needs the metric that ranks the runs: add --minimize NAME or --maximize NAME"
            )
    if spec.search == "tpe":
        if spec.after_each:
            raise InvalidRequest("--search tpe can't draw the runs of --after-each: use --search random, or a grid")
        drawn = set(prepared.space.names) if prepared.space else set()
        if any(row.line or row.params.keys() - drawn for row in prepared.rows):
            raise InvalidRequest(
                "--search tpe draws all of a run's parameters: give them with -p, and no table or lines"
            )
        if spec.skip_done:
            raise InvalidRequest("--skip-done can't know the trials of --search tpe: use --extend to draw more")


def _check_paths(spec: RunSpec, prepared: Prepared) -> None:
    """Refuses a value that the format of a placeholder in a path can't take, and runs that would share a directory."""
    for glob in spec.metrics_globs:
        for row in prepared.rows:
            path_of(glob, row)
    if spec.run_dir is not None:
        is_drawn_later = isinstance(spec, SweepSpec) and spec.search == "tpe"
        known = [row for row in prepared.rows if not row.parent or (row.parent_dir and not row.is_undrawn)]
        run_directory.check_apart(spec.run_dir, known, prepared.space if is_drawn_later else None)


def _plain(spec: RunSpec, rows: list[Row]) -> Prepared:
    return Prepared(_settled(spec), rows, named_env=_named_env(spec))


def _named_env(spec: RunSpec) -> tuple[str, ...]:
    return tuple(dict.fromkeys(spec.env if spec.env_templates is None else spec.env_templates))


def _settled(spec: S) -> S:
    texts = {name: spec.env.get(name, "") for name in _named_env(spec)}
    names = [name for name, text in texts.items() if PLACEHOLDER.search(text) or RUN_DIR_VARIABLE in text]
    return replace(spec, params_as=spec.params_as or "flags", env_templates=names)


def _prepare_sweep(
    spec: SweepSpec, key: str | None, earlier_space: SearchSpace | None = None, tried: Sequence[Row] = ()
) -> Prepared:
    sweep_file = None if spec.sweep_file is None else config.read(spec.sweep_file)
    notes: list[str] = []
    if sweep_file:
        spec, notes = request.applied(sweep_file, spec)
        spec.check()
    elif not (spec.params or spec.rows or spec.commands or earlier_space):
        raise InvalidRequest("a sweep needs params, rows, commands or sweep_file")
    elif spec.trials:
        spec = replace(spec, search=spec.search or "random")
    named_env, spec = _named_env(spec), _settled(spec)
    base = sweep_file.space if sweep_file else earlier_space
    known_names = base.names if base else ()

    if spec.search is None:
        if spec.seed is not None:
            raise InvalidRequest("--seed is for a search, with --trials. To give your program a seed, write -p seed=N")
        axes = _axes(spec, sweep_file)
        rows = grid.rows_of(spec, grid.points_of(axes, spec.trials), known_names)
        if spec.trials and spec.trials < grid.points_of(axes).count:
            notes.append(f"only the first {spec.trials:,} points of the grid are run, as run_cap or --trials says")
        return Prepared(spec, rows, notes, sweep_file=sweep_file, named_env=named_env)

    space = _space(spec, base)
    if not spec.trials:
        raise InvalidRequest("a search has no end of its own: say how many runs to draw with --trials N")
    seed = random.Random(key).randrange(10**9) if spec.seed is None else spec.seed
    points = _new_points(space, spec.trials, seed, tried)
    if points.count < spec.trials:
        notes.append(
            f"only {points.count:,} of the {spec.trials:,} trials are run, since the search has no more points: "
            "widen the values, or add a parameter such as -p 'seed=range[3]'"
        )
    rows = grid.rows_of(spec, points, known_names)
    return Prepared(replace(spec, seed=seed), rows, notes, space, seed, sweep_file, named_env)


def _new_points(space: SearchSpace, trials: int, seed: int, earlier: Sequence[Row]) -> grid.Points:
    """Draws the points of new trials. One is kept free for each earlier trial that is still to be drawn."""
    tried = search.settings_of(space, (row.params for row in earlier))
    reserved = sum(1 for row in earlier if row.is_undrawn)
    points, size = [], 0
    for point in itertools.islice(search.draws(space, seed, tried), reserved, reserved + trials):
        points.append(point)
        grid.check_size(size := size + sum(map(len, point)) + len(point))
    if not points:
        raise InvalidRequest("the sweep has every point of its search already: widen the values, or use `gpuq rerun`")
    return grid.Points(space.names, len(points), points)


def _axes(spec: SweepSpec, sweep_file: config.SweepFile | None) -> dict[str, Values]:
    given = {name: values.of_parameter(name, each) for name, each in spec.params.items()}
    return {
        name: given.get(name) or request.axis_of(each)
        for name, each in _dimensions(sweep_file.space if sweep_file else None).items()
    } | given


def _space(spec: SweepSpec, base: SearchSpace | None) -> SearchSpace:
    dimensions = _dimensions(base) | search.dimensions_of(spec.params)
    if not dimensions:
        raise InvalidRequest("a search draws the values of -p, and there is none")
    return SearchSpace(tuple(dimensions.values()))


def _dimensions(space: SearchSpace | None) -> dict[str, Dimension]:
    return {each.name: each for each in space.dimensions} if space else {}
