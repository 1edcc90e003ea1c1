"""A container's health check: exits 0 if the store counts a worker of this state directory as online."""

import sys

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import GpuqError
from gpuq.store import Store


def find_problem() -> str | None:
    home, url = Home.from_environment(), settings.redis_url()
    if url is None:
        return "GPUQ_REDIS_URL is not set"
    try:
        store = Store(url)
        store.connection.open(create=False)
        if any(gpu.online and gpu.worker.home == home.id for gpu in store.board.read().gpus):
            return None
    except (GpuqError, OSError) as error:
        return str(error)
    return f"no worker of {home.path} is online"


if __name__ == "__main__":
    sys.exit(find_problem())
