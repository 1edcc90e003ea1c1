"""A shared queue, and real Unix users for it, who are made for a test and removed after it."""

import json
import os
import pwd
import random
import shlex
import shutil
import socket
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import pytest

from gpuq.linux.privileges import account_of, acting_as
from gpuq.redis_server.server import find_binary
from tests.support.machine import Machine
from tests.support.queue import GPUQ, MARK, Queue, eventually

TOOLS = ("unshare", "nsenter", "setpriv", "useradd", "userdel", "groupadd", "groupdel")


def open_machine(scratch, stand_in):
    """A machine that every user can use. Skips the test where there can be no other users."""
    if os.getuid() != 0:
        pytest.skip("only root can act as other users")
    os.environ["PATH"] += "" if "/usr/sbin" in os.environ["PATH"].split(":") else ":/usr/sbin"
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"acting as other users needs {', '.join(missing)}")
    machine = Machine(scratch / "machine", shutil.copytree(stand_in, scratch / "library"))
    for name, mode in {".": 0o755, "library": 0o755, "machine": 0o1777, "machine/processes": 0o1777}.items():
        (scratch / name).chmod(mode)
    return machine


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
    script = "; ".join(["set -e", "umask 022", *steps, "echo made", "exec sleep 7200"])
    holder = queue.spawn("unshare", "--mount", "--propagation", "private", "sh", "-c", script)
    eventually(lambda: "made\n" in holder.output.read_text() or holder.poll() is not None)
    if holder.poll() is not None:
        pytest.skip(f"a mount namespace can't be made here: {holder.output.read_text().strip()}")
    return ["nsenter", "-t", str(holder.pid), "--mount", "--wd=/"]


class SharedQueue(Queue):
    """Driven as root. `add_member` makes its users."""

    def __init__(self, directory, machine, **variables):
        self.shared = directory / "run"
        self.policy = directory / "policy.toml"
        super().__init__(
            directory, machine, GPUQ_SHARED_DIR=str(self.shared), GPUQ_POLICY=str(self.policy), **variables
        )
        for each in (directory, self.work):
            each.chmod(0o755)
        self.ledger_path.touch()
        self.ledger_path.chmod(0o666)
        self.view = open_view(self, directory)
        self.gpuq = [*self.view, *self.gpuq]
        self.members, self._groups = [], []
        self._tag = f"gq{os.urandom(3).hex()}"

    def up(self, gpus=1, *options, **facts):
        self.machine.add(gpus, **facts)
        self.cli("up", "--shared", *options)
        return self

    def processes(self):
        return [each for each in super().processes() if str(each.pid) not in self.view]

    def add_group(self, suffix):
        self._groups.append(f"{self._tag}{suffix}")
        subprocess.run(["groupadd", self._groups[-1]], check=True)
        return self._groups[-1]

    def add_member(self, suffix, *groups):
        self.members.append(Member(self, f"{self._tag}{suffix}", groups))
        return self.members[-1]

    def give_own_users(self):
        """The host keeps the users that exist now. Returns its /etc/passwd."""
        (etc := self.directory / "etc").mkdir()
        subprocess.run([*self.view, "cp", "-a", "/etc/.", etc], check=True)
        subprocess.run([*self.view, "mount", "--bind", etc, "/etc"], check=True)
        return etc / "passwd"

    def set_policy(self, text):
        self.policy.write_text(text)
        assert self.http("GET", "/v1/status")[1]["policy_error"] is None

    def close(self):
        super().close()
        for member in self.members:
            member.close()
            member.delete()
        for group in self._groups:
            subprocess.run(["groupdel", group], check=True)


class Member(Queue):
    """One user's view of a shared queue. Their commands have no GPUQ_HOME, and their home is closed to others."""

    def __init__(self, queue, name, groups=()):
        super().__init__(queue.directory / name, queue.machine)
        self.queue, self.name, self.ledger_path = queue, name, queue.ledger_path
        # Far from the next free uid, which a test beside this one may have just given back.
        uid = random.SystemRandom().randrange(100_000, 2**30)
        options = ["--no-create-home", "--no-log-init", "--uid", str(uid), "--home-dir", self.directory]
        options += ["--no-user-group", "--gid", "65534", "--groups", ",".join(groups), "-K", "SUB_UID_COUNT=0"]
        subprocess.run(["useradd", *options, "-K", "SUB_GID_COUNT=0", name], check=True, capture_output=True)
        self.account = account_of(name)
        for directory in (self.directory, self.work):
            os.chown(directory, uid, self.account.gid)
        self.directory.chmod(0o700)
        self.env = {name: value for name, value in queue.env.items() if name not in ("GPUQ_HOME", "GPUQ_POLICY")}
        self.env = {name: value for name, value in self.env.items() if not name.startswith("XDG_")}
        self.env |= {"HOME": str(self.directory), MARK: str(self.directory)}
        self.prefix = [*queue.view, "setpriv", f"--reuid={uid}", f"--regid={self.account.gid}", "--init-groups"]
        self.prefix += ["env", f"--chdir={self.work}"]
        self.gpuq = [*self.prefix, *GPUQ]

    def shell(self, line, *, check=True):
        argv = [*self.prefix, "sh", "-c", line]
        result = subprocess.run(argv, env=self.env, capture_output=True, text=True, timeout=120)
        assert not (check and result.returncode), result.stderr
        return result

    def connect(self):
        """To the shared socket, as this user."""
        connection = HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            with acting_as(self.account):
                connection.sock.connect(str(self.queue.shared / "service.sock"))
        except OSError:
            connection.close()
            raise
        return connection

    @property
    def address(self):
        if self._address is None:
            connection = self.connect()
            connection.request("POST", "/v1/token")
            self._address = self.queue.address[0], json.load(connection.getresponse())["token"]
            connection.close()
        return self._address

    def gated(self, *arguments):
        return self.queue.gated(*arguments)

    def hold_gpu(self, **fields):
        """Stages a run that goes on until the queue's `open_gate`."""
        return self.post(self.gated(), env={MARK: str(self.directory)}, **fields)

    def delete(self):
        if self.name in {entry.pw_name for entry in pwd.getpwall()}:
            subprocess.run(["userdel", "--force", self.name], check=True, capture_output=True)
