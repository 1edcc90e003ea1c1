import pytest

from tests.compose.stack import Stack
from tests.systemd.conftest import pytest_configure, pytest_runtest_logreport  # noqa: F401


@pytest.fixture(scope="session")
def stack():
    stack = Stack()
    try:
        stack.start()
        yield stack
    finally:
        logs = stack.compose("logs", "--no-color", "service", "cpu0", "cpu1")
        print(logs[-10_000:])
    assert "Traceback" not in logs
