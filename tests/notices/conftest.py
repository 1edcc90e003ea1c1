import pytest

from tests.integration.conftest import bench, new_bench  # noqa: F401
from tests.notices.receivers import mail_server, web_server


@pytest.fixture
def receiver():
    with web_server() as server:
        yield server


@pytest.fixture
def mailbox():
    with mail_server() as server:
        yield server


@pytest.fixture
def queue(make_queue, machine):
    """It is not up yet, and reaches loopback without a proxy."""
    return make_queue(machine, no_proxy="*")
