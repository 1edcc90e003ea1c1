"""Trying again until the store is back, or until the host has room."""

import errno
import time
from collections.abc import Callable
from typing import TypeVar

from gpuq.errors import Unavailable

T = TypeVar("T")

RETRY_S = 0.2
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
SHORTAGES = (*DISK_FULL, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN)


def retry(action: Callable[[], T], *, shortages: bool = False) -> T:
    """Calls `action` until the store answers it. With `shortages`, also until a full disk and the like have passed."""
    while True:
        try:
            return action()
        except Unavailable:
            pass
        except OSError as error:
            if not shortages or error.errno not in SHORTAGES:
                raise
        time.sleep(RETRY_S)
