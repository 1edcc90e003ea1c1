"""What the runs of one request may add up to, however they are staged. Each total is known before the work is done."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps.grid import MAX_ROWS_BYTES
from gpuq.sweeps.placeholders import PLACEHOLDER
from gpuq.sweeps.template import env_templates_of
from gpuq.wire.requests import MAX_RUNS, RunSpec

# Over all runs, and beyond one for each parameter of each.
MAX_PLACEHOLDERS = 1_000_000
# Likewise, the characters of the values that go through a format, beyond each value once.
MAX_FORMATTED = 4_000_000
# --skip-done builds each command. A word costs it as much as some characters do.
MAX_COMPARED_BYTES = 256 * 2**20
_WORD_BYTES = 16


def rows_size(rows: Iterable[Row]) -> int:
    """Counts the characters of the rows' parameters and lines, and of their parents' directories."""
    return sum(
        len(row.line or "") + len(row.parent_dir or "") + sum(map(len, row.params)) + sum(map(len, row.params.values()))
        for row in rows
    )


def check_rows(count: int, size: int) -> None:
    if count > MAX_RUNS:
        raise InvalidRequest(f"that makes {count:,} runs, and one submit takes {MAX_RUNS:,} at most")
    if size > MAX_ROWS_BYTES:
        raise InvalidRequest("the runs' parameters add up to more than 64 MiB")


def check_crossed(first: Sequence[Row], second: Sequence[Row]) -> None:
    """Checks the size of the product of two sets of rows, before it is built."""
    check_rows(len(first) * len(second), rows_size(first) * len(second) + rows_size(second) * len(first))


def check(spec: RunSpec, rows: Sequence[Row]) -> None:
    """Refuses a request, as `prepare` has settled it, whose runs add up to too much."""
    size = rows_size(rows)
    check_rows(len(rows), size)
    count, formatted = _placeholder_totals(spec, rows)
    advice = "move them to a script, or submit fewer runs at once"
    if count > MAX_PLACEHOLDERS + sum(len(row.params) for row in rows):
        raise InvalidRequest(
            f"its {len(rows):,} runs have {count:,} placeholders together, and one submit fills in "
            f"{MAX_PLACEHOLDERS:,} beyond one for each parameter: {advice}"
        )
    if formatted > MAX_FORMATTED + size:
        raise InvalidRequest(
            f"its placeholders with a format read {formatted:,} characters together, and one submit formats "
            f"{MAX_FORMATTED:,} beyond each value once: {advice}"
        )
    if spec.skip_done and len(rows) * sum(len(word) + _WORD_BYTES for word in spec.command) > MAX_COMPARED_BYTES:
        raise InvalidRequest("--skip-done compares 256 MiB of commands at most: submit fewer runs at once")


@dataclass(frozen=True)
class _Placeholders:
    count: int
    with_format: Counter[str]  # by name

    @classmethod
    def of(cls, *texts: str) -> "_Placeholders":
        found = Counter((match["name"], match["format"]) for text in texts for match in PLACEHOLDER.finditer(text))
        with_format = Counter[str]()
        for (name, form), times in found.items():
            if form:
                with_format[name] += times
        return cls(found.total(), with_format)

    def formatted_characters(self, row: Row) -> int:
        if not self.with_format:
            return 0
        return sum(self.with_format[name] * len(value) for name, value in row.params.items())


def _placeholder_totals(spec: RunSpec, rows: Sequence[Row]) -> tuple[int, int]:
    """Counts the placeholders of all runs, and the characters that their formats read."""
    variables = env_templates_of(spec, spec.env).values()
    common = _Placeholders.of(*spec.command, *variables, *spec.metrics_globs, spec.name or "", spec.run_dir or "")
    of_line = functools.lru_cache(maxsize=1)(_Placeholders.of)
    # A variable that only mentions GPUQ_RUN_DIR is filled in for each run too.
    count, formatted = len(rows) * max(common.count, len(variables)), 0
    for row in rows:
        own = of_line(row.line or "")
        count += own.count
        formatted += common.formatted_characters(row) + own.formatted_characters(row)
    return count, formatted
