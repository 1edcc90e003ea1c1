"""`up` and `down` end in bounded time and tell the truth, whatever state gpuq's processes are in."""

import contextlib
import ctypes
import fcntl
import os
import pty
import select
import shutil
import signal

import psutil
import pytest

from tests.support.queue import GPUQ, eventually, is_alive, kill

PTRACE_ATTACH = 16
ROLES = ["a worker", "the service", "Redis"]


def pids(queue):
    status = queue.json("status")
    return dict(
        zip(ROLES, [queue.json("gpus")[0]["worker_pid"], status["service_pid"], status["redis_pid"]], strict=True)
    )


def suspend(pid):
    os.kill(pid, signal.SIGSTOP)
    eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)


@contextlib.contextmanager
def hung(pid):
    """Held as by a debugger, so that only KILL has an effect."""
    ptrace = ctypes.CDLL(None).ptrace
    threads = [thread.id for thread in psutil.Process(pid).threads()]
    attached = [thread for thread in threads if ptrace(PTRACE_ATTACH, thread, None, None) == 0]
    if not attached:
        pytest.skip("ptrace is not allowed here")
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        # Linux reports the first thread's end only after those of the others, whose ids may be lower.
        for thread in sorted(attached, key=lambda thread: thread == pid):
            with contextlib.suppress(ChildProcessError):
                while os.WIFSTOPPED(os.waitpid(thread, 0x40000000)[1]):  # __WALL
                    pass


def test_up_wakes_what_is_suspended_and_down_stops_it(queue):
    before = pids(queue.up())
    for pid in before.values():
        suspend(pid)
    said = queue.cli("up").stderr
    assert said.splitlines() == [
        f"{role} (pid {before[role]}) was suspended, and has been told to go on" for role in ROLES
    ]
    assert pids(queue) == before
    queue.submit("--wait", "true")

    for pid in before.values():
        suspend(pid)
    assert queue.cli("down").stderr == "stopped the service and 1 worker\n"
    assert not any(map(is_alive, before.values()))


@pytest.mark.parametrize(
    ("role", "words"),
    [
        ("a worker", "the worker for GPU 0 (pid {pid}) does not answer"),
        ("the service", "the service (pid {pid}) does not answer"),
        ("Redis", "the store is unreachable"),
    ],
)
def test_up_says_what_hangs(queue, role, words):
    pid = pids(queue.up())[role]
    with hung(pid):
        if role == "a worker":
            queue.until_gpu(0, "offline")
        result = queue.cli("up", status=1)
    assert result.stdout == ""
    assert words.format(pid=pid) in result.stderr


def test_down_kills_a_redis_that_hangs_and_loses_nothing(queue):
    queue.post(["true"])
    pid = queue.json("status")["redis_pid"]
    with hung(pid):
        down = queue.spawn(*GPUQ, "down")
        eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    assert (down.wait(60), down.output.read_text()) == (0, "stopped the service\n")
    assert len(queue.json("ls")) == 1


def test_a_live_view_does_not_start_a_service_that_down_had_to_kill(queue):
    view = queue.spawn(*GPUQ, "ls", "--watch")
    eventually(lambda: "No runs" in view.output.read_text())
    pid = queue.json("status")["service_pid"]
    with hung(pid):
        down = queue.spawn(*GPUQ, "down")
        eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    assert down.wait(60) == 0
    eventually(lambda: "gpuq is down" in view.output.read_text())
    assert [process.pid for process in queue.processes()] == [view.pid]


def test_down_says_so_when_only_redis_was_up(queue):
    status = queue.json("status")
    kill(status["service_pid"])
    (queue.home / "redis.sock").unlink()
    assert queue.cli("down").stderr == "stopped Redis\n"
    assert not is_alive(status["redis_pid"])


def test_a_command_that_hangs_as_it_starts_the_service_holds_up_no_other(queue):
    queue.home.mkdir()
    with (queue.home / "start.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert queue.submit("true") == [1]


def test_down_stops_everything_and_knows_the_runs_when_their_records_are_deleted(queue):
    command = queue.up().started(queue.post(queue.gated()))["pid"]
    before = pids(queue)
    shutil.rmtree(queue.home / "attempts")
    assert queue.cli("down").stderr == (
        "stopped the service and 1 worker\nstill running, to be adopted after `gpuq up`: run 1\n"
    )
    assert not any(map(is_alive, before.values()))
    queue.cli("down", "--cancel")
    assert not is_alive(command)
    assert queue.json("show", 1)["state"] == "cancelled"


@pytest.mark.parametrize("command", [["top"], ["ls", "--watch"]])
def test_a_live_view_says_that_gpuq_is_down_and_leaves_it_so(queue, command):
    ours, theirs = pty.openpty()
    view, seen = queue.spawn(*GPUQ, *command, env={"TERM": "xterm"}, stdin=theirs, stdout=theirs), bytearray()

    def times_shown(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 2**16))
        return seen.count(text)

    try:
        eventually(lambda: times_shown(b"No runs"))
        queue.cli("down")
        eventually(lambda: times_shown(b"gpuq is down") >= 3)
        assert [process.pid for process in queue.processes()] == [view.pid]
        queue.submit("true")
        eventually(lambda: times_shown(b"1 staged"))
    finally:
        view.kill()
        os.close(ours)
        os.close(theirs)
