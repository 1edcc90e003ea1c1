"""The VALUES of `-p NAME=VALUES`. Values stay text, and their number is known before any is made."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction

from gpuq.errors import InvalidRequest
from gpuq.wire.requests import Value

_FUNCTION = re.compile(r"(range|linspace|logspace)\[(.*)\]", re.IGNORECASE | re.DOTALL)
NUMBER = re.compile(r"[+-]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][+-]?[0-9]{1,2})?")
_EXACT = Context(prec=400)
_ROUNDED = Context(prec=12)
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


@dataclass(frozen=True)
class Values:
    count: int
    at: Callable[[int], str]

    @classmethod
    def of(cls, items: list[str]) -> "Values":
        return cls(len(items), items.__getitem__)

    def __iter__(self) -> Iterator[str]:
        return map(self.at, range(self.count))


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def of_parameter(name: str, given: list[Value] | Value) -> Values:
    if given == []:
        raise InvalidRequest(f"parameter {name[:100]!r} has no values")
    try:
        return Values.of(list(map(as_text, given))) if isinstance(given, list) else parse(as_text(given))
    except InvalidRequest as error:
        raise InvalidRequest(f"parameter {name[:100]!r}: {error}") from None


def parse(text: str) -> Values:
    text = text.strip()
    if function := _FUNCTION.fullmatch(text):
        words = [word.strip() for word in function[2].split(":")]
        if not all(map(NUMBER.fullmatch, words)):
            raise InvalidRequest(f"{text[:60]!r} must hold numbers with colons between them, like range[1:17]")
        kind = function[1].lower()
        return _range(words, text) if kind == "range" else _space(kind, words, text)
    if re.match(r"(range|linspace|logspace)[\[(]", text, re.IGNORECASE):
        raise InvalidRequest(f"{text[:60]!r} is not understood: write range[1:17], or quote it to pass it as it is")
    items = items_of(text)
    if "" in items:
        raise InvalidRequest(f"{text[:60]!r} has an empty value: write '' if that is meant")
    return Values.of([unquoted(item) for item in items])


def items_of(text: str) -> list[str]:
    """The items of a list with or without brackets, still in their quotes."""
    items = split(text)
    if len(items) == 1 and text.startswith("[") and text.endswith("]"):
        return split(text[1:-1])
    return items


def unquoted(item: str) -> str:
    is_quoted = item[0] in "'\"" and item.find(item[0], 1) == len(item) - 1
    return item[1:-1] if is_quoted else item


def split(text: str) -> list[str]:
    """Splits at the commas outside brackets and quotes. A quote counts only at the start of a value."""
    items, start, closers, quote, is_fresh = [], 0, [], "", True
    for position, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"" and is_fresh:
            quote = character
        elif character in _CLOSERS:
            closers.append(_CLOSERS[character])
        elif closers and character == closers[-1]:
            closers.pop()
        elif character == "," and not closers:
            items.append(text[start:position].strip())
            start = position + 1
        is_fresh = character in ",[" or (is_fresh and character.isspace())
    if quote or closers:
        raise InvalidRequest(f"{text[:60]!r} lacks a closing {quote or closers[-1]}")
    return [*items, text[start:].strip()]


def plain(number: Decimal) -> str:
    return f"{number.normalize(_EXACT) if number else Decimal(0):f}"


def _range(words: list[str], text: str) -> Values:
    if len(words) == 1 and words[0].isdecimal() and int(words[0]) > 0:
        return Values(int(words[0]), str)
    if len(words) not in (2, 3):
        raise InvalidRequest(f"{text[:60]!r} must be range[COUNT], range[FIRST:LAST] or range[FIRST:LAST:STEP]")
    first, last, step = map(Decimal, [*words, "1"][:3])
    if not step or (last != first and (last > first) != (step > 0)):
        raise InvalidRequest(f"{text[:60]!r} never reaches its end: check the step")
    # range[001:010] keeps its zeros, as the shell's {001..010} does.
    width = len(words[0]) if re.fullmatch(r"0\d+", words[0]) and step == int(step) else 0
    return Values(
        (Fraction(last) - Fraction(first)) // Fraction(step) + 1,
        lambda index: plain(step.fma(index, first, _EXACT)).zfill(width),
    )


def _space(kind: str, words: list[str], text: str) -> Values:
    if len(words) != 3 or not words[2].isdecimal() or not int(words[2]):
        raise InvalidRequest(f"{text[:60]!r} must be {kind}[FIRST:LAST:COUNT], with a count of 1 or more")
    first, last, count = Decimal(words[0]), Decimal(words[1]), int(words[2])
    if kind == "logspace" and max(abs(first), abs(last)) > 100:
        raise InvalidRequest(f"{text[:60]!r} takes exponents of ten between -100 and 100, like logspace[-4:-1:4]")

    def at(index: int) -> str:
        point = last if index and index == count - 1 else first + (last - first) * index / max(count - 1, 1)
        if kind == "logspace":
            return plain(_ROUNDED.power(10, point))
        return plain(point if index in (0, count - 1) else _ROUNDED.plus(point))

    return Values(count, at)
