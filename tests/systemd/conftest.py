import os
import stat
import subprocess
from pathlib import Path

import pytest

from tests.systemd.guest import GUEST_MARK
from tests.systemd.system import MINORS, NVIDIA_MAJOR, GuestQueue


def pytest_configure():
    if not GUEST_MARK.exists():
        raise pytest.UsageError("these tests change the machine that they run on: use their target in the Makefile")


def pytest_runtest_logreport(report):
    """At once, since the guest may not live to print a summary."""
    if report.failed:
        print(f"\n{report.longreprtext[-1500:]}", flush=True)


@pytest.fixture(scope="session", autouse=True)
def device_nodes():
    """No driver is behind them, so opening one that is allowed fails with ENXIO, and one that is denied with EPERM."""
    Path("/dev/nvidia-caps").mkdir()
    nodes = {f"nvidia{minor}": (stat.S_IFCHR, NVIDIA_MAJOR, minor) for minor in MINORS}
    nodes["nvidiactl"] = stat.S_IFCHR, NVIDIA_MAJOR, 255
    nodes["nvidia-modeset"] = stat.S_IFCHR, NVIDIA_MAJOR, 254
    nodes["nvidia-uvm"] = stat.S_IFCHR, 508, 0
    nodes["nvidia-caps/nvidia-cap1"] = stat.S_IFCHR, 509, 1
    nodes["disk-with-a-gpus-number"] = stat.S_IFBLK, NVIDIA_MAJOR, 0
    for name, (kind, major, minor) in nodes.items():
        os.mknod(f"/dev/{name}", kind, os.makedev(major, minor))
        os.chmod(f"/dev/{name}", 0o666)


@pytest.fixture(scope="module")
def make_queue():
    queues = []

    def make(user, *, lingers=False):
        if user != "root":
            subprocess.run(["useradd", "--create-home", user], check=True)
        if lingers:
            subprocess.run(["loginctl", "enable-linger", user], check=True)
        queues.append(GuestQueue(user))
        return queues[-1]

    yield make
    for queue in queues:
        queue.close()
        if queue.user != "root":
            for verb in ("disable-linger", "terminate-user"):
                subprocess.run(["loginctl", verb, queue.user], capture_output=True)
    if logs := [text for queue in queues for text in queue.tracebacks()]:
        pytest.fail("\n".join(logs)[-20_000:])
