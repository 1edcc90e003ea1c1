"""`option`, which declares a field of a request for the HTTP API, the client, the command line and the store."""

import enum
from collections.abc import Callable
from dataclasses import field, fields
from typing import Any, Literal, NamedTuple

Section = Literal["Most used", "Which runs", "Sweeps", "Results", "What it runs in", "Where", "When", "How it ends"]
# How a flag's words are read: see `cli/submit/flags.py`. A switch, a choice and a whole number follow from the type.
Takes = Literal["repeats", "list", "pairs", "file", "sweep ids", "GPU count"]


class Changeable(enum.StrEnum):
    """Which runs `gpuq set` may change an option of, from the fewest to the most."""

    WAITING = "waiting"
    UNENDED = "unended"  # running ones too
    RANKING = "ranking"  # any run, which is then scored anew


class Flag(NamedTuple):
    """An option on the command lines of `submit` and `rerun`, and its section of their help."""

    section: Section
    metavar: str | None = None
    takes: Takes | None = None
    name: str | None = None  # by default the field's, with dashes
    in_shell: bool = False  # `gpuq shell` has it too


class Declaration(NamedTuple):
    """What `option` was given, apart from the limits that only pydantic reads."""

    help: str
    flag: Flag | None
    between: tuple[int, int] | None
    longest: int | None
    read: Callable[[Any], Any] | None
    stored_as: str | None
    changeable: Changeable | None
    set_help: str
    is_internal: bool


def option(
    default: Any,
    help: str,
    flag: Flag | None = None,
    *,
    api_help: str | None = None,
    between: tuple[int, int] | None = None,
    longest: int | None = None,
    read: Callable[[Any], Any] | None = None,
    stored_as: str | None = None,
    changeable: Changeable | None = None,
    set_help: str | None = None,
    is_internal: bool = False,
    **pydantic_limits: Any,
) -> Any:
    """Returns a dataclass field. A callable `default` is its factory.

    api_help, set_help: its text in /openapi.json and in `gpuq set --help`, where `help` does not fit
    between: the least and the most of a whole number
    longest: the most characters of a text
    read: turns a given value into the stored one, or raises InvalidRequest
    stored_as: its field of `RunOptions`, if that has another name
    changeable: lets `gpuq set`, its routes and `Client.set` change it
    is_internal: the client fills it in, so the MCP tools don't offer it
    """
    declaration = Declaration(help, flag, between, longest, read, stored_as, changeable, set_help or help, is_internal)
    metadata = {"declaration": declaration, "description": api_help or help, **pydantic_limits}
    if between:
        metadata |= {"strict": True, "ge": between[0], "le": between[1]}
    if isinstance(default, bool):
        metadata["strict"] = True
    if longest:  # `check_lengths` applies it: pydantic would refuse text with bytes that are not UTF-8
        metadata["json_schema_extra"] = {"maxLength": longest}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def declarations(kind: type) -> dict[str, Declaration]:
    """The declared fields of a dataclass, by name."""
    return {each.name: each.metadata["declaration"] for each in fields(kind) if "declaration" in each.metadata}
