"""Redis's files and binary, a full disk, and awkward state directories."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis

from gpuq.redis_server.server import find_binary
from tests.support.queue import eventually


@pytest.fixture
def stopped(queue):
    """A queue that is down, with three staged runs in its data file."""
    for _ in range(3):
        queue.post(["true"])
    queue.cli("down")
    (queue.data_file,) = queue.home.glob("redis/appendonlydir/*.incr.aof")
    return queue


def test_the_private_server_syncs_every_write_and_has_no_port(queue):
    with redis.Redis.from_url(queue.json("status")["redis_url"], decode_responses=True) as connection:
        config = connection.config_get("*")
    assert (config["appendonly"], config["appendfsync"], config["port"]) == ("yes", "always", "0")
    assert queue.home.stat().st_mode & 0o777 == 0o700
    assert (queue.home / "token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("tail", "warning"), [(b"\0" * 100_000, "100,000 zero bytes"), (b"*3\r\n$3\r\nSET\r\n$1", "middle of a write")]
)
def test_an_unfinished_last_write_is_dropped_with_a_warning(stopped, tail, warning):
    with stopped.data_file.open("ab") as file:
        file.write(tail)
    result = stopped.cli("ls")
    assert "3 staged" in result.stdout
    assert warning in result.stderr


def test_a_file_cut_within_a_submit_loses_that_run_whole(stopped):
    data = stopped.data_file.read_bytes()
    stopped.data_file.write_bytes(data[: data.rindex(b"gpuq:run:3")])
    assert [run["id"] for run in stopped.json("ls")] == [1, 2]
    stopped.up().cli("wait", "1-2")


def test_a_damaged_file_is_left_alone_and_the_remedy_works(stopped):
    data = stopped.data_file.read_bytes()
    position = data.rindex(b"*1\r\n$5\r\nMULTI")
    stopped.data_file.write_bytes(damaged := data[:position] + b"garbage" + data[position + 7 :])
    message = stopped.cli("ls", status=1).stderr
    assert "damaged" in message
    assert stopped.data_file.read_bytes() == damaged
    if not shutil.which("redis-check-aof", path=stopped.env["PATH"]):
        pytest.skip("this build of the server comes without redis-check-aof")
    subprocess.run(message.split("`")[1], shell=True, input=b"y\n", env=stopped.env, check=True)
    assert len(stopped.json("ls")) == 2


@pytest.mark.parametrize("loss", ["directory", "content"])
def test_lost_data_never_becomes_an_empty_queue_unasked(stopped, loss):
    if loss == "directory":
        shutil.rmtree(stopped.home / "redis")
    else:
        stopped.data_file.write_bytes(b"")
    for _ in range(2):
        assert "data is missing" in stopped.cli("ls", status=1).stderr
    (stopped.home / "store-id").unlink()
    assert stopped.json("ls") == []


def test_a_newer_format_is_refused(queue):
    with redis.Redis.from_url(queue.json("status")["redis_url"]) as connection:
        connection.set("gpuq:format", 99)
    assert "upgrade gpuq" in queue.cli("submit", "true", status=1).stderr
    queue.cli("down")
    assert "format 99" in queue.cli("ls", status=1).stderr


def test_a_missing_or_old_server_is_named_with_the_remedy(queue, scratch):
    old = scratch / "redis-server"
    message = queue.cli("ls", env={"GPUQ_REDIS_SERVER": str(old)}, status=1).stderr
    assert "no Redis server found" in message
    assert "apt install" in message
    old.write_text("#!/bin/sh\necho Redis server v=6.2.14 sha=0\n")
    old.chmod(0o755)
    assert "is version 6.2.14" in queue.cli("ls", env={"GPUQ_REDIS_SERVER": str(old)}, status=1).stderr


def test_another_server_is_used_with_a_warning_if_it_would_not_persist(queue):
    socket = queue.directory / "other.sock"
    server = queue.spawn(find_binary(), "--port", 0, "--unixsocket", socket, "--save", "", "--requirepass", "s3cret")
    eventually(socket.exists)
    queue.env["GPUQ_REDIS_URL"] = f"unix://:s3cret@{socket}"
    assert "does not persist" in queue.cli("submit", "true").stderr
    assert queue.json("status")["redis_url"] == f"unix://{socket}"
    assert not (queue.home / "redis").exists()
    assert queue.http("GET", "/healthz")[0] == 200
    server.kill()
    server.wait()
    status, reply = queue.http("POST", "/v1/runs", {"command": ["true"]})
    assert (status, queue.http("GET", "/healthz")[0]) == (503, 503)
    assert "s3cret" not in reply["detail"] + (queue.home / "service.log").read_text()


def test_a_very_long_and_odd_home_works(queue):
    queue.home = queue.directory / ("a b%20'\"#?é" * 12) / ("x" * 200)
    queue.env["GPUQ_HOME"] = str(queue.home)
    queue.up().submit("--wait", "echo", "far")
    assert queue.cli("logs", 1).stdout == "far\n"
    sockets = Path(queue.json("status")["redis_url"].removeprefix("unix://")).parent
    queue.cli("down")
    eventually(lambda: not queue.processes())
    assert not sockets.exists()


@pytest.fixture
def small_disk(queue):
    queue.home.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", queue.home], capture_output=True)
    if mount.returncode:
        pytest.skip("a small file system can't be mounted here: that needs root")
    yield queue.home
    queue.close()
    subprocess.run(["umount", "--lazy", queue.home], check=True)


def test_a_full_disk_refuses_loudly_and_all_resumes_with_room(queue, small_disk):
    running, waiting = queue.up().post(queue.gated("--exit", 7)), queue.post(["true"])
    queue.started(running)
    filler = small_disk / "filler"
    with contextlib.suppress(OSError):
        filler.write_bytes(b"x" * 2**23)
    refused = queue.cli("submit", "--env", f"PADDING={'x' * 20_000}", "true", status=1)
    assert refused.stdout == ""
    assert "is full" in refused.stderr
    queue.open_gate(running)
    eventually(lambda: len(queue.ledger()) == 2)

    filler.unlink()
    queue.cli("wait", waiting)
    assert [(run["id"], run["exit_code"]) for run in queue.json("ls")] == [(running, 7), (waiting, 0)]
    queue.submit("--wait", sys.executable, "-c", "pass")
