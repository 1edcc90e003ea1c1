"""Rewriting a command that format 1 stored, so that today's placeholder rules make of it what format 1's did.

Format 1 knew only `{NAME}`, also after a `$`, and passed every other parameter as `--NAME VALUE` in two words.
Few commands need a change. Their parameters stay placeholders, so a rerun with other values still gets those.
"""

import json
import re
import shlex
from typing import Any

from gpuq.base import codec
from gpuq.store.migrations.steps import Json, read_hashes
from gpuq.sweeps.passing import looks_like_an_option
from gpuq.sweeps.placeholders import PLACEHOLDER, PLAIN_NAME, name_in, pieces_of, shell_pieces_of

_OWN_NAMES = ("gpuq.id", "gpuq.sweep", "gpuq.dir")
# Placeholders have no escape. So a character that today's rules would misread becomes a parameter with one value.
_LITERALS = {"$": "literal.dollar", ":": "literal.colon", "%": "literal.percent", ".": "literal.dot"}


def convert(client: Any, writes: Any, options: Json, ids: range, group: str) -> None:
    """Changes a submission's `options` in place, and writes the rows that change, also of runs not yet made."""
    runs = read_hashes(client, "run", ids)
    texts = [*(run["row"] for run in runs.values()), *client.lrange(f"gpuq:rows:{group}", 0, -1)]
    old_rows = [json.loads(text[text.index("{") :]) for text in texts]  # one may begin with its priority
    new_rows = rewrite(options, old_rows)
    if new_rows == old_rows:
        return
    texts = [text[: text.index("{")] + codec.dumps(row) for text, row in zip(texts, new_rows, strict=True)]
    for run_id, text in zip(runs, texts, strict=False):
        writes.hset(f"gpuq:run:{run_id}", "row", text)
    if to_be_made := texts[len(runs) :]:
        writes.delete(f"gpuq:rows:{group}").rpush(f"gpuq:rows:{group}", *to_be_made)


def rewrite(options: Json, rows: list[Json]) -> list[Json]:
    """Returns the new rows, and changes the command in `options` to go with them."""
    has_lines = any("line" in row for row in rows)
    is_shell = has_lines or options["shell"]
    shared = [" ".join(options["command"])] if is_shell else options["command"]
    names = {name for row in rows for name in row["params"]}
    old_commands = [[row["line"]] if has_lines else shared for row in rows]
    commands = [[_with_literals(word, names, is_shell) for word in command] for command in old_commands]
    rows = [_with_literal_params(row, command) for row, command in zip(rows, commands, strict=True)]

    unplaced = [_unplaced(row, command, is_shell) for row, command in zip(rows, commands, strict=True)]
    if any(looks_like_an_option(value) for params in unplaced for value in params.values()):
        commands = [_with_flags(command, params, is_shell) for command, params in zip(commands, unplaced, strict=True)]

    if commands == old_commands:
        return rows
    if not has_lines and all(command == commands[0] for command in commands):
        options["command"] = commands[0]
        return rows
    # Only as a shell line can each row have a command of its own.
    options["command"] = []
    lines = (command[0] if is_shell else f"exec {shlex.join(command)}" for command in commands)
    return [row | {"line": line} for row, line in zip(rows, lines, strict=True)]


def _with_literals(text: str, names: set[str], is_shell: bool) -> str:
    """Keeps `{NAME:FORMAT}` and `{gpuq.id}` as they are written, and in an argument has `${NAME}` filled in."""

    def keep_as_written(found: re.Match[str]) -> str:
        is_of_format_1 = found[0][1:-1] in names
        if is_of_format_1 or name_in(found) not in (*names, *_OWN_NAMES):
            return found[0]
        mark = next(mark for mark in ":%." if mark in found[0])
        return found[0].replace(mark, f"{{{_LITERALS[mark]}}}", 1)

    def fill_after_dollars(found: re.Match[str]) -> str:
        return found[0].replace("$", f"{{{_LITERALS['$']}}}") if found[1] in names else found[0]

    text = PLACEHOLDER.sub(keep_as_written, text)
    return text if is_shell else re.sub(rf"(?<!\$)\$+\{{({PLAIN_NAME.pattern})\}}", fill_after_dollars, text)


def _with_literal_params(row: Json, command: list[str]) -> Json:
    literals = {name: mark for mark, name in _LITERALS.items() if any(f"{{{name}}}" in word for word in command)}
    return row | {"params": row["params"] | literals}


def _unplaced(row: Json, command: list[str], is_shell: bool) -> dict[str, str]:
    placed = {piece.name for word in command for piece in (shell_pieces_of if is_shell else pieces_of)(word)}
    return {name: value for name, value in row["params"].items() if name not in placed}


def _with_flags(command: list[str], params: dict[str, str], is_shell: bool) -> list[str]:
    """Adds `--NAME {NAME}` for each parameter. Today's rules would pass `-1e-3` as `--NAME=-1e-3`."""
    if not is_shell:
        return [*command, *(word for name in params for word in (f"--{name}", f"{{{name}}}"))]
    flags = "".join(f" {shlex.quote(f'--{name}')} {{{name}}}" for name in params)
    return [command[0].rstrip() + flags] if flags else command
