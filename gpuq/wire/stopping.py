"""`--signal` and `--retry-on`, as people type them."""

import re

from gpuq.base import signal_names, units
from gpuq.errors import InvalidRequest
from gpuq.views import Cause

_CANNOT_ASK_TO_STOP = ("KILL", "STOP", "CONT", "CHLD", "TSTP", "TTIN", "TTOU")
_FAILURES = [cause.value for cause in Cause if cause not in (Cause.PREEMPTED, Cause.IDLE)]


def read_signal(text: str) -> tuple[int, float | None]:
    """The signal of `USR1@90s`, and how long before the time limit it is sent."""
    name, at, before = text.strip().partition("@")
    found = signal_names.find(name)
    if found is None:
        raise InvalidRequest(f"{name[:40]!r} is not a signal: write USR1, or USR1@90s to send it before the limit too")
    if found.name[3:] in _CANNOT_ASK_TO_STOP:
        raise InvalidRequest(f"{found.name} can't ask a run to save and stop: use another, such as USR1 or INT")
    return found.value, units.seconds(before) if at else None


def spell_signal(number: int, before_s: float | None) -> str:
    return str(number) if before_s is None else f"{number}@{before_s:.3f}"


def read_retry_on(given: list[int | str] | int | str) -> tuple[str, ...]:
    items = given if isinstance(given, list) else [given]
    found = {word.lower().replace("-", "_") for item in items for word in str(item).replace(",", " ").split()}
    for word in found:
        if word not in _FAILURES and not (re.fullmatch("[1-9][0-9]{0,2}", word) and int(word) < 256):
            raise InvalidRequest(
                f"retry_on takes exit codes from 1 to 255 and the causes {', '.join(_FAILURES)}, not {word[:40]!r}"
            )
    return tuple(sorted(found))
