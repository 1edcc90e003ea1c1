"""Handles losing the store in the middle of a request."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from gpuq.base.waiting import retry_within
from gpuq.errors import OutcomeUnknown, Unavailable

T = TypeVar("T")

RECOVERY_S = 3


def through_a_restart(action: Callable[[], T]) -> T:
    """Calls `action` again while the store is unreachable, for as long as a restart of Redis takes."""
    return retry_within(action, Unavailable, RECOVERY_S, 0.1)


@contextlib.contextmanager
def having_written() -> Iterator[None]:
    """Turns the loss of the store into OutcomeUnknown, for code that runs after a write."""
    try:
        yield
    except Unavailable as error:
        raise OutcomeUnknown(f"the outcome of this request is unknown, because {error}") from None
