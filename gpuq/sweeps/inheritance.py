"""`--after-each`: what a child has from its parent."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.model import Row, StoredRun
from gpuq.sweeps import template, totals
from gpuq.sweeps.placeholders import pieces_of
from gpuq.sweeps.run_directory import identity_of
from gpuq.wire.requests import RunSpec


@dataclass(frozen=True)
class Parent:
    id: int
    params: dict[str, str]
    dir: str | None
    is_undrawn: bool = False

    @classmethod
    def of(cls, run: StoredRun) -> "Parent":
        return cls(run.id, run.row.params, identity_of(run).dir, bool(run.row.is_undrawn))


def own_part(row: Row) -> Row:
    """A child's row without anything of its parent's."""
    return Row(template.own_params(row), row.line)


def own_setting(row: Row) -> Hashable:
    """Equal for the children that do the same with their parents."""
    return frozenset(template.own_params(row).items()), row.line


def child_row(own: Row, parent: Parent) -> Row:
    return Row(
        parent.params | own.params,
        own.line,
        is_undrawn=parent.is_undrawn or None,
        parent=parent.id,
        parent_dir=parent.dir,
        inherited=[name for name in parent.params if name not in own.params] or None,
    )


def updated_row(row: Row, parent: Parent) -> Row:
    """A child's row, with what its parent has now."""
    new = child_row(own_part(row), parent)
    return replace(row, params=new.params, inherited=new.inherited, is_undrawn=new.is_undrawn, parent_dir=parent.dir)


def child_rows(own_rows: Sequence[Row], parents: Sequence[Parent]) -> list[Row]:
    """Each of a stage's own rows for each parent."""
    totals.check_rows(len(own_rows) * len(parents), len(parents) * totals.rows_size(own_rows))
    inherited = totals.rows_size(Row(parent.params, parent.dir) for parent in parents)
    totals.check_rows(0, len(own_rows) * inherited)
    return [child_row(own, parent) for parent in parents for own in own_rows]


def check_placeholders(spec: RunSpec, rows: Sequence[Row], drawn_later: Iterable[str] | None = None) -> None:
    """Refuses a placeholder that would stay as it is in some child.

    `drawn_later` has the parameters that undrawn parents will have. Without it their children are not checked.
    """
    texts = [spec.name or "", spec.run_dir or "", *spec.metrics_globs]
    texts += template.env_templates_of(spec, spec.env).values()
    common, later = template.names_in(map(pieces_of, texts)), frozenset(drawn_later or ())
    by_line: dict[str | None, set[str]] = {}
    for row in rows:
        if row.line not in by_line:
            by_line[row.line] = _parameter_names(common | template.names_in(template.words_of(spec, row.line)))
        missing = by_line[row.line].difference(row.params)
        if row.is_undrawn:
            missing = set() if drawn_later is None else missing - later
        if missing:
            raise InvalidRequest(_refusal(min(missing), row, rows, later))


def check_has_no_parent_placeholder(spec: RunSpec, rows: Sequence[Row]) -> None:
    texts = {*spec.command, spec.name or "", spec.run_dir or "", *(row.line or "" for row in rows)}
    texts.update(spec.metrics_globs, template.env_templates_of(spec, spec.env).values())
    suspects = [text for text in texts if "{gpuq.parent." in text] if spec.has_placeholders else []
    if names := template.names_in(map(pieces_of, suspects)).intersection(template.PARENT_NAMES):
        raise InvalidRequest(f"{{{min(names)}}} is for a run that has a parent: add --after-each SWEEP")


def _parameter_names(names: set[str]) -> set[str]:
    """Leaves out gpuq's own names, and numbers, as in the pattern `a{3}`."""
    return {name for name in names if not name.isdecimal()}.difference(template.OWN_NAMES, template.PARENT_NAMES)


def _refusal(name: str, row: Row, rows: Sequence[Row], drawn_later: frozenset[str]) -> str:
    known = sorted(drawn_later.union(*(each.params for each in rows)))
    if name in known:
        return f"{{{name}}} is a parameter of only some of the parents: run {row.parent} does not have it"
    offered = some([f"{{{each}}}" for each in (*template.PARENT_NAMES, *known)], 20)
    return f"no parent has {{{name}}}: there are {offered}. Braces that are meant as text belong in a script"
