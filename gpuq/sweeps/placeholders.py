"""Finding the placeholders in an argument or a shell line, and filling one in."""

import functools
import os
import re
import shlex
import urllib.parse
from collections.abc import Mapping
from typing import NamedTuple

from gpuq.errors import InvalidRequest
from gpuq.sweeps import formats

PLAIN_NAME = re.compile(r"\w[\w.\-/]{0,99}")
NAME = re.compile(r"(?:\+\+?|~)?\w[\w.\-/@]{0,99}")  # with the marks of Hydra's overrides

# A sweep file may give a parameter any name. Its placeholder has a leading ^ as it is, and else escapes as in a URL.
_ESCAPED_NAME = r"\w{0,99}(?:%[0-9A-F]{2}\w{0,99}){1,400}"

PLACEHOLDER = re.compile(rf"(?<!\$)\{{(?P<name>\^?{NAME.pattern}|{_ESCAPED_NAME})(?::(?P<format>{formats.FORMAT}))?\}}")

_SHELL_TOKEN = rf"\$\{{\w+\}}|{PLACEHOLDER.pattern}|\$\(\(?|\$\{{|\$'|<<|(?<!\S)#|."
_CLOSERS = {"'": "'", '"': '"', "`": "`", "$(": ")", "(": ")", "$((": ")", "${": "}", "$'": "'", "#": "\n"}
# Within these, no quoting keeps a value one word.
_HAZARDS = ("`", "$((", "${", "$'", "#")


class Piece(NamedTuple):
    """Plain text, or a placeholder."""

    text: str
    name: str = ""
    format: str = ""
    within: str | None = None  # in a shell line: the quote or construct that it stands in, or "" for none

    def words(self, values: Mapping[str, str]) -> list[str]:
        """The arguments that it becomes where it is a whole argument."""
        if self.name not in values:
            return [self.text]
        return formats.apply(self.name, values[self.name], self.format)

    def filled(self, values: Mapping[str, str]) -> str:
        if self.name not in values:
            return self.text
        words = self.words(values)
        if self.within is None:
            return " ".join(words)
        return _quoted(self.name, " ".join(words), self.within) if self.within else shlex.join(words)


@functools.lru_cache(maxsize=128)
def pieces_of(word: str) -> list[Piece]:
    """Splits a text into plain parts and placeholders."""
    pieces, position = [], 0
    for match in PLACEHOLDER.finditer(word):
        pieces += [Piece(word[position : match.start()]), _placeholder(match, None)]
        position = match.end()
    return [piece for piece in (*pieces, Piece(word[position:])) if piece.text]


@functools.lru_cache(maxsize=16)
def shell_pieces_of(line: str) -> list[Piece]:
    """Splits a shell line. Each placeholder notes what it stands in, and the last piece is always plain text."""
    if not PLACEHOLDER.search(line):
        return [Piece(line)]
    pieces: list[Piece] = []
    stack: list[str] = []
    plain: list[str] = []
    is_escaped = in_heredoc = False
    for match in re.finditer(_SHELL_TOKEN, line, re.DOTALL):
        token, top = match[0], stack[-1] if stack else ""
        if match["name"] and not is_escaped:
            hazards = [opener for opener in stack if opener in _HAZARDS]
            if in_heredoc:
                hazards.append("<<")
            pieces += [Piece("".join(plain)), _placeholder(match, hazards[0] if hazards else top.strip("$("))]
            plain = []
            continue
        plain.append(token)
        if is_escaped:
            is_escaped = False
        elif top and token[-1] == _CLOSERS[top] and (len(token) == 1 or top in ("'", "$'")):
            stack.pop()
        elif token == "\\" and top not in ("'", "#"):
            is_escaped = True
        elif top in ("'", "$'", "#") or (top == '"' and token in ("'", "$'", "(", "#", "<<")):
            pass
        elif token == "<<":
            in_heredoc = True
        elif token in _CLOSERS:
            stack += [token, "("] if token == "$((" else [token]
    return [*pieces, Piece("".join(plain))]


def name_in(placeholder: re.Match[str]) -> str:
    return urllib.parse.unquote(placeholder["name"], errors="surrogateescape")


def spelled(name: str) -> str:
    """A parameter's name as it is written in a placeholder."""
    if NAME.fullmatch(name.removeprefix("^")):
        return name
    return re.sub(r"\W", lambda mark: "".join(f"%{byte:02X}" for byte in os.fsencode(mark[0])), name)


def _placeholder(match: re.Match[str], within: str | None) -> Piece:
    return Piece(match[0], name_in(match), match["format"] or "", within)


def _quoted(name: str, value: str, where: str) -> str:
    word = shlex.quote(value)
    if word == value:
        return word
    if where in ("'", '"'):
        return where + word + where
    raise InvalidRequest(
        f"the value {value[:40]!r} of {{{name}}} can't be kept one word after {where} in a shell line: "
        "assign it to a variable first"
    )
