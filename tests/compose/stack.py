"""docker-compose.yml's `cpu` profile, started in the guest as docs/setup.md says."""

import os
import subprocess
import sys
import time
from pathlib import Path

from gpuq.client import Client
from gpuq.errors import Unavailable
from tests.compose.base_image import WHEELS
from tests.support.queue import eventually

PROJECT = Path("/opt/project")
URL, TOKEN = "http://127.0.0.1:7463", "a-token-for-tests"
# Under emulation, everything takes ten times as long or more.
WAIT_S = 900
POLL_S = 2
# At their usual pace, the health checks alone would keep the guest busy.
SLOWER_CHECKS = """\
services:
  redis: {healthcheck: {interval: 30s, timeout: 5m}}
  service: {healthcheck: {interval: 1m, timeout: 5m}}
  cpu0: {healthcheck: {interval: 2m, timeout: 5m}}
  cpu1: {healthcheck: {interval: 2m, timeout: 5m}}
"""


def slowly(check):
    """Returns the first true result of `check`. A service that is still starting counts as a false one."""

    def look():
        try:
            return check() or time.sleep(POLL_S)
        except Unavailable:
            return time.sleep(POLL_S)

    return eventually(look, WAIT_S)


def output_of(*command, **variables):
    began = time.monotonic()
    result = subprocess.run(command, cwd=PROJECT, env=os.environ | variables, capture_output=True, text=True)
    print(f"{' '.join(command)[:100]}: {time.monotonic() - began:.0f} s")
    assert result.returncode == 0, (result.stdout + result.stderr)[-1200:]
    return result.stdout


class Stack:
    def __init__(self):
        self.client = Client(URL, TOKEN)

    def start(self):
        output_of("systemctl", "start", "docker")
        variables = f"ENV PATH=/usr/local/bin:/usr/bin:/usr/sbin PIP_NO_INDEX=1 PIP_FIND_LINKS=/{WHEELS}"
        output_of("docker", "import", "--change", variables, "/opt/base.tar", "python:3.12-slim")
        output_of("docker", "tag", "python:3.12-slim", "redis:7.4")
        (PROJECT / ".env").write_text(f"GPUQ_TOKEN={TOKEN}\nGPUQ_REDIS_PASSWORD=password4tests\n")
        (PROJECT / "docker-compose.override.yml").write_text(SLOWER_CHECKS)
        self.compose("build", "service")
        self.compose("up", "-d")
        slowly(lambda: [gpu.state for gpu in self.client.gpus()] == ["free", "free"])

    def compose(self, *arguments, **variables):
        return output_of(
            "docker-compose", "--profile", "cpu", *arguments, COMPOSE_HTTP_TIMEOUT=str(WAIT_S), **variables
        )

    def gpuq(self, *arguments):
        return output_of(sys.executable, "-m", "gpuq", *arguments, GPUQ_URL=URL, GPUQ_TOKEN=TOKEN)

    def health(self):
        """Of each container."""
        containers = output_of("docker", "ps", "--all", "--quiet").split()
        return output_of("docker", "inspect", "--format", "{{.State.Health.Status}}", *containers).split()

    def open_gate(self, run_id):
        Path(f"/var/lib/docker/volumes/{PROJECT.name}_work/_data/gate-{run_id}").touch()
