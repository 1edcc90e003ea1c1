"""The user in a chaos run: submits, cancels and requeues, and remembers what the service acknowledged."""

import itertools
import json
import os
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tests.chaos.chaos_files import write_checkpoints
from tests.chaos.chaos_http import TIMEOUT_S, Stuck, ask

JOB = str(Path(__file__).with_name("chaos_job.sh"))
CLIENT = str(Path(__file__).with_name("chaos_client.py"))
SUBMITS_OF_A_CLIENT = 9
# Enough to keep every card busy through an outage of the service.
BACKLOG = 30

SHAPES = [
    (45, {}),
    (18, {"per_gpu": 2}),
    (12, {"vram": "12G"}),
    (8, {"gpus": 2}),
    (2, {"gpus": 3}),
    (3, {"gpus": 2, "per_gpu": 2}),
    (6, {"on": [0, 1]}),
    (6, {"gpus": 0}),
]
BEHAVIOURS = [
    (76, "plain"),
    (8, "saver"),
    (6, "litter"),
    (4, "crash"),
    (4, "hang"),
    (2, "stubborn"),
    (4, "large"),
    (1, "hog"),
]
# No two large runs fit in this host's memory, and a hog takes more than it asks for.
SETTINGS = {"GPUQ_PREEMPT_AFTER": "0", "GPUQ_HOST_MEMORY": "10G", "GPUQ_HOST_CPUS": "4"}
MEMORY = {"large": "6G", "hog": "10M"}
LISTINGS = [
    ("GET", "/v1/runs?order=newest", None),
    ("GET", "/v1/gpus", None),
    ("GET", "/v1/status", None),
    ("GET", "/v1/timeline", None),
    ("GET", "/metrics", None),
    ("POST", "/v1/overview", {}),
    ("POST", "/v1/report", {}),
]


@dataclass
class Order:
    """One submission. `tag` begins its idempotency key, and its commands write it in the ledger."""

    tag: str
    options: dict
    uid: int = field(default_factory=os.getuid)


@dataclass
class Receipts:
    orders: dict[int, Order] = field(default_factory=dict)
    # A request whose answer was lost may or may not have been carried out.
    asked: dict[str, Counter] = field(default_factory=lambda: {"cancel": Counter(), "requeue": Counter()})
    cancelled: set[int] = field(default_factory=set)
    # What gpuq's own client said of each submit, as chaos_client.py prints it.
    answers: list[dict] = field(default_factory=list)
    client_uid: int = field(default_factory=os.getuid)


def weighted(random, choices):
    weights, values = zip(*choices, strict=True)
    return random.choices(values, weights)[0]


