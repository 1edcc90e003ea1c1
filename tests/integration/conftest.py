import contextlib

import pytest

from gpuq.store import Store
from gpuq.store.messages import bus
from tests.deployment.lab import PASSWORD, free_port, start_redis
from tests.support.bench import GPUS, Bench


@pytest.fixture
def new_bench(make_queue):
    port = free_port()
    start_redis(make_queue(), "--bind", "127.0.0.1", "--port", port, "--appendonly", "no")

    @contextlib.contextmanager
    def new():
        store = Store(f"redis://:{PASSWORD}@127.0.0.1:{port}/0")
        with store.connection.redis() as client:
            client.flushall()
        store.connection.open()
        with store.bus.subscribe(*(bus.worker_topic(gpu.key) for gpu in GPUS)):
            yield Bench(store)

    return new


@pytest.fixture
def bench(new_bench):
    with new_bench() as bench:
        yield bench
