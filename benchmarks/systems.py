"""gpuq and its peers, each installed in a directory of its own, with four slots."""

import contextlib
import http.client
import json
import shlex
import shutil
import subprocess
import sys
import urllib.parse
from pathlib import Path
from typing import Any

import psutil
import redis
import rq

from gpuq.redis_server.binary import find_binary
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue, eventually, is_alive

SLOTS = 4
TIMEOUT_S = 900
Command = list[str]


class StoreBusy(Exception):
    """The service gave up on Redis, which may be busy with the very work that was asked for."""


class System:
    name: str
    program: str | None = None  # what has to be on PATH, if it does not come with gpuq
    drain_share = 1.0

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.queue = Queue(directory, LC_ALL="C.UTF-8")

    @classmethod
    def is_installed(cls) -> bool:
        return cls.program is None or shutil.which(cls.program) is not None

    def start(self) -> None:
        raise NotImplementedError

    def add(self, command: Command) -> None:
        """By the quickest way that the system offers."""
        self.call(self.submit_command(command))

    def submit_command(self, command: Command) -> Command:
        raise NotImplementedError

    def list_command(self) -> Command:
        raise NotImplementedError

    def workers(self) -> list[psutil.Process]:
        return []

    def call(self, command: Command, *, check: bool = True) -> int:
        """Without a time-out, with which `subprocess` would poll for the end and round the time up."""
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.run(command, env=self.queue.env, cwd=self.queue.work, check=check, **quiet).returncode


class Gpuq(System):
    name = "gpuq"
    preempt_after = "10m"

    def start(self) -> None:
        self.queue = Queue(self.directory, LC_ALL="C.UTF-8", GPUQ_PREEMPT_AFTER=self.preempt_after)
        machine = Machine(self.directory / "machine", build_stand_in(self.directory)).add(SLOTS)
        self.queue.env |= machine.env
        self.queue.cli("up")
        status = self.queue.json("status")
        self.service = psutil.Process(status["service_pid"])
        self.redis = redis.Redis.from_url(status["redis_url"], socket_timeout=None)

    def restart_service(self) -> None:
        self.service.terminate()
        eventually(lambda: not is_alive(self.service.pid))
        self.queue.forget_address()
        self.service = psutil.Process(self.queue.http("GET", "/v1/status")[1]["service_pid"])

    def command(self, *arguments: object) -> Command:
        """As the installed script starts it."""
        return [sys.executable, str(Path(sys.executable).with_name("gpuq")), *map(str, arguments)]

    def connect(self) -> tuple[http.client.HTTPConnection, dict[str, str]]:
        """A connection to the service, and the headers that it wants."""
        url, token = self.queue.address
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=TIMEOUT_S), headers

    def post(self, path: str, body: dict[str, Any]) -> Any:
        connection, headers = self.connect()
        with contextlib.closing(connection):
            connection.request("POST", path, json.dumps(body), headers)
            response = connection.getresponse()
            reply = json.load(response)
        if response.status == 503:
            raise StoreBusy(f"POST {path} was refused: {reply}")
        if response.status >= 300:
            raise RuntimeError(f"POST {path} was refused: {reply}")
        return reply

    def add(self, command: Command) -> None:
        self.post("/v1/runs", {"command": command})

    def add_backlog(self, count: int, **options: object) -> int:
        """Stages a sweep that all other runs overtake, and returns its id."""
        body = {"command": ["true"], "params": {"seed": f"range[{count}]"}, "priority": -1, **options}
        return int(self.post("/v1/sweeps", body)["id"])

    def await_count(self, state: str, count: int, **selection: Any) -> None:
        """Work on many runs may go on after its request has been answered."""

        def is_reached() -> bool:
            try:
                return bool(self.post("/v1/wait", {**selection, "timeout": 0})["counts"][state] == count)
            except StoreBusy:
                return False

        eventually(is_reached, TIMEOUT_S)

    def await_rewrite(self) -> None:
        """After many writes Redis rewrites its file, in a process that would compete with what is timed."""
        eventually(lambda: not self.redis.info()["aof_rewrite_in_progress"], TIMEOUT_S)

    def submit_command(self, command: Command) -> Command:
        return self.command("submit", "--", *command)

    def list_command(self) -> Command:
        return self.command("ls")

    def workers(self) -> list[psutil.Process]:
        return [psutil.Process(gpu["worker_pid"]) for gpu in self.queue.gpus().values()]


class StockRq(System):
    """The default, forking worker, on the same Redis server as gpuq's and as durable."""

    name = "RQ"

    def start(self) -> None:
        socket = self.directory / "redis.sock"
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.queue.spawn(find_binary(), "--port", 0, "--unixsocket", socket, *durable)
        eventually(socket.exists)
        self.redis = redis.Redis(unix_socket_path=str(socket), socket_timeout=None)
        self.jobs = rq.Queue(connection=self.redis)
        worker = [Path(sys.executable).with_name("rq"), "worker", "--quiet", "--url", f"unix://{socket}"]
        self._workers = [self.queue.spawn(*worker, env={"CUDA_VISIBLE_DEVICES": str(slot)}) for slot in range(SLOTS)]

    def add(self, command: Command) -> None:
        self.jobs.enqueue(subprocess.call, command)

    def add_backlog(self, count: int) -> None:
        jobs = [rq.Queue.prepare_data(subprocess.call, (["true", "--seed", str(seed)],)) for seed in range(count)]
        rq.Queue("backlog", connection=self.redis).enqueue_many(jobs)

    def submit_command(self, command: Command) -> Command:
        """The least that any program of RQ's has to do."""
        return [sys.executable, "-c", "import rq"]

    def list_command(self) -> Command:
        return self.submit_command([])

    def workers(self) -> list[psutil.Process]:
        return [psutil.Process(worker.pid) for worker in self._workers]


class TaskSpooler(System):
    name = "tsp"
    program = "tsp"

    def start(self) -> None:
        self.queue.env = {name: value for name, value in self.queue.env.items() if not name.startswith("TS_")}
        self.queue.env |= {"TS_SOCKET": str(self.directory / "tsp.sock"), "TMPDIR": str(self.queue.work)}
        self.call(["tsp", "-S", str(SLOTS)])

    def submit_command(self, command: Command) -> Command:
        return ["tsp", *command]

    def list_command(self) -> Command:
        return ["tsp", "-l"]


class Pueue(System):
    name = "pueue"
    program = "pueued"
    drain_share = 0.125  # it starts a dozen tasks a second, however many wait

    def start(self) -> None:
        shared = {
            "pueue_directory": str(self.directory),
            "runtime_directory": str(self.directory),
            "alias_file": str(self.directory / "aliases.yml"),
            "use_unix_socket": True,
            "unix_socket_path": str(self.directory / "pueue.sock"),
        }
        config = self.directory / "pueue.yml"
        config.write_text(json.dumps({"shared": shared}))
        self.queue.env["PUEUE_CONFIG_PATH"] = str(config)
        self.queue.spawn("pueued")
        eventually(lambda: self.call(["pueue", "parallel", str(SLOTS)], check=False) == 0)

    def submit_command(self, command: Command) -> Command:
        return ["pueue", "add", "--", shlex.join(command)]

    def list_command(self) -> Command:
        return ["pueue", "status"]


SYSTEMS: tuple[type[System], ...] = (Gpuq, StockRq, TaskSpooler, Pueue)
