"""The upgrade of a store may be killed at any point, and keeps a copy of what was there."""

import itertools
import json
import shutil
import subprocess
import sys

import pytest
import redis

from gpuq.store import Store
from gpuq.store.connection import FORMAT
from gpuq.store.scope import Scope
from gpuq.sweeps.template import command_of
from tests.compatibility.test_kept_stores import STORES
from tests.deployment.lab import PASSWORD, free_port, start_redis

# Opens the store, and dies without any cleaning up just before its Nth exchange with Redis.
DYING = """
import itertools, os, sys
import redis
from gpuq.store import Store
from gpuq.store.migrations import steps
steps.RUNS_AT_ONCE = 10
count, send = itertools.count(1), redis.connection.AbstractConnection.send_packed_command
def send_or_die(*arguments, **options):
    if next(count) == last:
        os._exit(9)
    return send(*arguments, **options)
redis.connection.AbstractConnection.send_packed_command = send_or_die
for line in sys.stdin:
    last = int(line)
    if (pid := os.fork()) == 0:
        Store(sys.argv[1]).connection.open()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""

pytestmark = pytest.mark.timeout(600)


def contents(client):
    keys = sorted(client.scan_iter("gpuq:*", count=5000))
    kinds, reads = client.pipeline(transaction=False), client.pipeline(transaction=False)
    for key in keys:
        kinds.type(key)
    whole = {
        b"hash": ["HGETALL"],
        b"string": ["GET"],
        b"set": ["SMEMBERS"],
        b"list": ["LRANGE", 0, -1],
        b"zset": ["ZRANGE", 0, -1, "WITHSCORES"],
        b"stream": ["XRANGE", "-", "+"],
    }
    for key, kind in zip(keys, kinds.execute(), strict=True):
        command, *rest = whole[kind]
        reads.execute_command(command, key, *rest)
    return dict(zip(keys, reads.execute(), strict=True))


def serve(queue, kept_store):
    """Starts a Redis server on a copy of a kept store, and returns its URL."""
    port, directory = free_port(), shutil.copytree(STORES / kept_store / "home/redis", queue.work / "redis")
    start_redis(queue, "--bind", "127.0.0.1", "--port", port, "--appendfsync", "no", "--dir", directory)
    return f"redis://:{PASSWORD}@127.0.0.1:{port}/0"


@pytest.mark.parametrize("kept_store", ["1", "1-backlog", "2"])
def test_an_upgrade_that_is_killed_at_any_point_ends_as_one_that_was_not(queue, kept_store):
    url, pipes = serve(queue, kept_store), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    upgrader = queue.spawn(sys.executable, "-c", DYING, url, **pipes)

    def upgrade(dying_at):
        print(dying_at, file=upgrader.stdin, flush=True)
        return json.loads(upgrader.stdout.readline())

    with redis.Redis.from_url(url) as client:
        before = contents(client)
        assert upgrade(0) == 0
        after = contents(client)
        assert int(after[b"gpuq:format"]) == FORMAT
        (copy,) = (path.read_bytes() for path in queue.home.glob(f"backups/*-format-{kept_store[0]}.resp"))
        connection = client.connection_pool.make_connection()

        def play_back():
            client.flushdb()
            connection.send_packed_command([copy])
            connection.send_command("ECHO", "done")
            while connection.read_response() != b"done":
                pass
            connection.disconnect()

        play_back()
        assert contents(client) == before != after
        for point in itertools.count(1):
            play_back()
            if upgrade(point) == 0:
                break
            assert upgrade(0) == 0
            assert contents(client) == after, f"after a death at exchange {point}"
        assert point > 20


def test_runs_that_were_still_to_be_made_keep_their_commands_and_priorities(queue, monkeypatch):
    """A large sweep's runs are made a chunk at a time. This puts run 6 back to where it waited for that."""
    url = serve(queue, "1-backlog")
    with redis.Redis.from_url(url, decode_responses=True) as client:
        client.rpush(f"gpuq:rows:{client.hget('gpuq:submission:5', 'group')}", "4" + client.hget("gpuq:run:6", "row"))
        client.rpush("gpuq:chores", json.dumps({"verb": "create", "submission": 5, "next": 0}))
        client.delete("gpuq:run:6")
        client.zrem("gpuq:state:held", 6)
    monkeypatch.setenv("GPUQ_HOME", str(queue.home))
    store = Store(url)
    store.connection.open()
    store.actions.finish_chores()
    (run,) = store.runs.read(store.runs.ids(Scope().between(6, 6)))
    assert command_of(run.submission.options, run.row) == ["printf", "%s|", "$5", "{a:03d}", "{gpuq.id}", "z"]
    assert run.priority == 4
