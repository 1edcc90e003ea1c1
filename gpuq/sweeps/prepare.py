"""From a request to its runs: the one way in, for the service and for a dry run."""

import os
import random
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.model.search import Dimension, SearchSpace
from gpuq.sweeps import grid, limits, remarks, search, values
from gpuq.sweeps.placeholders import PLACEHOLDER
from gpuq.sweeps.template import RUN_DIR_VARIABLE, RunIdentity, path_of
from gpuq.sweeps.values import Values
from gpuq.sweeps.wandb import config, request
from gpuq.wire.requests import MAX_RUNS, RUN_DIRS, RunSpec, SweepSpec

S = TypeVar("S", bound=RunSpec)


@dataclass(frozen=True)
class Prepared:
    spec: RunSpec  # with what was left open settled, and what its sweep file says laid under it
    rows: list[Row]
    remarks: list[str] = field(default_factory=list)
    space: SearchSpace | None = None  # of a search
    seed: int | None = None  # of a search
    sweep_file: config.SweepFile | None = None


def prepare(spec: RunSpec, key: str | None = None) -> Prepared:
    """For a request that has passed its own `check`. With the same `key`, a seed that is drawn is the same."""
    return _checked(_prepare_sweep(spec, key) if isinstance(spec, SweepSpec) else Prepared(_settled(spec), [Row()]))


def prepare_like(spec: SweepSpec, earlier: list[Row], space: SearchSpace | None, key: str | None) -> Prepared:
    """More runs like earlier ones. Each parameter that the request gives no values for keeps those that it had."""
    if not (spec.params or spec.rows or spec.commands or spec.sweep_file or spec.trials):
        rows = [replace(row, line=None) for row in earlier] if spec.command else earlier
        return _checked(Prepared(_settled(spec), rows))
    new = _prepare_sweep(spec, key, space, earlier if spec.extend else ())
    given = {name for row in new.rows for name in row.params}
    kept = {
        (
            tuple(item for item in row.params.items() if item[0] not in given),
            None if spec.command or spec.commands else row.line,
        ): row.replaces
        for row in earlier
        if not row.is_undrawn
    }
    if len(kept) * len(new.rows) > MAX_RUNS:
        raise InvalidRequest(
            f"that makes {len(kept) * len(new.rows):,} runs, and one submit takes {MAX_RUNS:,} at most"
        )
    rows = [
        Row(dict(params) | row.params, row.line or line, replaces=replaces)
        for (params, line), replaces in kept.items()
        for row in new.rows
    ]
    # Of several earlier runs that a new one stands for, it replaces the one with its very setting, or else the latest.
    same = {_setting(row): row.replaces for row in earlier if row.replaces}
    if same:
        rows = [replace(row, replaces=same.get(_setting(row), row.replaces)) for row in rows]
    return _checked(replace(new, rows=rows or new.rows))


def _setting(row: Row) -> object:
    return frozenset(row.params.items()), row.line


def _checked(prepared: Prepared) -> Prepared:
    spec = prepared.spec
    if isinstance(spec, SweepSpec):
        _check_ranking(spec, prepared)
    # The ids are not known yet, so the limits are applied again when a run starts.
    limits.check(spec, prepared.rows, spec.env, RunIdentity(1, 1, os.path.join(spec.cwd or "", RUN_DIRS, "1")))
    found = [*remarks.about(spec, prepared.rows), *_about_run_dir(spec, prepared.rows)]
    return replace(prepared, remarks=[*prepared.remarks, *found])


def _check_ranking(spec: SweepSpec, prepared: Prepared) -> None:
    for option, is_given in (("--early-stop", spec.early_stop), ("--search tpe", spec.search == "tpe")):
        if is_given and not (spec.minimize or spec.maximize):
            raise InvalidRequest(
                f"{option} needs the metric that ranks the runs: add --minimize NAME or --maximize NAME"
            )
    if spec.search == "tpe":
        drawn = {dimension.name for dimension in prepared.space.dimensions} if prepared.space else set()
        if any(row.line or row.params.keys() - drawn for row in prepared.rows):
            raise InvalidRequest(
                "--search tpe draws all of a run's parameters: give them with -p, and no table or lines"
            )
        if spec.skip_done:
            raise InvalidRequest("--skip-done can't know the trials of --search tpe: use --extend to draw more")


def _about_run_dir(spec: RunSpec, rows: list[Row]) -> list[str]:
    """Also refuses a value that the format of a placeholder in a path can't take."""
    for glob in spec.metrics_globs:
        for row in rows:
            path_of(glob, row)
    if spec.run_dir is None:
        return []
    paths = {path_of(spec.run_dir, row, RunIdentity(number, 1)) for number, row in enumerate(rows)}
    if len(paths) == len(rows):
        return []
    return ["some runs share their --run-dir, and so their outputs and metrics: add {gpuq.id} to it"]


def _settled(spec: S) -> S:
    given = spec.env if spec.env_templates is None else spec.env_templates
    texts = {name: spec.env.get(name, "") for name in given}
    names = [name for name, text in texts.items() if PLACEHOLDER.search(text) or RUN_DIR_VARIABLE in text]
    return replace(spec, params_as=spec.params_as or "flags", env_templates=names)


def _prepare_sweep(
    spec: SweepSpec, key: str | None, earlier_space: SearchSpace | None = None, tried: Iterable[Row] = ()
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
    spec = _settled(spec)

    if spec.search is None:
        if spec.seed is not None:
            raise InvalidRequest("--seed is for a search, with --trials. To give your program a seed, write -p seed=N")
        axes = _axes(spec, sweep_file)
        rows = grid.rows_of(spec, grid.points_of(axes, spec.trials))
        if spec.trials and spec.trials < grid.points_of(axes).count:
            notes.append(f"only the first {spec.trials:,} points of the grid are run, as run_cap or --trials says")
        return Prepared(spec, rows, notes, sweep_file=sweep_file)

    space = _space(spec, sweep_file.space if sweep_file else earlier_space)
    if not spec.trials:
        raise InvalidRequest("a search has no end of its own: say how many runs to draw with --trials N")
    seed = random.Random(key).randrange(10**9) if spec.seed is None else spec.seed
    rows = grid.rows_of(spec, search.points_of(space, spec.trials, seed, (row.params for row in tried)))
    if (distinct := len({tuple(row.params.values()) for row in rows[: spec.trials]})) < spec.trials:
        notes.append(f"only {distinct:,} of the {spec.trials:,} trials differ: draw fewer, or widen the values")
    return Prepared(replace(spec, seed=seed), rows, notes, space, seed, sweep_file)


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
