"""The user in a chaos run: submits, cancels and requeues, and remembers what the service acknowledged."""

import contextlib
import http.client
import json
import socket
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gpuq.settings import Home

JOB = str(Path(__file__).with_name("chaos_job.sh"))
PATIENCE_S = 90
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
MANNERS = [(84, "plain"), (6, "litter"), (4, "crash"), (4, "hang"), (2, "stubborn")]


class Stuck(Exception):
    """The queue has stopped serving, though all of its processes are restarted."""


@dataclass
class Order:
    """One submission. `tag` is its idempotency key, and its commands write it in the ledger."""

    tag: str
    options: dict


@dataclass
class Receipts:
    orders: dict[int, Order] = field(default_factory=dict)
    # A request whose answer was lost may or may not have been carried out.
    asked: dict[str, Counter] = field(default_factory=lambda: {"cancel": Counter(), "requeue": Counter()})
    cancelled: set[int] = field(default_factory=set)


def weighted(random, choices):
    weights, values = zip(*choices, strict=True)
    return random.choices(values, weights)[0]


class Load:
    def __init__(self, queue, random):
        self._queue, self._random = queue, random
        self._home = Home(queue.home)
        self.receipts = Receipts()
        (queue.work / "locks").mkdir()

    def submit(self, most):
        """Stages one run, or a sweep of at most so many."""
        random, orders = self._random, self.receipts.orders
        order = Order(f"order-{len(orders)}", {**weighted(random, SHAPES), "grace": 0.1})
        options, manner = order.options, weighted(random, MANNERS)
        options["retries"] = weighted(random, [(80, 0), (12, 1), (8, 2)])
        options["priority"] = weighted(random, [(90, 0), (5, 1), (5, -1)])
        if manner in ("hang", "stubborn"):
            options["time"] = 0.2
        if orders and random.random() < 0.12:
            options[random.choice(["after", "after_any"])] = random.sample(list(orders)[-8:], min(2, len(orders)))
        is_sweep = most >= 5 and random.random() < 0.03
        if is_sweep:
            options |= {"params": {"n": "range[5]"}, "max_parallel": 2, "max_failures": 0}
        seats = 2 if "per_gpu" in options or "vram" in options else 1
        seconds = weighted(random, [(25, 0), (70, round(random.uniform(0, 0.15), 3)), (5, 0.6)])
        failures = 0.6 if options["retries"] else 0.1
        codes = [random.randrange(1, 256) * (random.random() < failures) for _ in range(1 + options["retries"])]
        command = ["bash", JOB, order.tag + ".{n}" * is_sweep, seats, seconds, manner, *codes]
        body = {**options, "command": list(map(str, command)), "cwd": str(self._queue.work)}

        reply = self._call("POST", "/v1/sweeps" if is_sweep else "/v1/runs", body, order.tag)
        for run_id in reply["run_ids"] if is_sweep else [reply["id"]]:
            if orders.setdefault(run_id, order) is not order:
                raise Stuck(f"id {run_id} was given to {orders[run_id].tag}, and again to {order.tag}")

    def meddle(self):
        """Now and then cancels or requeues a run."""
        choices = [(90, None), (5, ("cancel", "running")), (3, ("cancel", "staged")), (2, ("requeue", "running"))]
        choice, pick = weighted(self._random, choices), self._random.random()
        if choice is None:
            return
        action, state = choice
        if runs := self._call("GET", f"/v1/runs?state={state}")["runs"]:
            run_id = runs[int(pick * len(runs))]["id"]
            reply = self._call(
                "POST",
                f"/v1/actions/{action}",
                {"runs": [run_id]},
                on_try=lambda: self.receipts.asked[action].update([run_id]),
            )
            if action == "cancel":
                self.receipts.cancelled.update(reply["run_ids"])

    def wait_for_room(self, most=BACKLOG):
        """Returns when no more than so many runs have yet to end."""
        fewest, deadline = float("inf"), None
        while (left := self._unended()) > most:
            if left < fewest:
                fewest, deadline = left, time.monotonic() + PATIENCE_S
            if time.monotonic() > deadline:
                runs = self._call("GET", "/v1/runs?state=running,staged,held&limit=8")["runs"]
                states = "; ".join(f"run {run['id']} is {run['state']} ({run['reason']})" for run in runs)
                raise Stuck(f"no run has ended for {PATIENCE_S} s, and {left} are left: {states}")
            time.sleep(0.1)

    def runs(self):
        found, cursor = {}, ""
        while cursor is not None:
            page = self._call("GET", f"/v1/runs?limit=1000&cursor={cursor}")
            found |= {run["id"]: run for run in page["runs"]}
            cursor = page["next"]
        return found

    def _unended(self):
        counts = self._call("POST", "/v1/wait", {"timeout": 0})["counts"]
        return counts["staged"] + counts["held"] + counts["running"]

    def _call(self, method, path, body=None, key=None, on_try=lambda: None):
        """Asks until it is answered. Unlike gpuq's client it starts no service, so that outages last."""
        token = self._home.token.read_text().strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        headers |= {"Idempotency-Key": key} if key else {}
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            with (
                contextlib.suppress(OSError, http.client.HTTPException),
                contextlib.closing(http.client.HTTPConnection("localhost")) as connection,
            ):
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(PATIENCE_S)
                connection.sock.connect(str(self._home.service_socket))
                on_try()
                connection.request(method, path, body and json.dumps(body), headers)
                response = connection.getresponse()
                text = response.read()
                if response.status < 300:
                    return json.loads(text)
                if response.status != 503:
                    raise Stuck(f"{method} {path} was answered with {response.status}: {text.decode()}")
            time.sleep(0.1)
        raise Stuck(f"{method} {path} was not served for {PATIENCE_S} s")
