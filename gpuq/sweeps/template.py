"""A run's command, name and variables, from its submission's template and its own parameters.

Only the template and the parameters are stored, so these rules belong to the store's format.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from gpuq.base.text import MAX_SHOWN_COMMAND, shown_command, shown_name, shown_text
from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps import passing
from gpuq.sweeps.placeholders import Piece, pieces_of, shell_pieces_of
from gpuq.views.codes import ParamsAs

OWN_NAMES = ("gpuq.id", "gpuq.sweep", "gpuq.dir")
PARENT_NAMES = ("gpuq.parent.dir", "gpuq.parent.id")
MAX_PATH = 4096
RUN_DIR_VARIABLE = "GPUQ_RUN_DIR"


class Template(Protocol):
    """The options that shape a run's command: those that are stored, or those of a request after `prepare`."""

    @property
    def command(self) -> Sequence[str]: ...

    @property
    def name(self) -> str | None: ...

    @property
    def shell(self) -> bool: ...

    @property
    def has_placeholders(self) -> bool:
        """Whether parameters apply to the command at all."""

    @property
    def params_as(self) -> ParamsAs | None:
        """How parameters with no placeholder are passed. None means `flags`."""

    @property
    def env_templates(self) -> Sequence[str] | None:
        """The variables in which placeholders apply. The others were inherited from the submitter."""


@dataclass(frozen=True)
class RunIdentity:
    """What `{gpuq.id}`, `{gpuq.sweep}` and `{gpuq.dir}` stand for. Without one, they stay as they are written."""

    id: int
    sweep: int | None = None
    dir: str | None = None


def command_of(template: Template, row: Row, run: RunIdentity | None = None) -> list[str]:
    return ["".join(word) for word in _filled_words(template, row, run)]


def line_of(template: Template, row: Row, env: Mapping[str, str]) -> str:
    """A run's command as one would type it, with the variables that are its own."""
    argv, own = command_of(template, row), env_of(template, row, env_templates_of(template, env))
    variables = [f"{name}={shlex.quote(value)}" for name, value in own.items()]
    if not is_shell(template, row.line):
        return " ".join([*variables, shlex.join(argv)])
    return f"export {' '.join(variables)}; {argv[2]}" if variables else argv[2]


def shown_command_of(
    template: Template, row: Row, run: RunIdentity | None = None, most: int = MAX_SHOWN_COMMAND
) -> list[str]:
    """The command for listings. It refuses nothing, and fills in no more than `most` characters."""
    typed = "".join(template.command)
    if template.has_placeholders and not is_shell(template, row.line) and "{" not in typed:  # the usual, and quick
        words = [*template.command, *passing.arguments(own_params(row), template.params_as)]
        return words if len(" ".join(words)) <= most else shown_command(words, most)
    try:
        return shown_command(_filled_words(template, row, run), most)
    except InvalidRequest:  # the directory can't be quoted where it stands, which the run says when it starts
        return shown_command(_filled_words(template, row, None), most)


def name_of(template: Template, row: Row, run: RunIdentity | None = None) -> str | None:
    """The run's name, cut to a bounded length. It refuses nothing, whatever the store holds."""
    if not template.name:
        return template.name
    # Others see a name, with no directory in it.
    values = values_of(template, row if not row.parent or (run and run.dir) else replace(row, parent_dir=None), run)
    try:
        return shown_name(piece.filled(values) for piece in pieces_of(template.name))
    except InvalidRequest:  # a format can't take the run's id or directory, which the run says when it starts
        return shown_name(template.name)


def env_of(template: Template, row: Row, env: Mapping[str, str], run: RunIdentity | None = None) -> dict[str, str]:
    """The submission's variables `env` as this run sees them."""
    filled = {name: text_of(text, row, run) for name, text in env_templates_of(template, env).items()}
    if template.params_as == "env" and template.has_placeholders:
        filled |= unplaced(row, words_of(template, row.line))
    return {**env, **filled}


def text_of(text: str, row: Row, run: RunIdentity | None = None) -> str:
    """Fills in the placeholders of any other text."""
    return "".join(_filled_pieces(text, row, run))


