"""Small pieces of the sentences that gpuq writes."""

import re
from collections.abc import Iterable

# Control characters, bidirectional overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text, spelled so that a terminal shows it and does not act on it."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1].replace("\\udc", "\\x"), text)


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
