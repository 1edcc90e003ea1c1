"""Times as the API writes them: ISO 8601, in UTC."""

import functools
from datetime import UTC, datetime


@functools.lru_cache(maxsize=64)
def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def optional_timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)
