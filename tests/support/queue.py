"""One gpuq installation, driven from outside through its real programs."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections import Counter
from pathlib import Path

import psutil

from gpuq.base.settings import Home
from gpuq.client import Client
from gpuq.daemons import control

GPUQ = [sys.executable, "-m", "gpuq"]
TRAIN = str(Path(__file__).with_name("train.py"))
# Every process that a test starts, however far down, has this variable. That is how they are found at the end.
MARK = "GPUQ_TEST_DIRECTORY"
WAIT_S = 120  # only a test that fails sits this out


def eventually(check, timeout=WAIT_S):
    """Returns the first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.05)
    return result


def is_alive(pid):
    """An ending process shows as a zombie while its other threads still hold its locks and sockets."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid))


def processes_in(directory):
    """All that are alive of those started for a test's directory. Redis overwrites its environment with its title."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if any(Path(place).is_relative_to(directory) for place in (process.environ().get(MARK, ""), process.cwd())):
                found.append(process)
    return [process for process in found if process.pid != os.getpid() and is_alive(process.pid)]


def end_all(find):
    while processes := find():
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


class Queue:
    command_timeout_s = 170
    members = ()  # of a shared queue

    def __init__(self, directory, machine=None, python=sys.executable, **variables):
        """`python` is the interpreter in which the gpuq to be driven is installed."""
        self.gpuq = [str(python), "-m", "gpuq"]
        self.directory = directory
        self.machine = machine
        self.home = directory / "home"
        self.work = directory / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        self.ledger_path = directory / "ledger"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GPUQ_", "CUDA_", "SLURM_", "SBATCH_"))}
        inherited.pop("XDG_RUNTIME_DIR", None)  # keeps gpuq from making scopes in the developer's own systemd
        self.env = {
            **inherited,
            **(machine.env if machine else {}),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GPUQ_HOME": str(self.home),
            "GPUQ_PORT": "0",
            "GPUQ_CGROUPS": "off",  # root needs no XDG_RUNTIME_DIR to reach systemd
            "GPUQ_LOCK_DIR": str(machine.directory if machine else directory),
            "COLUMNS": "80",
            MARK: str(directory),
            **variables,
        }
        self._children = []
        self._output_numbers = itertools.count()  # several threads may spawn at once
        self._address = None

    def cli(self, *arguments, status=0, env=None, cwd=None, text=True, **options):
        """Runs a command and checks its exit status, unless `status` is None."""
        result = subprocess.run(
            [*self.gpuq, *(each if isinstance(each, bytes) else str(each) for each in arguments)],
            env={**self.env, **(env or {})},
            cwd=cwd or self.work,
            capture_output=True,
            text=text,
            timeout=self.command_timeout_s,
            **{"stdin": None if "input" in options else subprocess.DEVNULL, **options},
        )
        assert status in (None, result.returncode), f"{arguments} exited with {result.returncode}: {result.stderr}"
        return result

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def spawn(self, *argv, env=None, **options):
        """Starts any program. Its output goes to the file `process.output` unless redirected."""
        output = self.directory / f"output-{next(self._output_numbers)}"
        with output.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "cwd": self.work, **options}
            process = subprocess.Popen(list(map(str, argv)), env={**self.env, **(env or {})}, **streams)
        process.output = output
        self._children.append(process)
        return process

    def worker(self, gpu, *arguments, env=None):
        """A worker in the foreground, once it is ready."""
        process = self.spawn(*self.gpuq, "worker", "--gpu", gpu, *arguments, env=env)
        eventually(lambda: "is ready" in process.output.read_text() or process.poll() is not None)
        assert "is ready" in process.output.read_text(), process.output.read_text()
        return process

    def up(self, gpus=1, **facts):
        """Gives the machine this many more cards, and starts everything."""
        self.machine.add(gpus, **facts)
        self.cli("up")
        return self

    def submit(self, *arguments, **options):
        """Returns the ids that `gpuq submit` printed."""
        return [int(line) for line in self.cli("submit", *arguments, **options).stdout.splitlines()]

    def train(self, *arguments):
        """The command of train.py, writing to this queue's ledger."""
        return [sys.executable, "-S", TRAIN, "--ledger", str(self.ledger_path), *map(str, arguments)]

    def gated(self, *arguments):
        """The command of a run that goes on until `open_gate`."""
        return self.train("--until", self.directory / "gate-RUN", *arguments)

    def open_gate(self, *run_ids):
        for run_id in run_ids:
            (self.directory / f"gate-{run_id}").touch()

    def ledger(self):
        lines = self.ledger_path.read_text().splitlines(keepends=True) if self.ledger_path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def started(self, run_id):
        """Waits until the run's command says that it runs, and returns its entry in the ledger."""
        return eventually(lambda: next((entry for entry in self.ledger() if entry["run"] == run_id), None))

    def most_at_once(self):
        """For each device, the most runs that were on it together, by the commands' own account."""
        now, most = Counter(), Counter()
        for entry in sorted(self.ledger(), key=lambda entry: entry["at"]):
            for device in entry["mask"].split(","):
                now[device] += 1 if entry["event"] == "start" else -1
                most[device] = max(most[device], now[device])
        return dict(most)

    @property
    def address(self):
        """The service's URL and token. `forget_address` after anything that restarts the service."""
        if self._address is None:
            self._address = self._url(), (self.home / "token").read_text().strip()
        return self._address

    def _url(self):
        """Starts the service unless it is up. If it is, this spares a `gpuq url`."""
        if "GPUQ_URL" not in self.env and control.service_pid_file(Home(self.home)).is_ready():
            with contextlib.suppress(OSError, ValueError):
                return json.loads((self.home / "service.json").read_text())["url"]
        return self.cli("url").stdout.strip()

    def forget_address(self):
        self._address = None

    @property
    def client(self):
        return Client(*self.address)

    def http(self, method, path, body=None, headers=None):
        """Returns the status and the body, parsed if it is JSON."""
        url, token = self.address
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", **(headers or {})}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(urllib.request.Request(url + path, data, headers, method=method), timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            content = response.read()
            return response.status, json.loads(content) if "json" in response.headers["Content-Type"] else content

    def post(self, command, **fields):
        """Stages a run over HTTP, which is quicker than the CLI, and returns its id."""
        status, run = self.http("POST", "/v1/runs", {"command": command, **fields})
        assert status == 201, run
        return run["id"]

    def run(self, run_id):
        status, run = self.http("GET", f"/v1/runs/{run_id}")
        assert status == 200, run
        return run

    def until(self, run_id, condition):
        """Waits until the run is in a state, or meets a predicate, and returns it."""
        meets = condition if callable(condition) else lambda run: run["state"] == condition
        try:
            return eventually(lambda: meets(run := self.run(run_id)) and run)
        except AssertionError:
            raise AssertionError(f"the run never got there: {self.run(run_id)}") from None

    def ended(self, run_id):
        return self.until(run_id, lambda run: run["ended_at"])

    def runs(self):
        """Every run, by id."""
        return {run["id"]: run for run in self.json("ls", "--all")}

    def gpus(self):
        return {gpu["index"]: gpu for gpu in self.http("GET", "/v1/gpus")[1]["gpus"]}

    def until_gpu(self, index, condition):
        meets = condition if callable(condition) else lambda gpu: gpu["state"] == condition
        try:
            return eventually(lambda: meets(gpu := self.gpus()[str(index)]) and gpu)
        except AssertionError:
            raise AssertionError(f"the GPU never got there: {self.gpus()}") from None

    def log(self, run_id):
        return self.http("GET", f"/v1/runs/{run_id}/logs?raw=true")[1].decode()

    def processes(self):
        return processes_in(self.directory)

    def close(self):
        end_all(self.processes)
        for child in self._children:
            child.kill()
            child.communicate()

    def tracebacks(self):
        """gpuq's own logs, if they show that something went wrong inside it."""
        logs = [self.home / "service.log", *self.home.glob("workers/*.log"), *self.directory.glob("output-*")]
        texts = (log.read_text(errors="replace") for log in logs if log.exists())
        return [text for text in texts if "Traceback" in text and "gpuq" in text]
