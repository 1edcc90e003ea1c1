"""Damage to the files of the service, the workers and the private Redis, while they run and while they are down."""

import contextlib
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest
import redis

from gpuq.daemons.own_log import MAX_BYTES
from tests.support import damage
from tests.support.queue import eventually, is_alive, kill

OWN_FILES = ["token", "service.json", "service.lock", "start.lock", "store-id", "service.log", "redis/lock"]
OWN_FILES += ["redis/redis.log", "workers/*.lock", "workers/gpu0.log"]
SOCKETS = ["service.sock", "redis.sock"]


@pytest.fixture(autouse=True)
def unprivileged(queue):
    queue.gpuq = [*damage.UNPRIVILEGED, *queue.gpuq]


def paths(queue, patterns):
    found = [path for pattern in patterns for path in queue.home.glob(pattern)]
    assert len(found) == len(patterns)
    return found


def pids(queue):
    status = queue.json("status")
    return status["service_pid"], queue.json("gpus")[0]["worker_pid"], status["redis_pid"]


def states(queue):
    return [run["state"] for run in queue.json("ls")]


def is_writable_file(path):
    return path.is_file() and path.stat().st_mode & 0o600 == 0o600


def accepts_connections(path):
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(FileNotFoundError):
        return probe.connect_ex(str(path)) == 0 and path.stat().st_mode & 0o200
    return False


@pytest.fixture
def busy(queue):
    """Run 1 is running, and run 2 waits."""
    queue.up().started(queue.post(queue.gated("--exit", 3)))
    queue.post(["echo", "second"])
    return queue


def assert_carries_on(queue):
    queue.forget_address()
    queue.open_gate(1)
    queue.cli("wait", 2)
    assert [(run["exit_code"], run["attempt"]) for run in queue.json("ls")] == [(3, 1), (0, 1)]


def test_a_running_queue_puts_back_all_of_its_files(busy):
    """One after another, since each pid file and the id, gone together, mean that the directory was deleted."""
    service, worker, _ = pids(busy)
    texts = {path: path.read_text() for path in paths(busy, ["token", "service.json", "store-id", "*e.lock"])}
    home_id = os.readlink(busy.home / "id")
    deleted = paths(busy, [*OWN_FILES, *SOCKETS])
    for path in deleted:
        damage.delete(path)
    eventually(lambda: all(path.exists() for path in deleted if path.name != "start.lock"))
    (busy.home / "id").unlink()
    eventually((busy.home / "id").is_symlink)
    assert {path: path.read_text() for path in texts} == texts
    assert os.readlink(busy.home / "id") == home_id
    assert pids(busy)[:2] == (service, worker)
    assert_carries_on(busy)


@pytest.mark.parametrize("harm", damage.KINDS[1:])
def test_a_running_queue_repairs_its_files(busy, harm):
    service, worker, _ = pids(busy)
    texts = {path: path.read_text() for path in paths(busy, ["token", "service.json", "*e.lock", "workers/*.lock"])}
    for path in paths(busy, [*OWN_FILES, *SOCKETS]):
        harm(path)
    eventually(lambda: all(is_writable_file(path) and path.read_text() == text for path, text in texts.items()))
    eventually(lambda: all(accepts_connections(busy.home / name) for name in SOCKETS))
    busy.cli("up")
    assert pids(busy)[:2] == (service, worker)
    assert_carries_on(busy)


@pytest.mark.parametrize("harm", damage.KINDS)
def test_down_finds_every_process_whose_files_are_damaged_and_up_starts_on_them(busy, harm):
    processes, token = pids(busy), busy.address[1]
    for pid in processes:
        os.kill(pid, signal.SIGSTOP)  # so that they repair nothing
    for path in paths(busy, [*OWN_FILES, *SOCKETS]):
        harm(path)
    assert busy.cli("down").stderr == (
        "stopped the service and 1 worker\nstill running, to be adopted after `gpuq up`: run 1\n"
    )
    assert not any(map(is_alive, processes))

    harm(busy.home / "id")
    busy.cli("up")
    assert len(busy.cli("token").stdout.strip()) == len(token)
    assert_carries_on(busy)
    assert busy.cli("logs", 2).stdout == "second\n"


@pytest.mark.parametrize("harm", damage.KINDS)
def test_a_command_waits_for_the_token_and_the_socket_to_be_put_back(queue, harm):
    service = queue.json("status")["service_pid"]
    for name in ("token", "service.sock"):
        harm(queue.home / name)
        assert queue.json("status")["service_pid"] == service


def test_what_stood_in_a_files_place_is_kept(queue):
    queue.cli("ls")
    queue.cli("down")
    damage.replace_with_directory(queue.home / "token")
    queue.cli("ls")
    assert [path.read_text() for path in queue.home.glob("token.damaged-*/somebodys")] == ["data"]


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("redis", damage.delete),
        ("redis/appendonlydir", damage.empty),
        ("redis/appendonlydir/*.incr.aof", damage.cut_short),
        ("redis/appendonlydir/*.manifest", damage.replace_with_directory),
    ],
)
def test_data_that_is_lost_under_a_running_redis_is_written_out_again(busy, pattern, harm):
    redis_pid = pids(busy)[2]
    harm(*paths(busy, [pattern]))
    busy.post(["true"], hold=True)
    eventually(lambda: not is_alive(redis_pid))
    assert "has been written out again" in eventually(lambda: busy.cli("status", status=None).stdout)
    for pid in pids(busy):
        kill(pid)
    assert states(busy) == ["running", "staged", "held"]


