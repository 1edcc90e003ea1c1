"""A sweep's rows: its commands, times its table, times the points of its grid or search."""

import itertools
import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps import template
from gpuq.sweeps.placeholders import NAME, PLACEHOLDER, PLAIN_NAME, name_in
from gpuq.sweeps.values import Values, as_text
from gpuq.wire.requests import MAX_RUNS, SweepSpec

MAX_ROWS_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Points:
    """Settings of the parameters. Their number is known before any is made."""

    names: tuple[str, ...]
    count: int
    each: Iterable[tuple[str, ...]]


def points_of(axes: Mapping[str, Values], most: int | None = None) -> Points:
    """The whole grid, or its first points."""
    count = math.prod(axis.count for axis in axes.values())
    count = min(count, most or count)

    def each() -> Iterator[tuple[str, ...]]:
        points = itertools.product(*(itertools.islice(axis, count) for axis in axes.values()))
        yield from itertools.islice(points, count)

    return Points(tuple(axes), count, each())


def rows_of(spec: SweepSpec, points: Points, known_names: Container[str] = ()) -> list[Row]:
    """Builds the sweep's rows. `known_names`, from a sweep file or a search, need not be names that -p takes."""
    count = (len(spec.commands) or 1) * (len(spec.rows) or 1) * points.count
    if count > MAX_RUNS:
        runs = f"{count:,}" if count < 10**18 else "over 10^18"
        raise InvalidRequest(f"the sweep has {runs} runs, and one submit takes {MAX_RUNS:,} at most")
    table = [{name: as_text(value) for name, value in row.items()} for row in spec.rows] or [{}]
    lines: list[str | None] = [*spec.commands] or [None]
    _check_names(points.names, table, spec, known_names)

    size = sum(map(len, spec.commands)) * (count // len(lines)) + sum(map(len, points.names)) * count
    size += sum(len(name) + len(value) for row in table for name, value in row.items()) * (count // len(table))
    settings = []
    for point in points.each:
        size += sum(map(len, point)) * (count // points.count)
        check_size(size)
        settings.append(point)
    return [
        Row({**row, **dict(zip(points.names, point, strict=True))}, line)
        for line, row, point in itertools.product(lines, table, settings)
    ]


def check_size(size: int) -> None:
    if size > MAX_ROWS_BYTES:
        raise InvalidRequest("the sweep's parameters add up to more than 64 MiB")


def _check_names(
    axes: tuple[str, ...], table: list[dict[str, str]], spec: SweepSpec, known_names: Container[str]
) -> None:
    columns = dict.fromkeys(name for row in table for name in row)
    found = list(PLACEHOLDER.finditer(" ".join([*spec.command, *spec.commands, spec.name or ""])))
    placed = set(map(name_in, found))
    unknown = {name_in(match) for match in found if not match["format"]} - {*axes, *columns}
    by_folded_case = {name.casefold(): name for name in unknown}
    for name in [*axes, *columns]:
        if not (NAME.fullmatch(name) or name in known_names or name in placed):
            raise InvalidRequest(f"{name[:100]!r} can't name a parameter: use letters, digits and _ . - /")
        _check_name(name, spec, name in placed)
        if name not in placed and (meant := by_folded_case.get(name.casefold())):
            raise InvalidRequest(f"parameter {name!r} and the placeholder {{{meant}}} differ in case: spell them alike")
    for name in columns:
        if name in axes:
            raise InvalidRequest(f"parameter {name!r} is in both the grid and the rows")
        if name in placed:
            for number, row in enumerate(table, 1):
                if name not in row:
                    raise InvalidRequest(f"row {number} has no value for {{{name}}}")


def _check_name(name: str, spec: SweepSpec, is_placed: bool) -> None:
    if not (0 < len(name) <= 100 and name.isprintable()) or not set(name).isdisjoint("={}"):
        raise InvalidRequest(f"{name[:100]!r} can't name a parameter: use up to 100 characters, and none of = {{ }}")
    if name in template.OWN_NAMES:
        raise InvalidRequest(f"{name!r} can't name a parameter: gpuq fills in {{{name}}} itself")
    if is_placed or spec.params_as in ("hydra", "none"):
        return
    if NAME.fullmatch(name) and not PLAIN_NAME.fullmatch(name):
        raise InvalidRequest(f"{name!r} is spelled as an override of Hydra's: add --params-as hydra")
    if spec.params_as == "env" and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InvalidRequest(f"{name!r} can't name a variable: with --params-as env, use letters, digits and _")
