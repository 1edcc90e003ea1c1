"""What all request bodies share: strict numbers, and checks of their text."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from gpuq.errors import InvalidRequest
from gpuq.options.declaration import Declaration

MAX_ARGUMENT_BYTES = 131_071  # Linux's limit for one argument or variable, less its closing NUL

# What JSON can spell and a program's arguments can't: NUL, and surrogates that stand for no byte.
_IMPOSSIBLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


class _Strict:
    """Tells pydantic, without importing it, not to take `true` for 1."""

    def __get_pydantic_core_schema__(self, kind: type, handler: Any) -> Any:
        return {**handler(kind), "strict": True}


Whole = Annotated[int, _Strict()]
Number = Annotated[float, _Strict()]


class Body:
    """The base of every request body, which has pydantic refuse unknown fields.

    A body has no repr, which would show the environment, and no eq: both cost every command time to make.
    """

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}


def check_argument(what: str, size: int) -> None:
    if size > MAX_ARGUMENT_BYTES:
        raise InvalidRequest(f"{what} has {size:,} bytes, and Linux allows {MAX_ARGUMENT_BYTES:,}: pass it in a file")


def check_lengths(body: Body, declared: Mapping[str, Declaration]) -> None:
    for name, each in declared.items():
        if each.longest and len(getattr(body, name) or "") > each.longest:
            raise InvalidRequest(f"{name} is longer than {each.longest:,} characters")


def check_text(name: str, value: object) -> None:
    """Refuses text, at any depth, that can't be a program's argument."""
    if isinstance(value, str):
        if found := _IMPOSSIBLE.search(value):
            raise InvalidRequest(f"{name} holds {'a NUL byte' if found[0] == chr(0) else 'invalid Unicode'}")
    elif isinstance(value, Body):
        check_text(name, list(vars(value).values()))
    elif isinstance(value, dict):
        check_text(name, [*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            check_text(name, item)
