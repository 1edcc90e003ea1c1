"""docker-compose.yml as Compose reads it, and its services as plain processes. tests/compose has a real engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from tests.deployment.lab import PASSWORD, free_port
from tests.support.machine import Machine
from tests.support.queue import MARK, eventually, is_alive

ROOT = Path(__file__).parents[2]
SECRETS = {"GPUQ_TOKEN": "a-token-for-tests", "GPUQ_REDIS_PASSWORD": PASSWORD}
CARDS = ["gpu0", "gpu1", "gpu2", "gpu3"]


def succeeds(*command):
    return shutil.which(command[0]) and subprocess.run(command, capture_output=True, timeout=60).returncode == 0


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    tools = (["docker", "compose"], ["docker-compose"])
    tool = next((each for each in tools if succeeds(*each, "version")), None)
    if tool is None:
        pytest.skip("neither `docker compose` nor `docker-compose` is installed")

    no_variables = tmp_path_factory.mktemp("compose") / "env"
    no_variables.touch()

    def config(variables, *profiles):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("GPUQ_", "COMPOSE_"))}
        options = ["-f", ROOT / "docker-compose.yml", "--env-file", no_variables]
        options += [word for profile in profiles for word in ("--profile", profile)]
        return subprocess.run([*tool, *options, "config"], env=env | variables, capture_output=True, text=True)

    return config


@pytest.fixture(scope="module")
def services(compose):
    result = compose(SECRETS, "cpu", *CARDS)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout)["services"]


def mounts(service):
    """Target to source. Compose 1 prints them as text, and later versions as mappings."""
    pairs = (
        each.split(":")[:2] if isinstance(each, str) else (each["source"], each["target"])
        for each in service["volumes"]
    )
    return {target: source for source, target in pairs}


class Stack:
    """Does what the engine would: volumes become directories, and the services' network becomes loopback."""

    def __init__(self, services, queue):
        self._services, self._queue = services, queue
        self._processes = {}
        self._volumes = queue.directory / "volumes"
        redis_port, port = free_port(), free_port()
        self._words = {"@redis:": "@127.0.0.1:", "0.0.0.0": "127.0.0.1", "/opt/gpuq/bin/python": sys.executable}
        self._words |= {"6379": str(redis_port), "7463": str(port)}
        queue.env |= {"GPUQ_URL": f"http://127.0.0.1:{port}", "GPUQ_TOKEN": SECRETS["GPUQ_TOKEN"]}

    def volume(self, name, target):
        path = self._volumes / Path(mounts(self._services[name])[target]).name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def _local(self, name, text):
        paths = {target: str(self.volume(name, target)) for target in mounts(self._services[name])}
        pattern = "|".join([*map(re.escape, self._words), *(f"^{target}" for target in paths)])
        return re.sub(pattern, lambda match: (self._words | paths)[match[0]], text)

    def _command(self, name, words, machine=None):
        own = {key: self._local(name, value) for key, value in self._services[name]["environment"].items()}
        env = {key: self._queue.env[key] for key in ("PATH", MARK)} | (machine.env if machine else {}) | own
        return ["env", "-i", *map("=".join, env.items()), *(self._local(name, word) for word in words)]

    def is_healthy(self, name):
        kind, *words = self._services[name]["healthcheck"]["test"]
        return succeeds(*self._command(name, ["sh", "-c", *words] if kind == "CMD-SHELL" else words))

    def start(self, name, machine=None, prefix=()):
        service = self._services[name]
        command = self._command(name, service["command"] + ["--bind", "127.0.0.1"] * (name == "redis"), machine)
        cwd = self.volume(name, service["working_dir"]) if "working_dir" in service else self._queue.work
        process = self._queue.spawn(*prefix, *command, cwd=cwd)
        eventually(lambda: re.search("(?i)ready|serving on", process.output.read_text()) or process.poll() is not None)
        assert self.is_healthy(name), process.output.read_text()
        self._processes[name] = process
        return process

    def stop(self, name):
        self._processes[name].terminate()
        self._processes[name].wait(60)


@pytest.fixture
def stack(services, make_queue):
    queue = make_queue()
    stack = Stack(services, queue)
    if not shutil.which("redis-cli", path=queue.env["PATH"]):
        pytest.skip("redis-server and redis-cli are not on PATH")
    assert not stack.is_healthy("redis")
    stack.start("redis")
    assert not stack.is_healthy("service")
    stack.start("service")
    return stack, queue


@pytest.mark.parametrize("secret", SECRETS)
def test_there_is_no_default_secret(compose, secret):
    result = compose(SECRETS | {secret: ""}, "cpu")
    assert result.returncode != 0
    assert "set it in .env" in result.stderr


