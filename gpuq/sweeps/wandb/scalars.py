"""A value of a sweep file as the text that a run gets."""

import json
import re
from decimal import Decimal
from typing import Any

from gpuq.sweeps import values


class Number(str):
    """A number as it was typed."""


def as_python(value: Any) -> str:
    """Spells a value as Weights & Biases' agent does in an argument: True, None, ['a', 1]."""
    if isinstance(value, Number):
        return _number(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_python_item, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{str(key)!r}: {_python_item(item)}" for key, item in value.items()) + "}"
    return str(value)


def _python_item(value: Any) -> str:
    return repr(value) if type(value) is str else as_python(value)


def as_json(value: Any) -> str:
    if isinstance(value, Number) and values.NUMBER.fullmatch(value):
        return _number(value) if is_json(value) else values.plain(Decimal(value))
    if isinstance(value, list):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(str(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _number(text: Number) -> str:
    """Spells a number. A count such as 1e6 is written out, so that the program's int() takes it."""
    if values.NUMBER.fullmatch(text) and "e" in text.lower() and Decimal(text) == Decimal(text).to_integral_value():
        return values.plain(Decimal(text))
    return re.sub(r"\.(inf|nan)", r"\1", text, flags=re.IGNORECASE)
