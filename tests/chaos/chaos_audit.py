"""Holding what gpuq says against what its user was told and what the commands wrote in their ledger."""

import signal
from collections import Counter, defaultdict, namedtuple
from datetime import datetime

from tests.chaos.chaos_load import MEMORY, Order

Entry = namedtuple("Entry", "line event run attempt tag detail")

BAD_EVENTS = {
    "doubled": "started while a process of another attempt was alive",
    "overbooked": "found GPU {} over-booked",
    "overcommitted": "found the host's memory over-booked",
    "overslept": "had a process that was never ended",
}
STOPS = ("time_limit", "preempted", "out_of_host_memory")


def read_ledger(path):
    lines = enumerate(map(str.split, path.read_text().splitlines() if path.exists() else []), 1)
    return [Entry(line, event, int(run), int(attempt), *rest) for line, (event, run, attempt, *rest) in lines]


def audit_ledger(ledger):
    """What the ledger shows by itself."""
    for entry in ledger:
        if entry.event in BAD_EVENTS:
            what = BAD_EVENTS[entry.event].format(entry.detail)
            yield f"run {entry.run}, attempt {entry.attempt} {what} (ledger line {entry.line})"
    starts = [entry for entry in ledger if entry.event == "start"]
    for (run, attempt), times in Counter((entry.run, entry.attempt) for entry in starts).items():
        if times > 1:
            yield f"run {run}, attempt {attempt} started {times} times"


def tag_of(run):
    return run["command"][2]


def audit_answers(answers, runs):
    """Promise 7: what gpuq's client said of a submit is what became of it."""
    for answer in answers:
        staged = [run_id for run_id, run in runs.items() if tag_of(run) == answer["tag"]]
        is_true = {
            "staged": staged == [answer.get("run")],
            "failed": not staged,
            "unknown": len(staged) <= 1,
            "crashed": False,
        }
        if not is_true[answer["outcome"]]:
            yield f"the client said {answer}, and the runs staged were {staged}"


def audit_logs(logs, ledger):
    """An attempt that got as far as its exit has written its line, unless the disk was full."""
    unlogged = {(entry.run, entry.attempt) for entry in ledger if entry.event == "unlogged"}
    for entry in ledger:
        if entry.event == "exit" and entry.run in logs and (entry.run, entry.attempt) not in unlogged:
            line = f"attempt {entry.attempt} of run {entry.run}"
            if logs[entry.run].splitlines().count(line) != 1:
                yield f"the log of run {entry.run} should have {line!r} once, and is {logs[entry.run]!r}"


def audit_durations(runs, ledger, longest_s):
    """However the clock has stepped, an attempt lasted no less than it slept, and no longer than the whole chaos."""
    slept_s = {(entry.run, entry.attempt): float(entry.detail) for entry in ledger if entry.event == "slept"}
    for run_id, run in runs.items():
        for attempt in run["attempts"]:
            started_at, ended_at = (datetime.fromisoformat(attempt[name]) for name in ("started_at", "ended_at"))
            lasted_s = (ended_at - started_at).total_seconds()
            if not slept_s.get((run_id, attempt["attempt"]), 0) - 0.002 <= lasted_s <= longest_s:
                yield f"run {run_id}, attempt {attempt['attempt']} lasted {lasted_s} s, gpuq says"


