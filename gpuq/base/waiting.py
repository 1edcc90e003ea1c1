"""Waiting with a time limit: for a condition, for a call to succeed, and for a call that may hang."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


def wait_until(condition: Callable[[], T], timeout_s: float, interval_s: float) -> T:
    """Polls until the condition's result is true or the time is up, and returns its last result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(interval_s)
    return result


def retry_within(action: Callable[[], T], error: type[Exception], timeout_s: float, interval_s: float) -> T:
    """Calls the action again while it raises that error. Once the time is up, the error is passed on."""
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            return action()
        except error:
            if time.monotonic() > deadline:
                raise
        time.sleep(interval_s)


def in_thread(call: Callable[[], T]) -> "Future[T]":
    """Starts the call on a daemon thread. An executor would wait at exit for a call that hangs."""
    from concurrent.futures import Future  # it imports logging, which most commands do without

    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float, call: Callable[[], T]) -> T:
    """Returns the call's result, or raises TimeoutError and leaves it running."""
    return in_thread(call).result(seconds)
