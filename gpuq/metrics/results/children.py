"""The metrics of a run's children, as part of its own row."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gpuq.views import Run


@dataclass(frozen=True)
class Child:
    """A descendant that has completed."""

    id: int
    parent: int
    stage: int  # the sweep that it is in, or is a rerun of
    name: str | None  # of its stage, if that has one for all of its runs
    own_params: tuple[tuple[str, str], ...]
    metrics: Mapping[str, float | None]


@dataclass(frozen=True)
class _Source:
    """What gives a table some of its columns: a stage, with the parameters that are its own or an earlier stage's."""

    stage: int
    params: tuple[tuple[str, str], ...]


def with_children(runs: list[Run], children: Iterable[Child]) -> list[Run]:
    """Adds to each run's metrics those of its descendants. Of a child that was rerun, the latest counts."""
    by_parent: dict[int, dict[_Source, Child]] = {}
    stage_names: dict[int, str | None] = {}
    for child in sorted(children, key=lambda each: each.id):
        by_parent.setdefault(child.parent, {})[_Source(child.stage, child.own_params)] = child
        stage_names[child.stage] = child.name
    if not by_parent:
        return runs
    found = {run.id: _descendants(by_parent, run.id, ()) for run in runs}
    pairs = {(source, name) for each in found.values() for source, child in each.items() for name in child.metrics}
    taken = {name for run in runs for name in (*run.metrics, *run.params)}
    titles = _titles(pairs, taken, stage_names)
    return [_merged(run, found[run.id], titles) for run in runs]


def _descendants(
    by_parent: dict[int, dict[_Source, Child]], parent: int, params: tuple[tuple[str, str], ...]
) -> dict[_Source, Child]:
    found = {}
    for source, child in by_parent.get(parent, {}).items():
        found[_Source(source.stage, params + source.params)] = child
        found |= _descendants(by_parent, child.id, params + source.params)
    return found


def _titles(
    pairs: set[tuple[_Source, str]], taken: set[str], stage_names: dict[int, str | None]
) -> dict[tuple[_Source, str], str]:
    """A metric keeps its name where that is unique. Otherwise its stage comes before it, as in `eval/loss`."""
    uses, name_uses = Counter(name for _, name in pairs), Counter(stage_names.values())
    settings = Counter(source.stage for source in {source for source, _ in pairs})
    titles = {}
    for source, name in pairs:
        stage = stage_names[source.stage]
        parts = [stage if stage and name_uses[stage] == 1 else f"sweep{source.stage}"]
        parts += [value for _, value in source.params] if settings[source.stage] > 1 else []
        title = name if uses[name] == 1 and name not in taken else "/".join([*parts, name])
        titles[source, name] = title
    clashes = Counter([*titles.values(), *taken])
    return {key: title if clashes[title] == 1 else _full_title(*key) for key, title in titles.items()}


def _full_title(source: _Source, name: str) -> str:
    return "/".join([f"sweep{source.stage}", *(f"{key}={value}" for key, value in source.params), f"child.{name}"])


def _merged(run: Run, children: dict[_Source, Child], titles: dict[tuple[_Source, str], str]) -> Run:
    added = {titles[source, name]: value for source, each in children.items() for name, value in each.metrics.items()}
    # They come first, since a narrow table leaves out its last columns.
    at_best = added | run.metrics_at_best if run.metrics_at_best else {}
    return replace(run, metrics=added | run.metrics, metrics_at_best=at_best) if added else run
