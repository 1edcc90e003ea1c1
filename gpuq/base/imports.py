"""Importing much code quickly."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Keeps the collector away from what the block imports, now and at exit.

    Imports make no garbage, and searching them for some is a fifth of a process's start.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
