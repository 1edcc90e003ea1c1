"""`--notify`, `--notify-cmd`, `--notify-on` and `--stall`, as people type them. No error here repeats a URL."""

import os
import re
import urllib.parse
from collections.abc import Iterable

from gpuq.base import units
from gpuq.errors import InvalidRequest

NOTIFY_ON = ("ended", "held", "failed", "quiet")
DEFAULT_NOTIFY_ON = ("ended", "held", "quiet")
MAX_URLS = 10
MAX_URL_CHARACTERS = 4096  # of all together
MAX_COMMAND = 4096
NONE = "none"  # in place of a URL or a command

# No space, no control character, and no surrogate that stands for no byte.
_URL = "[a-zA-Z0-9]{1,30}://[^\0-\x20\x7f\ud800-\udc7f\udd00-\udfff]*"


def read_urls(given: str | Iterable[str]) -> str | None:
    """The URLs as they are stored: each once, with spaces between."""
    texts = [given] if isinstance(given, str) else list(map(str, given))
    if sum(map(len, texts)) + len(texts) - 1 > MAX_URL_CHARACTERS:
        raise InvalidRequest(f"the URLs of notify are longer than {MAX_URL_CHARACTERS:,} characters in all")
    urls = list(dict.fromkeys(url for text in texts for url in re.split(r",?\s+", text.strip())))
    if [url.lower() for url in urls] == [NONE]:
        return None
    if len(urls) > MAX_URLS:
        raise InvalidRequest(f"notify takes up to {MAX_URLS} URLs")
    for url in urls:
        if not re.fullmatch(_URL, url):
            raise InvalidRequest(
                "notify must be an http:// or https:// URL, or one of Apprise's such as mailto:// or ntfy://. "
                "Write a space in it as %20"
            )
        if is_webhook(url) and not _host_of(url):
            raise InvalidRequest(
                f"the {scheme_of(url)}:// URL of notify has no valid host and port. "
                "In a password, write / as %2F, ? as %3F and # as %23"
            )
    return " ".join(urls) or None


def default_urls() -> str | None:
    """The URLs in GPUQ_NOTIFY."""
    text = os.environ.get("GPUQ_NOTIFY", "").strip()
    try:
        return read_urls(text) if text else None
    except InvalidRequest as error:
        raise InvalidRequest(f"GPUQ_NOTIFY is not valid: {error}") from None


def read_command(line: str) -> str | None:
    if not line.strip():
        raise InvalidRequest(f"notify_cmd is empty: write {NONE} for no command")
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", line):
        raise InvalidRequest("notify_cmd holds a NUL byte or invalid Unicode")
    return None if line.strip().lower() == NONE else line


def read_events(given: str | Iterable[str]) -> list[str]:
    words = set(",".join([given] if isinstance(given, str) else given).lower().replace(",", " ").split())
    if (given and not words) or words - set(NOTIFY_ON):
        raise InvalidRequest(f"notify_on takes one or more of {', '.join(NOTIFY_ON)}")
    return [word for word in NOTIFY_ON if word in words]


def read_stall(given: str | float) -> float | None:
    if str(given).lower() in (NONE, *units.NO_LIMIT):
        return None
    if (stall_s := units.seconds(given)) < 1:
        raise InvalidRequest("stall must be a second or more: leave it out for no limit")
    return stall_s


def urls_of(stored: str | None) -> list[str]:
    return stored.split(" ") if stored else []


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def is_webhook(url: str) -> bool:
    return scheme_of(url) in ("http", "https")


def shown_url(url: str) -> str:
    """A webhook's host, and only the scheme of any other URL: Apprise's have a token in the host's place."""
    host = _host_of(url) if is_webhook(url) else None
    return f"{scheme_of(url)}://{host}/…" if host else f"{scheme_of(url)}://…"


def shown_urls(stored: str | None) -> str | None:
    return " ".join(map(shown_url, urls_of(stored))) or None


def shown_command(line: str | None) -> str | None:
    """Only the program, since its arguments and variables may be secrets."""
    if line is None:
        return None
    program, *rest = line.split()
    return f"{program}{' …' if rest else ''}" if re.fullmatch(r"[\w./~-]+", program) else "…"


def _host_of(url: str) -> str | None:
    """The host and port of a URL, or None if they can't be connected to."""
    try:
        parts = urllib.parse.urlsplit(url)
        is_valid = parts.port != 0 and bool((parts.hostname or "").encode("idna"))
    except ValueError:
        return None
    return parts.netloc.rpartition("@")[2] if is_valid else None
