"""Keeping a reply small enough for a model's context."""

import itertools
import json
from typing import Any

from gpuq.base import codec
from gpuq.base.text import printable, shown_text

MAX_REPLY_CHARACTERS = 24_000


def bounded(reply: object) -> dict[str, Any]:
    """A reply as plain JSON. If it is too large, its longest lists and texts are cut, and `truncated` says so."""
    whole: dict[str, Any] = json.loads(codec.public_json(reply))
    most = MAX_REPLY_CHARACTERS
    while len(as_text(cut := _cut(whole, most))) > MAX_REPLY_CHARACTERS and most > 1:
        most = most * 2 // 3
    return dict(cut) if most == MAX_REPLY_CHARACTERS and cut == _cut(whole, 2**62) else {**cut, "truncated": True}


def as_text(reply: object) -> str:
    return json.dumps(reply, ensure_ascii=False, separators=(",", ":"))


def _cut(value: Any, most: int) -> Any:
    """Shortens a value at every depth. Texts keep more than lists, and an object at least a run's fields."""
    if isinstance(value, str):
        return shown_text(_encodable(value), max(100, most))
    if isinstance(value, list):
        return [_cut(item, most) for item in value[: max(1, most // 20)]]
    if isinstance(value, dict):
        items = itertools.islice(value.items(), max(60, most // 20))
        return {_cut(name, most): _cut(item, most) for name, item in items}
    return value


def _encodable(text: str) -> str:
    """Escapes the bytes that are not UTF-8, which an argument may hold."""
    return text if text.isascii() else "\n".join(map(printable, text.split("\n")))