class Audit:
    """`damaged` has the kind of file that was damaged, by run. Promise 8: no other run is excused anything."""

    def __init__(self, runs, ledger, receipts, shims_killed, damaged):
        self._runs, self._receipts, self._shims_killed, self._damaged = runs, receipts, shims_killed, damaged
        self._entries = defaultdict(list)
        for entry in ledger:
            self._entries[entry.run].append(entry)

    def violations(self):
        yield from audit_answers(self._receipts.answers, self._runs)
        tags = {answer["tag"] for answer in self._receipts.answers}
        of_clients = (run for run in self._runs.values() if tag_of(run) in tags)
        orders = {run["id"]: Order(tag_of(run), {"retries": 0}, self._receipts.client_uid) for run in of_clients}
        orders |= self._receipts.orders
        for run_id in sorted(orders.keys() - self._runs.keys()):
            yield f"run {run_id} was acknowledged, and is lost"
        for run_id in sorted((self._runs.keys() | self._entries.keys()) - orders.keys()):
            yield f"run {run_id} was never acknowledged: a request was carried out twice, or though it was refused"
        for run_id in sorted(orders.keys() & self._runs.keys()):
            run, order = self._runs[run_id], orders[run_id]
            for check in (self._attempts, self._ending, self._parents):
                yield from (f"run {run_id} {what}" for what in check(run, order))

    def _may_have_lost_its_status(self, run):
        """A damaged log is no excuse."""
        return self._damaged.get(run["id"]) in ("record", "manifest")

    def _attempts(self, run, order):
        entries = self._entries[run["id"]]
        if others := {entry.tag.partition(".")[0] for entry in entries} - {order.tag}:
            yield f"ran the command of {others}, not of {order.tag}"
        if others := {entry.detail for entry in entries if entry.event == "user"} - {f"{order.uid}:{order.uid}"}:
            yield f"ran with the uids {others}, and not as {order.uid}"
        for number in {entry.attempt for entry in entries} - {attempt["attempt"] for attempt in run["attempts"]}:
            yield f"made attempt {number}, of which gpuq knows nothing"
        unknown = sum(attempt["exit_code"] is None and attempt["signal"] is None for attempt in run["attempts"])
        if unknown > self._shims_killed[run["id"]] and not self._may_have_lost_its_status(run):
            yield f"has no exit status though its shim was spared: {[each['reason'] for each in run['attempts']]}"
        for attempt in run["attempts"]:
            told = {entry.event: entry.detail for entry in entries if entry.attempt == attempt["attempt"]}
            if not self._is_true(run, order, attempt, told):
                yield f"attempt {attempt['attempt']} {attempt['reason']}, gpuq says, but the ledger has {told}"
            if attempt["cause"] == "preempted" and not order.options.get("preemptible"):
                yield f"attempt {attempt['attempt']} was pre-empted, though the run never agreed to that"
            if attempt["cause"] == "out_of_host_memory" and order.options.get("mem") != MEMORY["hog"]:
                yield f"attempt {attempt['attempt']} {attempt['reason']}, though it is no hog"
            gpus = attempt["gpus"]
            mask = ",".join(gpus) or "-"
            if told.get("start", mask) != mask or len(gpus) != order.options.get("gpus", 1):
                yield f"attempt {attempt['attempt']} was given GPUs {gpus} for {order.options}, and saw {told}"

    def _is_true(self, run, order, attempt, told):
        if attempt["exit_code"] is not None:
            return told.get("exit") == str(attempt["exit_code"])
        if attempt["signal"] is None:
            is_excused = self._may_have_lost_its_status(run) and attempt["cause"] is not None
            return is_excused or attempt["cause"] in ("lost", *STOPS)
        was_asked = any(asked[run["id"]] for asked in self._receipts.asked.values())
        may_be_stopped = "time" in order.options or was_asked or attempt["cause"] in STOPS
        is_stop = may_be_stopped and attempt["signal"] in (signal.SIGTERM, signal.SIGKILL)
        return is_stop or told.get("signal") == str(attempt["signal"])

    def _ending(self, run, order):
        state, attempts, asked = run["state"], run["attempts"], self._receipts.asked
        allowed, requeues = 1 + order.options["retries"], asked["requeue"][run["id"]]
        allowed += sum(attempt["cause"] == "preempted" for attempt in attempts)
        successes = [attempt["exit_code"] == 0 and attempt["cause"] is None for attempt in attempts]
        if state == "failed" and successes[-1:] == [True] and self._damaged.get(run["id"]) == "manifest":
            successes[-1] = False  # what it wrote could not be handed back
        if len(attempts) > allowed + requeues or sum(successes[:-1]) > requeues:
            yield f"was tried too often: {[attempt['reason'] for attempt in attempts]}"
        if run["id"] in self._receipts.cancelled and state != "cancelled":
            yield f"is {state}, though its cancellation was acknowledged"
        is_final = len(attempts) >= allowed or run["reason_code"] == "files_not_returned"
        is_justified = {
            "completed": successes[-1:] == [True],
            "failed": successes[-1:] == [False] and is_final,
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
