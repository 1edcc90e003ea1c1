"""A queue of one of the guest's users, and what the guest's kernel and systemd show of it."""

import json
import pwd
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.machine import Machine
from tests.support.queue import Queue, eventually

CGROUPS = Path("/sys/fs/cgroup")
NVIDIA_MAJOR = 195
MINORS = (2, 0, 1)  # of GPUs 0, 1 and 2


class GuestQueue(Queue):
    """Each command of an ordinary user has a login session of its own, and so ends with a logout."""

    command_timeout_s = 350

    def __init__(self, user):
        directory = Path(tempfile.mkdtemp(prefix="gpuq-test-"))
        machine = Machine(directory / "machine", "/opt")
        for minor in MINORS:
            machine.add(minor=minor)
        super().__init__(directory, machine, GPUQ_CGROUPS="auto", HOME=pwd.getpwnam(user).pw_dir)
        self.user = user
        self.login = [] if user == "root" else ["su", "-c", 'exec "$@"', "--", user, "sh"]
        self.gpuq = [*self.login, *self.gpuq]
        subprocess.run(["chown", "-R", user, directory], check=True)

    def until(self, run_id, condition):
        """Asks seldom, since an answer costs the guest as much as the work that is waited for."""
        return slowly(lambda: condition(run := self.run(run_id)) and run)

    @property
    def address(self):
        """Without `gpuq url`, since each command takes the guest seconds."""
        return json.loads((self.home / "service.json").read_text())["url"], (self.home / "token").read_text().strip()

    def shell(self, line, **fields):
        """Starts a run, and returns its id and the first line that it prints."""
        run_id = self.post(["sh", "-c", line], **fields)
        self.until(run_id, lambda run: run["started_at"])
        return run_id, slowly(lambda: self.log(run_id)).splitlines()[0]

    def sleeper(self, **fields):
        """A run that goes on until `open_gate`, and its pid. A shell's loop would keep the guest's cores busy."""
        wait = f"import os, time\nwhile not os.path.exists('{self.directory}/gate-$GPUQ_RUN_ID'): time.sleep(0.3)"
        run_id, pid = self.shell(f'echo $$; exec {sys.executable} -S -c "{wait}"', **fields)
        return run_id, int(pid)

    def finish(self, run_id):
        self.open_gate(run_id)
        run = self.ended(run_id)
        assert (run["state"], run["attempt"]) == ("completed", 1)
        return run

    def confinement(self):
        (host,) = self.http("GET", "/v1/hosts")[1]["hosts"]
        return host["confinement"]["memory"], host["confinement"]["devices"]

    def advice(self):
        """What `gpuq doctor` says of cgroups."""
        report = self.cli("doctor", "--python", "/bin/false", status=None).stdout
        return " ".join(report[report.index(" cgroups ") :].split())


def slowly(check):
    return eventually(lambda: check() or time.sleep(0.4), 240)


def hog(mib, seconds=0):
    return f"{sys.executable} -S -c 'import time; data = bytes(1 << 20) * {mib}; time.sleep({seconds})'"


def cgroup_of(pid):
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def shim_of(pid):
    return psutil.Process(pid).ppid()


def _find(pattern):
    """Not `rglob`, which fails on a cgroup that goes meanwhile."""
    return subprocess.run(["find", CGROUPS, "-name", pattern], capture_output=True, text=True).stdout.split()


def cgroups_of_attempts():
    return _find("gpuq-run*") + _find("gpuq-trial*")


def scopes_of_runs(queue):
    """As cgroups, and as systemd lists them."""
    manager = "--system" if queue.user == "root" else "--user"
    command = [*queue.login, "systemctl", manager, "list-units", "--all", "--no-legend", "runs-gpuq-*"]
    return _find("runs-gpuq-*") + subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
