"""Dataclasses to JSON and back.

pydantic does this at the HTTP edge, but importing it would double the time of every CLI command.
"""

import dataclasses
import enum
import functools
import json
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def _present(value: Any) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if item is not None}


def dumps(value: object) -> str:
    """Compact JSON for the store. Fields that are None are left out, so Lua reads them as nil."""
    return json.dumps(value, default=_present, ensure_ascii=False, separators=(",", ":"))


def public_json(value: object, indent: int | None = None) -> str:
    """JSON for users: every field, and ASCII, since arguments may hold bytes that are not UTF-8."""
    return json.dumps(value, default=vars, indent=indent)


def load(kind: type[T], data: Any) -> T:
    """Unknown fields are dropped, so that an older reader can follow a newer writer."""
    return typing.cast(T, _loader(typing.cast(Any, kind))(data))


def loads(kind: type[T], text: str | bytes) -> T:
    return load(kind, json.loads(text))


@functools.cache
def _loader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType and arguments[1:] == (types.NoneType,):
        inner = _loader(arguments[0])
        return lambda data: None if data is None else inner(data)
    # Lua writes an empty array as {}: building the container anew evens that out.
    if origin in (list, tuple):
        item = _loader(arguments[0])
        return lambda data: origin(map(item, data))
    if origin is dict:
        item = _loader(arguments[1])
        return lambda data: {key: item(value) for key, value in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = {field.name: _loader(typing.cast(Any, field.type)) for field in dataclasses.fields(kind)}
        return lambda data: kind(**{key: fields[key](value) for key, value in data.items() if key in fields})
    if isinstance(kind, enum.EnumType):
        return kind
    return lambda data: data
