"""Durations, memory sizes and id ranges, as people type and read them."""

import math
import re

from gpuq.errors import InvalidRequest

MAX_SECONDS = 10 * 365 * 86400
MAX_MIB = 2**30
MAX_ID = 10**12 - 1
NO_LIMIT = ("unlimited", "infinite")  # Slurm's words

_NUMBER = r"(\d{1,12}(?:\.\d{1,9})?|\.\d{1,9})"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_MIB = {"m": 1, "g": 2**10, "t": 2**20}


def seconds(value: str | float) -> float:
    """Reads `90`, `90s`, `1.5h`, `1h30m`, `1:30:00`, or Slurm's `1-12`, `1-12:30` and `1-12:30:00`."""
    total = _spelled_seconds(value) if isinstance(value, str) else value
    if not 0 <= total <= MAX_SECONDS:
        raise InvalidRequest(f"the duration {value!r} is not between 0 and ten years")
    return total


def _spelled_seconds(text: str) -> float:
    spelled = text.strip().lower()
    part = rf"{_NUMBER} ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    if re.fullmatch(_NUMBER, spelled):
        return float(spelled)
    if clock := re.fullmatch(r"(\d{1,6}):(\d\d?):(\d\d?)", spelled):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if dated := re.fullmatch(r"(\d{1,6})-(\d\d?)(?::(\d\d?)(?::(\d\d?))?)?", spelled):
        return sum(int(number or 0) * size for number, size in zip(dated.groups(), _SECONDS.values(), strict=True))
    if pair := re.fullmatch(r"(\d{1,6}):(\d\d?)", spelled):
        raise InvalidRequest(
            f"the duration {spelled} is minutes and seconds to Slurm, and hours and minutes on a clock: "
            f"write {pair[1]}m{pair[2]}s or {pair[1]}h{pair[2]}m"
        )
    if re.fullmatch(f"(?:{part}){{1,4}}", spelled):
        return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(part, spelled))
    raise InvalidRequest(f"{text[:40]!r} is not a duration: write 90s, 15m, 1h30m, 2d, 1:30:00 or 1-12:00:00")


def mebibytes(value: str | int) -> int:
    """Reads `6G`, `1.5GiB` or `500M`, all as powers of two. An integer is in MiB already."""
    if isinstance(value, str):
        match = re.fullmatch(rf"{_NUMBER} ?([mgt])(?:i?b)?", value.strip().lower())
        if not match:
            raise InvalidRequest(f"{value[:40]!r} is not a memory size: write 6G or 500M")
        value = math.ceil(float(match[1]) * _MIB[match[2]])
    if not 0 < value <= MAX_MIB:
        raise InvalidRequest("a memory size must be above 0 and at most 1024T")
    return value


def id_range(value: str | int) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", str(value).strip())
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise InvalidRequest(f"{str(value)[:40]!r} is not a run id or a range: write 7 or 9-12")
    return int(match[1]), int(match[2] or match[1])


def show_seconds(total: float) -> str:
    if total < 10:
        return f"{round(total, 1):g}s"
    minutes, rest = divmod(round(total), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def show_mib(mib: int | None) -> str:
    if mib is None:
        return "unknown memory"
    return f"{mib} MiB" if mib < 1024 else f"{round(mib / 1024, 1):g} GiB"


def show_bytes(size: int) -> str:
    power = min(max(0, size.bit_length() - 1) // 10, 4)
    return f"{size / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{size} B"


def show_number(value: float | None) -> str:
    """Formats a metric's value. None is one that is not finite."""
    if value is None:
        return "nan"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
