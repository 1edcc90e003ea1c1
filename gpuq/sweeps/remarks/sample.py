"""As much of a submit as remarks look at, so that they cost little for a sweep of any size."""

import itertools
from dataclasses import dataclass

from gpuq.model import Row
from gpuq.sweeps import template
from gpuq.sweeps.placeholders import Piece
from gpuq.wire.requests import RunSpec, SweepSpec

MAX_ROWS = 1000
MAX_NAMES = 200
MAX_LINE = 4000
MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class Sample:
    spec: RunSpec
    run_count: int
    values: dict[str, set[str]]  # by parameter
    lines: list[str]  # its shell lines, but for very long ones
    text: str  # the start of its command, or of its shell lines
    words: list[list[Piece]]  # the arguments of its command, or its shell lines
    placed: set[str]  # the names of their placeholders

    @classmethod
    def of(cls, spec: RunSpec, rows: list[Row]) -> "Sample":
        values: dict[str, set[str]] = {}
        # Rows from both ends, since the first parameter varies slowest.
        for row in [*rows[:MAX_ROWS], *rows[-MAX_ROWS:]]:
            for name, value in itertools.islice(row.params.items(), MAX_NAMES):
                values.setdefault(name, set()).add(value)
        values = dict(itertools.islice(values.items(), MAX_NAMES))
        lines = spec.commands[:MAX_ROWS] if isinstance(spec, SweepSpec) else []
        if spec.shell and not lines:
            lines = [" ".join(spec.command)]
        words = [word for line in lines for word in template.words_of(spec, line)] or template.words_of(spec, None)
        text = ("\n".join(lines) or " ".join(spec.command))[:MAX_CHARACTERS]
        lines = [line for line in lines if len(line) <= MAX_LINE]
        return cls(spec, len(rows), values, lines, text, words, template.names_in(words))

    @property
    def unplaced(self) -> list[str]:
        return [name for name in self.values if name not in self.placed]
