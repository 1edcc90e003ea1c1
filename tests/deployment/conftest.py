import pytest

from tests.deployment.lab import Lab


@pytest.fixture
def lab(make_queue, scratch, stand_in):
    lab = Lab(make_queue, scratch, stand_in)
    yield lab
    lab.redis.close()
