"""Two Unix users, each with a queue of their own, on one card."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuq.store.server import find_binary
from tests.deployment.lab import until_in_line
from tests.support.machine import Machine
from tests.support.queue import GPUQ, eventually

UIDS = (61001, 61002)  # they need no account


def open_view(queue, spare):
    """A private mount namespace in which any user can reach this Python and this checkout, even under /root."""
    needed = [sys.base_prefix, sys.prefix, Path(__file__).parents[2], Path(find_binary()).resolve().parent]
    keep, cover, restore = [], {}, []
    for number, path in enumerate(sorted({Path(each).resolve() for each in needed})):
        if closed := [parent for parent in path.parents if not parent.stat().st_mode & 0o001]:
            stash = spare / f"stash-{number}"
            keep += [["mkdir", stash], ["mount", "--bind", path, stash]]
            cover[closed[-1]] = ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed[-1]]
            restore += [["mkdir", "-p", path], ["mount", "--bind", stash, path], ["umount", stash]]
    steps = [shlex.join(map(str, step)) for step in [*keep, *cover.values(), *restore]]
    script = "; ".join(["set -e", "umask 022", *steps, "echo made", "exec sleep 600"])
    holder = queue.spawn("unshare", "--mount", "--propagation", "private", "sh", "-c", script)
    eventually(lambda: "made\n" in holder.output.read_text() or holder.poll() is not None)
    if holder.poll() is not None:
        pytest.skip(f"a mount namespace can't be made here: {holder.output.read_text().strip()}")
    return ["nsenter", "-t", str(holder.pid), "--mount", "--wd=/"]


class User:
    def __init__(self, uid, queue, view):
        self.uid, self.queue = uid, queue
        for directory in (queue.directory, queue.work):
            os.chown(directory, uid, uid)
        self._prefix = [*view, "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        self._prefix += ["env", f"--chdir={queue.work}", f"HOME={queue.directory}"]

    def run(self, *argv, **variables):
        argv, env = [*self._prefix, *map(str, argv)], {**self.queue.env, **variables}
        return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)

    def gpuq(self, *arguments):
        result = self.run(*GPUQ, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture
def users(make_queue, scratch, stand_in):
    if os.getuid() != 0:
        pytest.skip("only root can act as two other users")
    if missing := [tool for tool in ("unshare", "nsenter", "setpriv") if not shutil.which(tool)]:
        pytest.skip(f"acting as other users needs {', '.join(missing)}")
    machine = Machine(scratch / "machine", shutil.copytree(stand_in, scratch / "library")).add(1)
    for name, mode in {".": 0o755, "library": 0o755, "machine": 0o1777, "machine/processes": 0o1777}.items():
        (scratch / name).chmod(mode)
    (scratch / "ledger").touch()
    (scratch / "ledger").chmod(0o666)
    view = open_view(make_queue(), scratch)
    users = [User(uid, make_queue(machine), view) for uid in UIDS]
    if (probe := users[0].run(*GPUQ, "--version")).returncode:
        pytest.skip(f"other users can't run this installation: {probe.stderr[-200:]}")
    for user in users:
        user.queue.ledger_path = scratch / "ledger"
        user.gpuq("up")
    return users


def test_two_users_take_turns_and_can_not_reach_each_other(users):
    first, second = users
    for user in users:
        user.gpuq("submit", "-p", "n=range[3]", "--", *user.queue.gated("--mib", 8000, "--say", "secret", user.uid))
        first.queue.started(1)

    for run_id in (1, 2, 3):
        for user, other in (users, users[::-1]):
            entry = eventually(lambda: (ledger := first.queue.ledger())[-1]["event"] == "start" and ledger[-1])
            assert (entry["rest"][0], entry["run"]) == (str(user.uid), run_id)
            assert Path(f"/proc/{entry['pid']}").stat().st_uid == user.uid
            if (waiting := run_id + (other is first)) <= 3:
                holder = f"in use by another gpuq queue, of user {user.uid}"
                other.queue.until(waiting, lambda run, holder=holder: holder in (run["reason"] or ""))
                until_in_line(other.queue)
            user.queue.open_gate(run_id)
            assert user.queue.ended(run_id)["owner"] == str(user.uid)
    assert first.queue.most_at_once() == {"0": 1}
    assert first.gpuq("logs", 1) == "secret\n"

    home, url = first.queue.home, first.queue.address[0]
    for path in (home / "token", next(home.glob("logs/*/1.1.log")), next(home.glob("redis/*/*.incr.aof"))):
        assert "Permission denied" in second.run("cat", path).stderr
    connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
    for socket in ("service.sock", "redis.sock"):
        assert "PermissionError" in second.run(sys.executable, "-c", connect, home / socket).stderr
    for command in (["ls"], ["logs", 1], ["rm", 1], ["submit", "--", "true"]):
        by_url = second.run(*GPUQ, *command, GPUQ_URL=url, GPUQ_TOKEN=second.queue.address[1])
        assert (by_url.returncode, by_url.stdout) == (1, "")
        assert "the token is missing or wrong" in by_url.stderr
    for command in ("ls", "down"):
        by_home = second.run(*GPUQ, command, GPUQ_HOME=str(home))
        assert (by_home.returncode, by_home.stdout) == (1, "")
        assert "Traceback" not in by_home.stderr
    assert [run.id for run in first.queue.client.runs()] == [1, 2, 3]
