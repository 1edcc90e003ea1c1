"""Whether a run can start once its placeholders are filled in. Sizes are added up, and no command is built."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gpuq.base.text import MAX_SHOWN_NAME, byte_length
from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps import passing
from gpuq.sweeps.placeholders import Piece, pieces_of
from gpuq.sweeps.template import (
    RunIdentity,
    Template,
    env_templates_of,
    is_shell,
    names_in,
    own_params,
    values_of,
    words_of,
)
from gpuq.wire.body import MAX_ARGUMENT_BYTES, check_argument
from gpuq.wire.requests import MAX_COMMAND_BYTES


@dataclass(frozen=True)
class _Word:
    """One argument or variable of a template."""

    fixed_bytes: int
    placeholders: frozenset[tuple[Piece, int]]  # each with how often it stands there

    @classmethod
    def of(cls, pieces: Iterable[Piece]) -> "_Word":
        counts = Counter(pieces)
        fixed = sum(byte_length(piece.text) * times for piece, times in counts.items() if not piece.name)
        return cls(fixed, frozenset((piece, times) for piece, times in counts.items() if piece.name))

    def size(self, values: dict[str, str]) -> int:
        return self.fixed_bytes + sum(byte_length(piece.filled(values)) * times for piece, times in self.placeholders)


class _Command:
    """The sizes of a template's command, measured once for all of its rows."""

    def __init__(self, template: Template, line: str | None) -> None:
        words = words_of(template, line)
        self._is_shell = is_shell(template, line)
        self._first_word = words[0] if words else []
        measured = {_Word.of(word) for word in words}
        longest_plain = _Word(max((word.fixed_bytes for word in measured), default=0), frozenset())
        self._distinct_words = {word for word in measured if word.placeholders} | {longest_plain}
        self._whole = _Word.of(piece for word in words for piece in word)
        self._word_count = len(words)
        self.placed = names_in(words)

    def check(self, values: dict[str, str], appended: list[str]) -> None:
        size = self._whole.size(values)
        if self._is_shell:
            check_argument("its shell line", size + byte_length(passing.in_shell(appended)))
            return
        total = size + self._word_count + byte_length("".join(appended)) + len(appended)
        if total > MAX_COMMAND_BYTES:
            raise InvalidRequest(f"its command has {total:,} bytes, and may have 1 MiB")
        if total > MAX_ARGUMENT_BYTES:
            sizes = [*(word.size(values) for word in self._distinct_words), *map(byte_length, appended)]
            check_argument("an argument", max(sizes))
        if not any(piece.filled(values) for piece in self._first_word):
            raise InvalidRequest("its program's name is empty")


class _Environment:
    def __init__(self, template: Template, env: Mapping[str, str]) -> None:
        texts = env_templates_of(template, env)
        self._templates = {name: _Word.of(pieces_of(text)) for name, text in texts.items()}
        self._fixed_bytes = sum(byte_length(name + value) for name, value in env.items() if name not in texts)

    def check(self, values: dict[str, str], added: dict[str, str]) -> None:
        sizes = {name: word.size(values) for name, word in self._templates.items()}
        sizes |= {name: byte_length(value) for name, value in added.items()}
        total = self._fixed_bytes
        for name, size in sizes.items():
            check_argument(f"the variable {name[:40]}", byte_length(f"{name}=") + size)
            total += byte_length(name) + size
        if sizes and total > MAX_COMMAND_BYTES:
            raise InvalidRequest(f"its environment has {total:,} bytes, and may have 1 MiB")


def check(template: Template, rows: list[Row], env: Mapping[str, str], run: RunIdentity | None = None) -> None:
    """Refuses a run that is too large to start, or has a value that can't be formatted or quoted where it stands."""
    if not template.has_placeholders:
        return
    command_for = functools.lru_cache(maxsize=1)(functools.partial(_Command, template))
    environment = _Environment(template, env)
    name_pieces = pieces_of(template.name or "")
    for number, row in enumerate(rows, 1):
        command, values = command_for(row.line), values_of(template, row, run)
        unplaced = {name: value for name, value in own_params(row).items() if name not in command.placed}
        try:
            command.check(values, passing.arguments(unplaced, template.params_as))
            environment.check(values, unplaced if template.params_as == "env" else {})
            if sum(len(piece.filled(values)) for piece in name_pieces) > MAX_SHOWN_NAME:
                raise InvalidRequest(f"its name has over {MAX_SHOWN_NAME:,} characters")
        except InvalidRequest as error:
            which = f"run {number:,} of the sweep" if len(rows) > 1 else "the run"
            raise InvalidRequest(f"{which}, with its parameters filled in: {error}") from None
