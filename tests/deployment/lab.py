"""Several hosts around one Redis: each has its own name, state directory and cards."""

import socket
import sys

import redis

from gpuq.redis_server.server import find_binary
from gpuq.store import Store
from tests.support.machine import Machine
from tests.support.queue import eventually

PASSWORD = "a-password-for-tests"

# Writes numbered lines, half of them before the file named by its argument exists and half after.
CHATTER = """
import os, sys, time
run = os.environ["GPUQ_RUN_ID"]
with open(sys.argv[1] + "/starts", "a") as starts:
    print(run, file=starts)
for line in range(2000):
    while line == 1000 and not os.path.exists(f"{sys.argv[1]}/gate-{run}"):
        time.sleep(0.02)
    print(f"run {run} line {line}")
open(f"{sys.argv[1]}/done-{run}", "w").close()
"""


def chatter(queue):
    return [sys.executable, "-S", "-c", CHATTER, str(queue.directory)]


def chatter_log(run_id, lines=2000):
    return "".join(f"run {run_id} line {line}\n" for line in range(lines))


def starts(queue):
    path = queue.directory / "starts"
    return sorted(map(int, path.read_text().split())) if path.exists() else []


def until_in_line(queue, cards=1):
    """Waits until the queue has a place in line for this many of its machine's cards."""
    store = Store(f"unix://{queue.home}/redis.sock")
    store.connection.open()
    eventually(lambda: sum(bool(each.condition.waiting_since) for each in store.board.read().gpus) == cards)
    with store.connection.redis() as client:
        client.close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_redis(owner, *options, prefix=()):
    """A durable server with a password, which ends with the queue that owns it."""
    durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
    server = owner.spawn(*prefix, find_binary(), "--requirepass", PASSWORD, *durable, *options)
    eventually(lambda: "ready to accept" in server.output.read_text().lower() or server.poll() is not None)
    assert server.poll() is None, server.output.read_text()
    return server


class Lab:
    def __init__(self, make_queue, scratch, stand_in):
        self._make_queue, self._scratch, self._stand_in = make_queue, scratch, stand_in
        self.port = free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        start_redis(make_queue(), "--bind", "127.0.0.1", "--port", self.port)
        self.redis = redis.Redis.from_url(self.url, decode_responses=True)

    def host(self, name, gpus=1, **variables):
        machine = Machine(self._scratch / name, self._stand_in).add(gpus)
        return self._make_queue(machine, **{"GPUQ_HOST": name, "GPUQ_REDIS_URL": self.url, **variables})

    def has_delivered_all_logs(self):
        return not self.redis.keys("gpuq:inbox:*")
