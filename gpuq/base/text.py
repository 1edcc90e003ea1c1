"""Small pieces of the sentences that gpuq writes, and users' text as listings show it."""

import re
from collections.abc import Iterable, Mapping

MAX_SHOWN_COMMAND = 16_384
MAX_SHOWN_NAME = 1000
CUT = "…"

# Control characters, bidirectional overrides, and bytes that were not UTF-8. Few commands need it compiled.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Users' text, spelled so that a terminal shows it and does not act on it."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1].replace("\\udc", "\\x"), text)


def byte_length(text: str) -> int:
    """The text's size as an argument or a variable, where a surrogate stands for one byte."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def shown_text(text: str | Iterable[str], most: int) -> str:
    """The text, cut after `most` characters. Text in pieces is never joined whole, so it may be of any size."""
    if isinstance(text, str):
        return text if len(text) <= most else text[:most] + CUT
    shown: list[str] = []
    for piece in text:
        if len(piece) > most:
            return "".join([*shown, piece[:most], CUT])
        shown.append(piece)
        most -= len(piece)
    return "".join(shown)


def shown_name(name: str | Iterable[str]) -> str:
    return shown_text(name, MAX_SHOWN_NAME)


def shown_command(words: Iterable[str | Iterable[str]], most: int = MAX_SHOWN_COMMAND) -> list[str]:
    """The first words, with about `most` characters in all. The last ends in … if anything is left out."""
    shown: list[str] = []
    for word in words:
        if most <= 0:
            return [*shown, CUT]
        shown.append(shown_text(word, most))
        if len(shown[-1]) > most:
            break
        most -= len(shown[-1]) + 1
    return shown


def shown_params(params: Mapping[str, str], most: int = MAX_SHOWN_COMMAND) -> dict[str, str]:
    """The first parameters, with about `most` characters in all. One named … stands for any that are left out."""
    shown: dict[str, str] = {}
    for name, value in params.items():
        if most <= 0:
            return {**shown, CUT: f"{len(params) - len(shown):,} more"}
        shown[name] = shown_text(value, most)
        most -= len(name) + len(value)
    return shown


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return separator.join(words[:most]) + rest


def id_ranges(ids: Iterable[int]) -> list[str]:
    """Ids as the CLI takes them: 7, 9, 10, 11 becomes `7` and `9-11`."""
    spans: list[list[int]] = []
    for number in sorted(ids):
        if spans and spans[-1][1] + 1 >= number:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return [str(first) if first == last else f"{first}-{last}" for first, last in spans]
