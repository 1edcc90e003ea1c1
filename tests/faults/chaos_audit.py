"""Holding what gpuq says against what its user was told and what the commands wrote in their ledger."""

import signal
from collections import Counter, defaultdict, namedtuple

Entry = namedtuple("Entry", "line event run attempt tag detail")

CONFESSIONS = {
    "doubled": "started while a process of another attempt was alive",
    "overbooked": "found GPU {} over-booked",
    "overslept": "had a process that was never ended",
}


def read_ledger(path):
    lines = enumerate(map(str.split, path.read_text().splitlines() if path.exists() else []), 1)
    return [Entry(line, event, int(run), int(attempt), *rest) for line, (event, run, attempt, *rest) in lines]


def audit_ledger(ledger):
    """What the ledger shows by itself."""
    for entry in ledger:
        if entry.event in CONFESSIONS:
            what = CONFESSIONS[entry.event].format(entry.detail)
            yield f"run {entry.run}, attempt {entry.attempt} {what} (ledger line {entry.line})"
    starts = [entry for entry in ledger if entry.event == "start"]
    for (run, attempt), times in Counter((entry.run, entry.attempt) for entry in starts).items():
        if times > 1:
            yield f"run {run}, attempt {attempt} started {times} times"


class Audit:
    def __init__(self, runs, ledger, receipts, shims_killed):
        self._runs, self._receipts, self._shims_killed = runs, receipts, shims_killed
        self._entries = defaultdict(list)
        for entry in ledger:
            self._entries[entry.run].append(entry)

    def violations(self):
        orders = self._receipts.orders
        for run_id in sorted(orders.keys() - self._runs.keys()):
            yield f"run {run_id} was acknowledged, and is lost"
        for run_id in sorted((self._runs.keys() | self._entries.keys()) - orders.keys()):
            yield f"run {run_id} was never acknowledged: a request was carried out twice"
        for run_id in sorted(orders.keys() & self._runs.keys()):
            run, order = self._runs[run_id], orders[run_id]
            for check in (self._attempts, self._ending, self._parents):
                yield from (f"run {run_id} {what}" for what in check(run, order))

    def _attempts(self, run, order):
        entries = self._entries[run["id"]]
        if others := {entry.tag.partition(".")[0] for entry in entries} - {order.tag}:
            yield f"ran the command of {others}, not of {order.tag}"
        for number in {entry.attempt for entry in entries} - {attempt["attempt"] for attempt in run["attempts"]}:
            yield f"made attempt {number}, of which gpuq knows nothing"
        unknown = sum(attempt["exit_code"] is None and attempt["signal"] is None for attempt in run["attempts"])
        if unknown > self._shims_killed[run["id"]]:
            yield f"has no exit status though its shim was spared: {[each['reason'] for each in run['attempts']]}"
        for attempt in run["attempts"]:
            told = {entry.event: entry.detail for entry in entries if entry.attempt == attempt["attempt"]}
            if not self._is_true(run, order, attempt, told):
                yield f"attempt {attempt['attempt']} {attempt['reason']}, gpuq says, but the ledger has {told}"
            gpus = attempt["gpus"]
            mask = ",".join(gpus) or "-"
            if told.get("start", mask) != mask or len(gpus) != order.options.get("gpus", 1):
                yield f"attempt {attempt['attempt']} was given GPUs {gpus} for {order.options}, and saw {told}"

    def _is_true(self, run, order, attempt, told):
        if attempt["exit_code"] is not None:
            return told.get("exit") == str(attempt["exit_code"])
        if attempt["signal"] is None:
            return attempt["cause"] in ("lost", "time_limit")
        may_be_stopped = "time" in order.options or any(asked[run["id"]] for asked in self._receipts.asked.values())
        is_stop = may_be_stopped and attempt["signal"] in (signal.SIGTERM, signal.SIGKILL)
        return is_stop or told.get("signal") == str(attempt["signal"])

    def _ending(self, run, order):
        state, attempts, asked = run["state"], run["attempts"], self._receipts.asked
        allowed, requeues = 1 + order.options["retries"], asked["requeue"][run["id"]]
        successes = [attempt["exit_code"] == 0 and attempt["cause"] is None for attempt in attempts]
        if len(attempts) > allowed + requeues or sum(successes[:-1]) > requeues:
            yield f"was tried too often: {[attempt['reason'] for attempt in attempts]}"
        if run["id"] in self._receipts.cancelled and state != "cancelled":
            yield f"is {state}, though its cancellation was acknowledged"
        is_justified = {
            "completed": successes[-1:] == [True],
            "failed": successes[-1:] == [False] and len(attempts) >= allowed,
            "cancelled": asked["cancel"][run["id"]] or self._is_doomed(order),
        }
        if not is_justified.get(state):
            yield f"is {state} ({run['reason']}) after {len(attempts)} of {allowed} attempts"
        elif state != "cancelled" and any(run[name] != attempts[-1][name] for name in ("exit_code", "signal")):
            yield "does not show the exit status of its last attempt"

    def _parents(self, run, order):
        entries = self._entries[run["id"]]
        if entries and self._is_doomed(order):
            yield f"started, though not all of {order.options['after']} completed"
        for parent in order.options.get("after", []) + order.options.get("after_any", []):
            if entries and any(entry.line > entries[0].line for entry in self._entries[parent]):
                yield f"started before run {parent} had ended (ledger line {entries[0].line})"

    def _is_doomed(self, order):
        parents = (self._runs.get(parent, {}) for parent in order.options.get("after", []))
        return any(parent.get("state") != "completed" for parent in parents)
