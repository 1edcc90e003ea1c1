"""Reading a policy from TOML. A mistake is refused with its line."""

import contextlib
import difflib
import grp
import math
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from gpuq.base import units
from gpuq.errors import InvalidRequest
from gpuq.linux import privileges
from gpuq.model import Limits, Policy

MAX_BYTES = 2**16
DEFAULT_LIMITS = Limits(
    max_grace_s=600,
    max_waiting=100_000,
    max_logs_mib=50 * 1024,
    max_runs=200_000,
    max_stored_mib=1024,
    max_directory_mib=100 * 1024,
)
DEFAULT = Policy(defaults=DEFAULT_LIMITS)

Keys = tuple[str, ...]


class _PolicyError(Exception):
    def __init__(self, keys: Keys, problem: str, word: str | None = None) -> None:
        self.keys, self.problem, self.word = keys, problem, word


def parse(text: str) -> Policy:
    try:
        return _policy(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        where = str(error).replace("at end of document", f"at line {len(text.splitlines())}")
        raise InvalidRequest(f'it is not valid TOML: {where}. Text needs plain quotes, as in "3d"') from None
    except RecursionError:
        raise InvalidRequest("it is nested too deeply") from None
    except _PolicyError as mistake:
        raise InvalidRequest(f"line {_line_of(mistake, text)}: {mistake.problem}") from None


def _policy(document: dict[str, Any]) -> Policy:
    given = dict(_entries(document, (), ("admins", "members", "defaults", "users")))
    defaults = _limits(*given["defaults"], DEFAULT_LIMITS) if "defaults" in given else DEFAULT_LIMITS
    keys, users = given.get("users", ((), {}))
    if not isinstance(users, dict):
        raise _PolicyError(keys, "users must be tables, each headed like [users.NAME]")
    for name in users:
        if name.startswith("@"):
            raise _PolicyError((*keys, name), "limits are for one user each, and not for a group")
        _check_name((*keys, name), name)
    return Policy(
        admins=_names(*given["admins"]) if "admins" in given else (),
        members=_names(*given["members"]) if "members" in given else None,
        defaults=defaults,
        users={name: _limits((*keys, name), table, defaults) for name, table in users.items()},
    )


def _entries(table: object, keys: Keys, known: Iterable[str]) -> Iterator[tuple[str, tuple[Keys, Any]]]:
    """Yields each key of a table as gpuq spells it, with its place and value. Refuses unknown and repeated keys."""
    if not isinstance(table, dict):
        raise _PolicyError(keys, f"{'.'.join(keys)} must be a table, headed like [{'.'.join(keys)}]")
    seen = set()
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in known:
            raise _PolicyError((*keys, key), f"{key[:40]!r} is not a key here: {_advice(name, list(known))}")
        if name in seen:
            raise _PolicyError((*keys, key), f"{name} is given twice")
        seen.add(name)
        yield name, ((*keys, key), value)


def _advice(name: str, known: list[str]) -> str:
    if name in ("admins", "members"):
        return "it goes at the top, above the first [heading]"
    if name in _LIMITS:
        return "it goes under [defaults] or [users.NAME]"
    meant = difflib.get_close_matches(name, known, 1)
    return f"perhaps {meant[0]} was meant" if meant else f"there are {', '.join(known)}"


def _names(keys: Keys, value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _PolicyError(keys, f'{keys[-1]} must be a list of names, such as ["user1", "@group"]')
    for name in names:
        _check_name(keys, name.strip())
    return tuple(name.strip() for name in names)


def _check_name(keys: Keys, name: str) -> None:
    if name.startswith("@"):
        if gid_of(name[1:]) is None:
            raise _PolicyError(keys, f"there is no group {name[1:41]!r}", name)
    elif privileges.account_of(name) is None:
        hint = f": for the group, write @{name}" if gid_of(name) is not None else ""
        raise _PolicyError(keys, f"there is no user {name[:40]!r}{hint}", name)


def gid_of(group: str) -> int | None:
    try:
        return grp.getgrnam(group).gr_gid
    except (KeyError, ValueError):
        return None


def _limits(keys: Keys, table: object, defaults: Limits) -> Limits:
    changes: dict[str, Any] = {}
    for name, (place, value) in _entries(table, keys, _LIMITS):
        field, read = _LIMITS[name]
        try:
            is_unlimited = name != "weight" and str(value).strip().lower() in units.NO_LIMIT
            changes[field] = None if is_unlimited else read(value)
        except InvalidRequest as error:
            raise _PolicyError(place, f"{name}: {error}") from None
    return replace(defaults, **changes)


def _number(value: object) -> float:
    with contextlib.suppress(ValueError):
        return float(str(value))
    return math.nan


def _whole_number(value: object) -> int:
    if not (0 <= _number(value) <= 10**9 and _number(value).is_integer()):
        raise InvalidRequest('it must be a whole number from 0 up, or "unlimited"')
    return int(_number(value))


def _weight(value: object) -> float:
    if not 0.001 <= _number(value) <= 1000:
        raise InvalidRequest("it must be a number from 0.001 to 1000")
    return _number(value)


def _duration(value: object) -> float:
    if not isinstance(value, str) or not math.isnan(_number(value)):
        raise InvalidRequest('it needs quotes and a unit, as in "3d" or "90m"')
    if not units.seconds(value):
        raise InvalidRequest('it must be above 0, or "unlimited"')
    return units.seconds(value)


def _size(value: object) -> int:
    return units.mebibytes(str(value))


_LIMITS: dict[str, tuple[str, Callable[[object], float]]] = {
    "weight": ("weight", _weight),
    "max_gpus": ("max_gpus", _whole_number),
    "max_time": ("max_time_s", _duration),
    "max_grace": ("max_grace_s", _duration),
    "max_idle": ("max_idle_s", _duration),
    "max_waiting": ("max_waiting", _whole_number),
    "max_logs": ("max_logs_mib", _size),
    "max_runs": ("max_runs", _whole_number),
    "max_stored": ("max_stored_mib", _size),
    "max_directory": ("max_directory_mib", _size),
}


def _line_of(mistake: _PolicyError, text: str) -> int:
    """Finds the line of a mistake by parsing ever more of the text, since tomllib keeps no positions."""
    lines, first = text.splitlines(keepends=True), 1
    for last in range(1, len(lines) + 1):
        if last > first and "]" not in lines[last - 1] and '"""' not in lines[last - 1]:  # within a long value
            continue
        try:
            found: Any = tomllib.loads("".join(lines[:last]))
            for key in mistake.keys:
                found = found[key]
        except tomllib.TOMLDecodeError:
            continue
        except (KeyError, TypeError):
            first = last + 1
            continue
        quoted = (f'"{mistake.word}"', f"'{mistake.word}'")
        return next((at for at in range(first, last + 1) if any(each in lines[at - 1] for each in quoted)), first)
    return min(first, len(lines))
