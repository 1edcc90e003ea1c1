"""Letting requests that concern one thing go one at a time."""

import contextlib
import threading
import weakref
from collections.abc import Hashable, Iterator

_mutex = threading.Lock()
_locks: "weakref.WeakValueDictionary[Hashable, threading.Lock]" = weakref.WeakValueDictionary()


@contextlib.contextmanager
def holding(*name: Hashable) -> Iterator[None]:
    """Holds the lock of that name, which lasts only while some request wants it."""
    with _mutex:
        lock = _locks.setdefault(name, threading.Lock())
    with lock:
        yield