def test_only_the_service_is_published_and_each_worker_has_its_own_card_and_state(services):
    assert [name for name, service in services.items() if "ports" in service] == ["service"]
    (port,) = services["service"]["ports"]
    assert (port.split(":")[0] if isinstance(port, str) else port["host_ip"]) == "127.0.0.1"
    assert all(service["restart"] == "unless-stopped" for service in services.values())
    assert mounts(services["redis"]) == {"/data": "redis"}
    for name, service in services.items():
        if name != "redis":
            assert (service["init"], mounts(service)["/state"]) == (True, name)
            assert ("GPUQ_TOKEN" in service["environment"]) == (name == "service")
        devices = service.get("deploy", {}).get("resources", {}).get("reservations", {}).get("devices", [])
        assert [device["device_ids"] for device in devices] == ([[name[3:]]] if name in CARDS else [])


def test_the_profile_without_a_gpu_runs_a_job(stack):
    stack, queue = stack
    assert not stack.is_healthy("cpu0")
    stack.start("cpu0"), stack.start("cpu1")
    queue.cli("submit", "--worker-env", "--wait", "--shell", "--", 'echo "[$GPUQ_REDIS_URL]"; touch result')
    assert queue.cli("logs", 1).stdout == "[]\n"
    assert (stack.volume("cpu0", "/work") / "result").exists()
    assert [(gpu["host"], gpu["index"]) for gpu in queue.json("gpus")] == [("compose", "0"), ("compose", "1")]
    assert queue.json("status")["warnings"] == []


def test_workers_that_each_see_one_card_are_one_host_with_distinct_cards(stack, scratch, stand_in):
    stack, queue = stack
    views = {name: Machine(scratch / name, stand_in).add(1) for name in CARDS[:2]}
    for name, view in views.items():
        stack.start(name, view)
    expected = [("compose", name[3:], view.uuid(0)) for name, view in views.items()]
    assert [(gpu["host"], gpu["index"], gpu["uuid"]) for gpu in queue.json("gpus")] == expected
    queue.cli("submit", "--worker-env", "--wait", "--on", 1, "--", "printenv", "CUDA_VISIBLE_DEVICES")
    assert (queue.json("show", 1)["gpus"], queue.cli("logs", 1).stdout) == (["1"], "0\n")
    (wide,) = queue.submit("--worker-env", "--gpus", 2, "--", "true")
    assert "one to a run" in queue.json("show", wide)["reason"]


# It takes a second to save on USR1, and then exits with 0.
SAVER = """
import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: (time.sleep(1), print("saved"), sys.exit()))
print("attempt", os.environ["GPUQ_ATTEMPT"])
time.sleep(600 if os.environ["GPUQ_ATTEMPT"] == "1" else 0)
"""


@pytest.fixture
def container():
    """Before a command, this makes it the first process of a namespace whose other processes die with it."""
    prefix = ["unshare", *["--map-root-user"] * (os.getuid() != 0), "--pid", "--fork", "--mount-proc"]
    if not succeeds(*prefix, "true"):
        pytest.skip("a process namespace can't be made here")
    return prefix


def start_a_saver(stack, queue, container, *options):
    """Returns the container, and the processes in it, the worker first."""
    started = stack.start("cpu0", prefix=container)
    queue.submit("--worker-env", "--signal", "USR1", *options, "--", sys.executable, "-c", SAVER)
    eventually(lambda: queue.cli("logs", 1).stdout)
    return started, psutil.Process(started.pid).children(recursive=True)


@pytest.mark.parametrize("is_redis_down", [False, True])
def test_a_containers_restart_lets_its_run_save_and_spends_no_retry(stack, container, is_redis_down):
    stack, queue = stack
    first, (worker, *others) = start_a_saver(stack, queue, container)
    if is_redis_down:
        stack.stop("redis")
    worker.terminate()
    assert first.wait(60) == 0
    assert not any(is_alive(process.pid) for process in others)
    if is_redis_down:
        stack.start("redis")
    else:
        assert queue.json("show", 1)["state"] == "staged"

    stack.start("cpu0", prefix=container)
    queue.cli("wait", 1)
    assert [attempt["cause"] for attempt in queue.json("show", 1)["attempts"]] == ["lost", None]
    assert queue.cli("logs", 1).stdout == "attempt 1\nsaved\n--- attempt 2 ---\nattempt 2\n"


def test_a_container_that_is_killed_loses_its_attempt_and_a_retry_makes_up_for_it(stack, container):
    stack, queue = stack
    first, (worker, *_) = start_a_saver(stack, queue, container, "--retries", 1)
    worker.kill()
    first.wait(60)
    eventually(lambda: "unreachable" in (queue.json("show", 1)["reason"] or ""))

    stack.start("cpu0", prefix=container)
    queue.cli("wait", 1)
    assert [attempt["cause"] for attempt in queue.json("show", 1)["attempts"]] == ["lost", None]
    assert queue.cli("logs", 1).stdout == "attempt 1\n--- attempt 2 ---\nattempt 2\n"
