"""The arguments by which the client's methods select runs."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from gpuq.base import units

Ids = int | str | Iterable[int | str]
Sweeps = int | list[int] | None

# A selection without ids means every run, and a single id has to exist. So an empty list is sent as this range.
_NO_RUNS = f"{units.MAX_ID - 1}-{units.MAX_ID}"


class Filters(TypedDict, total=False):
    """The keyword arguments that select runs, beside `runs`. A run must meet all that are given."""

    sweep: Sweeps
    state: Ids
    where: str | Iterable[str]
    name: str | None
    user: str | None
    mine: bool
    with_reruns: bool


def selection(runs: Ids | None, filters: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a request that select these runs. A misspelt filter is refused, or it would select more."""
    for name in filters.keys() - Filters.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    return {name: value for name, value in filters.items() if name != "state"} | {
        "runs": [] if runs is None else _as_list(runs) or [_NO_RUNS],
        "states": _as_list(filters.get("state", ())),
        "where": _as_list(filters.get("where") or ()),
    }


def split_filters(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The filters among a method's keyword arguments, and the others."""
    filters = {name: value for name, value in arguments.items() if name in Filters.__optional_keys__}
    return filters, {name: value for name, value in arguments.items() if name not in filters}


def _as_list(items: Ids) -> list[int | str]:
    return [items] if isinstance(items, int | str) else list(items)