class Load:
    def __init__(self, queue, random):
        self._queue, self._random = queue, random
        queue.env |= SETTINGS
        self.receipts = Receipts()
        self.staged = []  # the ids of the seeded load, without the runs that faults stage
        self._numbers = itertools.count()
        self._clients = []
        for name in ("locks", "gates"):
            (queue.work / name).mkdir()
        self.project = _make_project(queue.work)
        # On a shared queue the first member has the project, and is the one whose script uses gpuq's client.
        self._first = queue.members[0] if queue.members else None
        if self._first:
            self.receipts.client_uid = self._first.account.uid
            subprocess.run(["chown", "-hR", self._first.name, self.project], check=True)
            for directory in (queue.work, queue.work / "locks"):
                directory.chmod(0o777)

    def submit(self, most):
        """Stages one run, or a sweep of at most so many."""
        random, staged = self._random, self.staged
        order = Order(f"order-{len(staged)}", {**weighted(random, SHAPES), "grace": 0.1})
        options, behaviour = order.options, weighted(random, BEHAVIOURS)
        options["retries"] = weighted(random, [(80, 0), (12, 1), (8, 2)])
        options["priority"] = weighted(random, [(90, 0), (5, 1), (5, -1)])
        if behaviour in ("hang", "stubborn"):
            options["time"] = 0.2
        if behaviour in MEMORY:
            options |= {"mem": MEMORY[behaviour], "cpus": 1}
        options["preemptible"] = random.random() < 0.3
        if staged and random.random() < 0.12:
            options[random.choice(["after", "after_any"])] = random.sample(staged[-8:], min(2, len(staged)))
        is_sweep = most >= 5 and random.random() < 0.03
        if is_sweep:
            options |= {"params": {"n": "range[5]"}, "max_parallel": 2, "max_failures": 0}
        seats = 2 if "per_gpu" in options or "vram" in options else 1
        seconds = weighted(random, [(25, 0), (70, round(random.uniform(0, 0.15), 3)), (5, 0.6)])
        failures = 0.6 if options["retries"] else 0.1
        codes = [random.randrange(1, 256) * (random.random() < failures) for _ in range(1 + options["retries"])]
        member = random.choice(self._queue.members) if self._queue.members else None
        if behaviour == "saver":
            options |= {"snapshot": True, "cwd": str(self.project)}
            member = self._first
        staged += self._stage(order, [seats, seconds, behaviour, *codes], member)

    def stage_gated(self, code, snapshot):
        """Stages a run that overtakes the load and goes on until `open_gate`, and returns its id."""
        options = {"retries": 0, "priority": 2, "grace": 0.1}
        if snapshot:
            options |= {"snapshot": True, "cwd": str(self.project)}
        return self._stage(Order(f"gated-{next(self._numbers)}", options), [1, 0, "gated", code], self._first)[0]

    def stage_saver(self):
        """Stages a run that overtakes the load and replaces a checkpoint, and returns its id."""
        options = {"retries": 0, "priority": 2, "grace": 0.1, "snapshot": True, "cwd": str(self.project)}
        return self._stage(Order(f"saver-{next(self._numbers)}", options), [1, 0, "saver", 0], self._first)[0]

    def has_ended(self, run_id):
        return bool(ask(self._queue, "GET", f"/v1/runs/{run_id}")["ended_at"])

    def open_gate(self, run_id):
        (self._queue.work / "gates" / str(run_id)).touch()

    def stage_on_each_gpu(self):
        for index in self._queue.machine.cards:
            self._stage(Order(f"last-on-{index}", {"retries": 0, "on": [index]}), [1, 0, "plain", 0], self._first)

    def start_client(self):
        """Starts a script that submits through gpuq's client. Returns a function that gives its answers so far."""
        tags = [f"client-{next(self._numbers)}" for _ in range(SUBMITS_OF_A_CLIENT)]
        as_member = [*self._first.prefix, "env", "-uGPUQ_HOME", f"--chdir={self._queue.work}"] if self._first else []
        client = self._queue.spawn(*as_member, sys.executable, "-P", CLIENT, JOB, *tags, umask=0)
        self._clients.append(client)
        return lambda: _answers(client)

    def await_clients(self):
        for client in self._clients:
            try:
                client.wait(TIMEOUT_S)
            except subprocess.TimeoutExpired:
                raise Stuck(f"gpuq's client has no answer {TIMEOUT_S} s after the last thaw") from None
            if len(answers := _answers(client)) != SUBMITS_OF_A_CLIENT:
                raise Stuck(f"a client's script broke off: {client.output.read_text()}")
            self.receipts.answers += answers

    def meddle(self):
        """Now and then cancels or requeues a run."""
        choices = [(90, None), (5, ("cancel", "running")), (3, ("cancel", "staged")), (2, ("requeue", "running"))]
        choice, pick = weighted(self._random, choices), self._random.random()
        if choice is None:
            return
        action, state = choice
        if runs := ask(self._queue, "GET", f"/v1/runs?state={state}")["runs"]:
            self.act(action, runs[int(pick * len(runs))]["id"])

    def act(self, action, run_id):
        def on_send():
            self.receipts.asked[action][run_id] += 1

        reply = ask(self._queue, "POST", f"/v1/actions/{action}", {"runs": [run_id]}, on_send=on_send)
        if action == "cancel":
            self.receipts.cancelled.update(reply["run_ids"])

    def read_listings(self):
        """Raises Stuck if one of them fails."""
        for listing in LISTINGS:
            ask(self._queue, *listing)

    def wait_for_room(self, most=BACKLOG):
        """Returns when no more than so many runs have yet to end."""
        fewest, deadline = float("inf"), None
        while (left := self._unended()) > most:
            if left < fewest:
                fewest, deadline = left, time.monotonic() + TIMEOUT_S
            if time.monotonic() > deadline:
                runs = ask(self._queue, "GET", "/v1/runs?state=running,staged,held&limit=8")["runs"]
                states = "; ".join(f"run {run['id']} is {run['state']} ({run['reason']})" for run in runs)
                raise Stuck(f"no run has ended for {TIMEOUT_S} s, and {left} are left: {states}")
            time.sleep(0.1)

    def runs(self):
        found, cursor = {}, ""
        while cursor is not None:
            page = ask(self._queue, "GET", f"/v1/runs?limit=1000&cursor={cursor}")
            found |= {run["id"]: run for run in page["runs"]}
            cursor = page["next"]
        return found

    def log(self, run_id):
        return ask(self._queue, "GET", f"/v1/runs/{run_id}/logs?raw=true").decode()

    def _stage(self, order, arguments, member):
        order.uid = member.account.uid if member else order.uid
        is_sweep = "params" in order.options
        command = ["bash", JOB, f"{order.tag}.{{n}}" if is_sweep else order.tag, *map(str, arguments)]
        body = {"cwd": str(self._queue.work), "umask": 0, **order.options, "command": command}
        reply = ask(self._queue, "POST", "/v1/sweeps" if is_sweep else "/v1/runs", body, order.tag, member=member)
        run_ids = reply["run_ids"] if is_sweep else [reply["id"]]
        for run_id in run_ids:
            if (first := self.receipts.orders.setdefault(run_id, order)) is not order:
                raise Stuck(f"id {run_id} was given to {first.tag}, and again to {order.tag}")
        return run_ids

    def _unended(self):
        counts = ask(self._queue, "POST", "/v1/wait", {"timeout": 0})["counts"]
        if counts["held"]:  # as their files could not be moved back
            ask(
                self._queue,
                "POST",
                "/v1/actions/release",
                {"states": ["held"], "user": self._first and self._first.name},
            )
        return counts["staged"] + counts["held"] + counts["running"]


def _answers(client):
    lines = client.output.read_text().splitlines(keepends=True)
    return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]


def _make_project(work):
    """A repository to take snapshots of. Its links lead a job to the same ledger, locks and gates as all others."""
    project = work / "project"
    project.mkdir(exist_ok=True)
    write_checkpoints(project)
    shared = ("ledger", "locks", "gates")
    (project / ".gitignore").write_text("\n".join([*shared, "*.pt", "saving-*", ".filler", ".gpuq-*"]))
    (project / "train.py").write_text("print('frozen')\n")
    for name in shared:
        (project / name).symlink_to(work / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run(["git", *identity, *words], cwd=project, check=True, capture_output=True)
    return project
