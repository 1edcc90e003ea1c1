"""Losing the store in the middle of a request."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

from gpuq.base.waiting import retry
from gpuq.errors import OutcomeUnknown, Unavailable

T = TypeVar("T")

RECOVERY_S = 3


def through_a_restart(action: Callable[[], T]) -> T:
    return retry(action, Unavailable, RECOVERY_S, 0.1)


@contextlib.contextmanager
def having_written() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise OutcomeUnknown(f"the outcome of this request is unknown, because {error}") from None
