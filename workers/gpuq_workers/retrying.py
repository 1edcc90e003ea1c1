"""Waiting out what passes."""

import time
from collections.abc import Callable
from typing import TypeVar

from gpuq.errors import Unavailable
from gpuq_workers.supervise.host_check import SHORTAGES

T = TypeVar("T")

RETRY_S = 0.2


def persist(action: Callable[[], T], *, shortages: bool = False) -> T:
    """Waits out an unreachable store for however long, and with `shortages` a full disk and the like too."""
    while True:
        try:
            return action()
        except Unavailable:
            pass
        except OSError as error:
            if not shortages or error.errno not in SHORTAGES:
                raise
        time.sleep(RETRY_S)
