"""A comparison as a table of text, for a terminal or a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuq.base.text import count, id_ranges, some
from gpuq.base.units import show_number
from gpuq.metrics.results.rows import flaw_of, metrics_of, shown_state
from gpuq.views import Comparison, Run, RunGroup, Spread

PLUS_MINUS = "±"


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    is_number: bool = False
    is_metric: bool = False


def columns_of(found: Comparison, at: str | None) -> list[Column]:
    """The table's columns, without those that are empty throughout."""
    columns = _of_runs(found, at) if found.groups is None else _of_groups(found, found.groups, at)
    return [column for column in columns if any(column.cells)]


def notes_of(found: Comparison) -> list[str]:
    """What the means leave out, and why."""
    runs, by_flaw = {run.id: run for run in found.runs}, dict[str, list[int]]()
    for group in found.groups or ():
        for run in map(runs.__getitem__, group.left_out):
            has_value = found.metric is None or run.objective_metric or found.metric in run.metrics
            by_flaw.setdefault(flaw_of(run) or ("run again" if has_value else f"no {found.metric}"), []).append(run.id)
    if not by_flaw:
        return []
    parts = [f"{some(id_ranges(ids), 12, ',')} ({flaw})" for flaw, ids in by_flaw.items()]
    return [f"left out of the means: {count(sum(map(len, by_flaw.values())), 'run')}: {'; '.join(parts)}"]


def names_in(mappings: Sequence[Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(name for mapping in mappings for name in mapping))


def differing(params: Sequence[Mapping[str, str]]) -> list[str]:
    names = names_in(params)
    return [name for name in names if any(each.get(name) != params[0].get(name) for each in params)] or names


def _of_runs(found: Comparison, at: str | None) -> list[Column]:
    runs = found.runs
    rows, alike = [metrics_of(run, at) for run in runs], _differing_only_in_command(runs)
    columns = [
        Column("ID", [str(run.id) for run in runs], is_number=True),
        Column("STATE", [flaw_of(run) or shown_state(run) for run in runs]),
        _if_differing("SWEEP", [str(run.sweep or "") for run in runs]),
        Column("PARENT", [str(run.parent or "") for run in runs], is_number=True),
        Column("REPLACES", [str(run.replaces or "") for run in runs], is_number=True),
        _if_differing("CODE", [run.code or "" for run in runs]),
        Column("NAME", ["" if run.params and run.id not in alike else _label(run) for run in runs]),
        *_parameters([run.params for run in runs]),
    ]
    if found.metric:
        has_value = (value is not None or run.diverged for run, value in zip(runs, found.objectives, strict=True))
        cells = [show_number(value) if has else "" for value, has in zip(found.objectives, has_value, strict=True)]
        columns.append(_metric(f"{found.rank_by} {found.metric}", cells))
    for name in _other_metrics(found, rows, at):
        columns.append(_metric(name, [show_number(row[name]) if name in row else "" for row in rows]))
    return columns


def _of_groups(found: Comparison, groups: list[RunGroup], at: str | None) -> list[Column]:
    runs, alike = {run.id: run for run in found.runs}, _differing_only_in_command(found.runs)
    firsts = [runs[min([*group.run_ids, *group.left_out])] for group in groups]
    columns = [
        Column("RUNS", [",".join(id_ranges(group.run_ids)) for group in groups]),
        Column("N", [str(group.n) for group in groups], is_number=True),
        Column("LEFT OUT", [_flaws([runs[run] for run in group.left_out]) for group in groups]),
        _if_differing("CODE", [group.code or "" for group in groups]),
        Column("NAME", [_label(run) if run.id in alike else "" for run in firsts]),
        *_parameters([group.params for group in groups]),
    ]
    if found.metric:
        columns.append(_metric(f"{found.rank_by} {found.metric}", [_spread(each.objective) for each in groups]))
    for name in _other_metrics(found, [group.metrics for group in groups], at):
        columns.append(_metric(name, [_spread(each.metrics.get(name), each.fewer.get(name)) for each in groups]))
    return columns


def _other_metrics(found: Comparison, rows: Sequence[Mapping[str, object]], at: str | None) -> list[str]:
    """The metrics after the objective. The ranking metric is one if the rows are of another step than that."""
    names = [name for name in names_in(rows) if name != found.metric or at not in (None, found.rank_by)]
    return sorted(names, key=lambda name: (name != found.ranked_by, name != found.metric))


def _metric(title: str, cells: list[str]) -> Column:
    return Column(title, cells, is_number=True, is_metric=True)


def _parameters(params: list[dict[str, str]]) -> list[Column]:
    return [Column(name, [each.get(name, "") for each in params]) for name in differing(params)]


def _if_differing(title: str, cells: list[str]) -> Column:
    return Column(title, cells if len(set(cells)) > 1 else [""] * len(cells))


def _spread(spread: Spread | None, fewer: int | None = None) -> str:
    if spread is None:
        return ""
    deviation = "" if spread.std is None else f" {PLUS_MINUS} {spread.std:.2g}"
    return show_number(spread.mean) + deviation + (f" (n={fewer})" if fewer else "")


def _flaws(left_out: list[Run]) -> str:
    flaws = [flaw.rpartition(" ")[2] for run in left_out if (flaw := flaw_of(run))]
    return ", ".join(f"{flaws.count(flaw)} {flaw}" for flaw in dict.fromkeys(flaws))


def _differing_only_in_command(runs: list[Run]) -> set[int]:
    """The runs that have the parameters of another and not its command, as in a sweep of several commands."""
    alike: dict[frozenset[tuple[str, str]], list[Run]] = {}
    for run in runs:
        if run.params:
            alike.setdefault(frozenset(run.params.items()), []).append(run)
    mixed = [each for each in alike.values() if len({_without_directory(run) for run in each}) > 1]
    return {run.id for each in mixed for run in each}


def _without_directory(run: Run) -> tuple[str, ...]:
    """A run's command without its own directory, in which a rerun differs too. Children differ in their parents'."""
    return () if run.parent else tuple(word.replace(run.dir, "") if run.dir else word for word in run.command)


def _label(run: Run) -> str:
    is_shell_line = len(run.command) == 3 and run.command[:2] == ["sh", "-c"]
    return (run.name or (run.command[2] if is_shell_line else " ".join(run.command)))[:500]