def path_of(text: str, row: Row, run: RunIdentity | None = None) -> str:
    """Fills in a path or a glob. One that grows too long is refused before it is built."""
    path = shown_text(_filled_pieces(text, row, run), MAX_PATH)
    if len(path) > MAX_PATH:
        raise InvalidRequest(f"a path has over {MAX_PATH:,} characters once its placeholders are filled in")
    return path


def _filled_pieces(text: str, row: Row, run: RunIdentity | None) -> Iterator[str]:
    values = row.params | _own_values(row, run)
    return (piece.filled(values) for piece in pieces_of(text))


def names_run_dir(template: Template, rows: Iterable[Row], env: Mapping[str, str]) -> bool:
    """Whether the submit has `{gpuq.dir}`, or mentions GPUQ_RUN_DIR."""
    texts = {*template.command, template.name or "", *env_templates_of(template, env).values()}
    values: set[str] = set()
    for row in rows:
        texts.add(row.line or "")
        values.update(row.params.values())
    if any(RUN_DIR_VARIABLE in text for text in texts | values):
        return True
    if not template.has_placeholders:
        return False
    return "gpuq.dir" in names_in(pieces_of(text) for text in texts if "{gpuq.dir" in text)


def values_of(template: Template, row: Row, run: RunIdentity | None) -> dict[str, str]:
    """What each placeholder stands for."""
    if not template.has_placeholders:
        return {}
    return row.params | _own_values(row, run) if run or row.parent else row.params


def is_shell(template: Template, line: str | None) -> bool:
    return template.shell or line is not None


def words_of(template: Template, line: str | None) -> list[list[Piece]]:
    """The template's arguments. A shell line is one."""
    if is_shell(template, line):
        return [shell_pieces_of(_shell_line(template, line))]
    return [pieces_of(word) for word in template.command]


def env_templates_of(template: Template, env: Mapping[str, str]) -> dict[str, str]:
    names = template.env_templates if template.has_placeholders else None
    return {name: env[name] for name in names or () if name in env}


def names_in(words: Iterable[list[Piece]]) -> set[str]:
    return {piece.name for word in words for piece in word if piece.name}


def own_params(row: Row) -> dict[str, str]:
    """A run's parameters without those of its parent, which reach it only through placeholders."""
    if not row.inherited:
        return row.params
    inherited = set(row.inherited)
    return {name: value for name, value in row.params.items() if name not in inherited}


def unplaced(row: Row, words: list[list[Piece]]) -> dict[str, str]:
    """Its own parameters that have no placeholder in the command."""
    placed = names_in(words)
    return {name: value for name, value in own_params(row).items() if name not in placed}


def _own_values(row: Row, run: RunIdentity | None) -> dict[str, str]:
    """What gpuq's own placeholders stand for, as far as that is known."""
    values = {"gpuq.id": str(run.id), "gpuq.sweep": str(run.sweep or 0)} if run else {}
    if run and run.dir is not None:
        values["gpuq.dir"] = run.dir
    if row.parent:
        values["gpuq.parent.id"] = str(row.parent)
    if row.parent_dir is not None:
        values["gpuq.parent.dir"] = row.parent_dir
    return values


def _shell_line(template: Template, line: str | None) -> str:
    return " ".join(template.command) if line is None else line


def _filled_words(template: Template, row: Row, run: RunIdentity | None) -> Iterator[Iterable[str]]:
    """Each argument, whole or in pieces that are made only as they are asked for."""
    values = values_of(template, row, run)
    if not values:
        plain = ["sh", "-c", _shell_line(template, row.line)] if is_shell(template, row.line) else template.command
        yield from plain
        return
    words = words_of(template, row.line)
    appended = passing.arguments(unplaced(row, words), template.params_as)
    if is_shell(template, row.line):
        *pieces, last = words[0]
        if appended:
            last = Piece(last.text.rstrip() + passing.in_shell(appended))
        yield from ("sh", "-c", (piece.filled(values) for piece in [*pieces, last]))
        return
    for word in words:
        if len(word) == 1:
            yield from word[0].words(values)
        else:
            yield (piece.filled(values) for piece in word)
    yield from appended
