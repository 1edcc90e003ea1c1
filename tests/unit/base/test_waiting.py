import threading

import pytest

from gpuq.base.waiting import retry_within, wait_until, within


def test_waiting_returns_the_first_true_result_or_the_last():
    assert wait_until(iter([None, 0, "up", "later"]).__next__, 60, 0) == "up"
    assert wait_until(list, 0.01, 0) == []


def test_only_the_named_error_is_retried_and_only_in_time():
    texts = iter(["x", "y", "3"])
    assert retry_within(lambda: int(next(texts)), ValueError, 60, 0) == 3
    with pytest.raises(ValueError, match="'x'"):
        retry_within(lambda: int("x"), ValueError, 0.01, 0)
    with pytest.raises(ZeroDivisionError):
        retry_within(lambda: 1 / 0, ValueError, 600, 0)


def test_a_call_gives_its_result_or_its_error_or_is_left_behind():
    assert within(60, lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        within(60, lambda: 1 / 0)
    released = threading.Event()
    with pytest.raises(TimeoutError):
        within(0.01, released.wait)
    released.set()
