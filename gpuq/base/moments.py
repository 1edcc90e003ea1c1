"""Points in time, as people type them for `--begin`. One without an offset is in this process's time zone."""

import re
from datetime import datetime, time, timedelta

from gpuq.base import units
from gpuq.errors import InvalidRequest

_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}  # Slurm's words
_DAYS = {"today": 0, "tomorrow": 1}
_EXAMPLES = "write 22:00, +2h, 'tomorrow 9:00' or 2026-01-31T22:00:00+01:00"


def read(text: str, now: float) -> float:
    """Parses a time to begin at, into seconds since 1970. A time of day alone is the next one to come."""
    if (delay := _delay(text)) is not None:
        return now + delay
    try:
        at = _moment(text.strip(), datetime.fromtimestamp(now)).timestamp()
    except (ValueError, OverflowError):
        raise InvalidRequest(f"{text[:40]!r} is not a time to begin at: {_EXAMPLES}") from None
    if abs(at - now) > units.MAX_SECONDS:
        raise InvalidRequest(f"the time {text[:40]!r} is more than ten years from now")
    return at


def pinned(text: str, now: float) -> str:
    """The same moment, in words that mean it in any time zone. A delay stays one, as clocks may disagree."""
    return text if is_plain(text) else datetime.fromtimestamp(read(text, now)).astimezone().isoformat()


def is_plain(text: str) -> bool:
    """Whether there is only one way to read it."""
    return _delay(text) is not None or bool(re.search(r"\d:\d\d(\.\d+)? ?(z|[+-]\d\d(:?\d\d)?)$", text.strip().lower()))


def how_it_was_read(text: str, now: float) -> list[str]:
    """A remark that says how the time was read, if it is ambiguous and still to come."""
    at = read(text, now)
    return [] if is_plain(text) or at < now else [f"--begin {text} was read as {show(at, now)}"]


def show(at: float, now: float) -> str:
    distance = units.show_seconds(abs(at - now))
    local = datetime.fromtimestamp(at).astimezone()
    return f"{local:%a %Y-%m-%d %H:%M:%S %Z}, {f'in {distance}' if at >= now else f'{distance} ago'}"


def _delay(text: str) -> float | None:
    spelled = text.strip().lower()
    if spelled == "now":
        return 0
    if weeks := re.fullmatch(r"(?:now ?)?\+ ?([0-9]{1,3}) ?w(?:eeks?)?", spelled):
        return units.seconds(f"{7 * int(weeks[1])}d")
    match = re.fullmatch(r"(?:now ?)?\+(.*)|([0-9.]+ ?[dhms].*)", spelled)
    return units.seconds(match[1] or match[2] or "") if match else None


def _moment(text: str, now: datetime) -> datetime:
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return datetime.fromisoformat(text.upper())
    word, _, rest = text.lower().partition(" ")
    if word in _DAYS:
        return datetime.combine(now.date() + timedelta(days=_DAYS[word]), _time_of_day(rest) if rest else time())
    clock = _time_of_day(text.lower())
    return datetime.combine(now.date() + timedelta(days=0 if clock > now.time() else 1), clock)


def _time_of_day(text: str) -> time:
    if text in _HOURS:
        return time(_HOURS[text])
    match = re.fullmatch(r"([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}))?)? ?([ap]m)?", text.strip())
    if not match or not (match[2] or match[4]) or (match[4] and not 1 <= int(match[1]) <= 12):
        raise ValueError(text)
    hour = int(match[1]) % 12 + (12 if match[4] == "pm" else 0) if match[4] else int(match[1])
    return time(hour, int(match[2] or 0), int(match[3] or 0))
