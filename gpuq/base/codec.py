"""Dataclasses to JSON and back.

By hand, since msgspec refuses bytes that are not UTF-8, NaN and Lua's `{}`, and pydantic is slow to import.
"""

import dataclasses
import enum
import functools
import json
import operator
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
    """Builds a value of that type from parsed JSON. Unknown fields are dropped, so an older reader can follow."""
    return typing.cast(T, _loader(typing.cast(Any, kind))(data))


def loads(kind: type[T], text: str | bytes) -> T:
    return load(kind, json.loads(text))


def load_fields(kind: type, data: dict[str, Any]) -> dict[str, Any]:
    """Loads those of a dataclass's fields that `data` has."""
    loaders = _field_loaders(kind)
    return {
        name: value if (loader := loaders[name]) is _as_it_is else loader(value)
        for name, value in data.items()
        if name in loaders
    }


def replace(instance: T, /, **changes: Any) -> T:
    """As `dataclasses.replace`, unchecked and ten times quicker: for listings, which make one for each run."""
    copy = object.__new__(type(instance))
    object.__setattr__(copy, "__dict__", vars(instance) | changes)
    return copy


def _as_it_is(data: Any) -> Any:
    return data


@functools.cache
def _field_loaders(kind: type) -> dict[str, Callable[[Any], Any]]:
    return {field.name: _loader(typing.cast(Any, field.type)) for field in dataclasses.fields(kind)}


@functools.cache
def _loader(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType and arguments[1:] == (types.NoneType,):
        inner = _loader(arguments[0])
        return inner if inner is _as_it_is else lambda data: None if data is None else inner(data)
    # Lua writes an empty array as {}: building the container anew evens that out.
    if origin in (list, tuple):
        item = _loader(arguments[0])
        return (list if origin is list else tuple) if item is _as_it_is else lambda data: origin(map(item, data))
    if origin is dict:
        item = _loader(arguments[1])
        return dict if item is _as_it_is else lambda data: {key: item(value) for key, value in data.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return lambda data: kind(**load_fields(kind, data))
    if isinstance(kind, type) and hasattr(kind, "_fields"):  # a named tuple, which JSON holds as an array
        items = [_loader(each) for each in kind.__annotations__.values()]
        is_plain = all(each is _as_it_is for each in items)
        return lambda data: kind(*(data if is_plain else map(operator.call, items, data)))
    return kind if isinstance(kind, enum.EnumType) else _as_it_is
