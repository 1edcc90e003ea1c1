"""The resource limits that a user gets at login, by limits.conf(5). Standard library only, for the shim."""

import contextlib
import errno
import grp
import os
import resource
from collections.abc import Iterator

from gpuq.linux.privileges import Account

DIRECTORY = "/etc/security"

_RLIMIT_LOCKS = 10  # which the resource module lacks
# By item: what one of its units is to the kernel.
_UNITS = {
    **dict.fromkeys(("as", "core", "data", "fsize", "memlock", "rss", "stack"), 1024),
    **dict.fromkeys(("locks", "msgqueue", "nice", "nofile", "nproc", "rtprio", "rttime", "sigpending"), 1),
    "cpu": 60,
}
_TYPES = {"soft": ("soft",), "hard": ("hard",), "-": ("soft", "hard")}
_UNLIMITED = 2**63 - 1
# How closely a line names the user. A line gives way to a later one, unless it names them more closely.
_EVERYBODY, _GROUP, _USER = 1, 2, 3

# By item and "soft" or "hard".
Settings = dict[tuple[str, str], int]


def apply(account: Account) -> None:
    """Gives this process, which is still root's, the user's limits and priority. What no line names stays as it is."""
    settings = read(account)
    for item in _UNITS:
        kind = _RLIMIT_LOCKS if item == "locks" else getattr(resource, f"RLIMIT_{item.upper()}")
        if (item, "soft") in settings or (item, "hard") in settings:
            soft, hard = (_UNLIMITED if each < 0 else each for each in resource.getrlimit(kind))
            soft, wanted_hard = settings.get((item, "soft"), soft), settings.get((item, "hard"), hard)
            try:
                _set(kind, soft, wanted_hard)
            except ValueError:  # in a container even root may be unable to raise a hard limit
                _set(kind, soft, min(wanted_hard, hard))
    if ("priority", "hard") in settings:
        with contextlib.suppress(PermissionError):  # likewise
            os.setpriority(os.PRIO_PROCESS, 0, max(-20, min(19, settings["priority", "hard"])))


def read(account: Account) -> Settings:
    """The user's limits, in the kernel's units. A line that is not valid is passed over, as at login."""
    found: Settings = {}
    closeness_of: dict[tuple[str, str], int] = {}
    for domain, kind, *rest in _lines(DIRECTORY):
        if not (closeness := _closeness(domain, account)):
            continue
        if kind == "-" and not rest and closeness > _EVERYBODY:  # it exempts them from all limits
            return {}
        item = rest[0].lower() if rest else ""
        if len(rest) < 2 or kind not in _TYPES or (value := _value(item, rest[1].lower())) is None:
            continue
        for side in _TYPES["-" if item == "priority" else kind]:
            if closeness >= closeness_of.get((item, side), 0):
                found[item, side], closeness_of[item, side] = value, closeness
    return found


def _set(kind: int, soft: int, hard: int) -> None:
    soft, hard = (resource.RLIM_INFINITY if each == _UNLIMITED else each for each in (min(soft, hard), hard))
    resource.setrlimit(kind, (soft, hard))


def _lines(directory: str) -> Iterator[list[str]]:
    """The words of each line that has two or more. Raises OSError for a file that is there and can't be read."""
    paths = [f"{directory}/limits.conf"]
    with contextlib.suppress(FileNotFoundError):
        names = sorted(os.listdir(f"{directory}/limits.d"))
        paths += [f"{directory}/limits.d/{name}" for name in names if name.endswith(".conf") and name[0] != "."]
    for path in paths:
        try:
            with open(path, errors="surrogateescape") as file:
                lines = [line.partition("#")[0].split() for line in file]
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EISDIR):
                raise
        else:
            yield from ([words[0], words[1].lower(), *words[2:]] for words in lines if len(words) >= 2)


def _closeness(domain: str, account: Account) -> int:
    """How closely a line's domain names the user; 0 if it does not."""
    if domain == "*":
        return _EVERYBODY if account.uid != 0 else 0
    if not domain.startswith("@"):
        return _USER if domain == account.name or _is_in_range(account.uid, domain) else 0
    group = domain[1:]
    if ":" in group:  # one gid may be any of their groups, and a range has to hold their primary one
        gids = account.groups if group.startswith(":") else [account.gid]
        return _GROUP if any(_is_in_range(gid, group) for gid in gids) else 0
    try:
        return _GROUP if grp.getgrnam(group).gr_gid in account.groups else 0
    except (KeyError, ValueError):
        return 0


def _is_in_range(number: int, text: str) -> bool:
    """Whether the number is in a range: `1000:1999`, `1000:` for all from there on, or `:1000` for that alone."""
    low, colon, high = text.partition(":")
    if not (colon and (low + high).isdecimal()):
        return False
    return int(low or high) <= number <= int(high or _UNLIMITED)


def _value(item: str, text: str) -> int | None:
    is_number = text.removeprefix("-").isdecimal()
    if item == "priority":
        return int(text) if is_number else None
    if item == "nice":  # the kernel counts it from 1, for 19, up to 40, for -20
        return 20 - max(-20, min(19, int(text))) if is_number else None
    is_unlimited = text in ("-1", "unlimited", "infinity")
    if item not in _UNITS or not (is_unlimited or text.isdecimal()):
        return None
    value = _UNLIMITED if is_unlimited else min(int(text) * _UNITS[item], _UNLIMITED)
    if item == "nofile":
        with open("/proc/sys/fs/nr_open") as most:
            return min(value, int(most.read()))
    return value