@pytest.mark.parametrize("command", ["down", "ls"])
def test_data_that_was_lost_while_no_service_watched_is_saved_by_the_next_command(busy, command):
    kill(pids(busy)[0])
    shutil.rmtree(busy.home / "redis")
    assert "has been written out again" in busy.cli(command).stderr
    busy.cli("down")
    assert states(busy) == ["running", "staged"]


def test_the_data_and_the_socket_may_be_deleted_just_before_down(busy):
    shutil.rmtree(busy.home / "redis")
    (busy.home / "redis.sock").unlink()
    busy.cli("down")
    assert states(busy) == ["running", "staged"]


def test_writes_are_refused_while_the_data_cannot_be_written_out(queue):
    queue.post(["true"])
    status = queue.json("status")
    shutil.rmtree(queue.home / "redis")
    (queue.home / "redis").symlink_to(queue.directory / "unmounted")
    eventually(lambda: "can't be written there again" in queue.cli("status", status=None).stdout)
    queue.cli("status", status=1)
    refused = queue.cli("submit", "true", status=1)
    assert (refused.stdout, "Redis has the only copy" in refused.stderr) == ("", True)
    assert "it is left running" in queue.cli("down", status=1).stderr
    assert is_alive(status["redis_pid"])

    (queue.home / "redis").unlink()
    assert queue.submit("true") == [2]
    queue.cli("down")
    assert states(queue) == ["staged", "staged"]


@pytest.fixture
def stopped(queue):
    """Run 1 is in the base file, and run 2 in the increment."""
    queue.post(["true"])
    with redis.Redis.from_url(queue.json("status")["redis_url"]) as connection:
        connection.bgrewriteaof()
        eventually(lambda: not connection.info()["aof_rewrite_in_progress"])
    queue.post(["true"])
    queue.cli("down")
    return queue


def drop_last_line(path):
    path.write_text(path.read_text().splitlines(keepends=True)[0])


@pytest.mark.parametrize("harm", [*damage.KINDS, drop_last_line])
def test_a_damaged_list_of_data_files_loses_nothing(stopped, harm):
    harm(*paths(stopped, ["redis/appendonlydir/*.manifest"]))
    assert states(stopped) == ["staged", "staged"]


def test_unreadable_data_is_made_readable(stopped):
    for path in [*stopped.home.glob("redis/appendonlydir/*"), *paths(stopped, ["redis/appendonlydir", "redis"])]:
        damage.make_unreadable(path)
    assert states(stopped) == ["staged", "staged"]


def test_an_emptied_increment_is_not_passed_over_in_silence(stopped):
    (increment,) = paths(stopped, ["redis/appendonlydir/*.incr.aof"])
    size = increment.stat().st_size
    damage.empty(increment)
    assert f"{size:,} bytes shorter than when it stopped" in stopped.cli("ls").stderr


@pytest.mark.parametrize("harm", [damage.delete, damage.replace_with_directory])
def test_a_missing_data_file_is_refused_and_the_remedy_works(stopped, harm):
    harm(*paths(stopped, ["redis/appendonlydir/*.base.aof"]))
    assert "data is missing" in stopped.cli("ls", status=1).stderr
    (stopped.home / "store-id").unlink()
    assert states(stopped) == []


def test_a_new_queue_can_start_at_once_in_a_deleted_directory(queue):
    queue.post(["true"])
    status = queue.json("status")
    shutil.rmtree(queue.home)
    assert queue.submit("true") == [1]
    assert not is_alive(status["service_pid"])
    assert not is_alive(status["redis_pid"])
    assert states(queue) == ["staged"]


def test_the_logs_of_the_service_the_workers_and_redis_are_rotated(queue):
    url = queue.up().json("status")["redis_url"]
    logs = paths(queue, ["service.log", "workers/gpu0.log", "redis/redis.log"])
    for mark in (b"a", b"b"):
        for log in logs:
            with log.open("ab") as file:
                file.write(mark * MAX_BYTES + b"\n")
        earlier = [Path(f"{log}.1") for log in logs]
        eventually(lambda: all(path.exists() and mark * 100 in path.read_bytes() for path in earlier))  # noqa: B023
        eventually(lambda: logs[0].exists() and logs[1].exists())
    queue.submit("--wait", "true")
    with redis.Redis.from_url(url) as connection:
        connection.eval("redis.log(redis.LOG_WARNING, 'a new line')", 0)
    queue.cli("down")
    for log, line in zip(logs, ["stopped", "run 1 started", "a new line"], strict=True):
        assert line in log.read_text()
        assert log.stat().st_size < 10_000
        assert sorted(path.name for path in log.parent.glob(f"{log.name}*")) == [log.name, f"{log.name}.1"]
