"""Pipelines in a chaos run: a sweep with two stages after it, which is then extended and partly rerun."""

import os
from collections import Counter

from tests.chaos.chaos_http import ask
from tests.chaos.chaos_load import JOB, Order

# Of the steps of the load, the share that also takes a pipeline one step further.
SHARE = 0.1


class Pipelines:
    def __init__(self, queue, receipts, random):
        self._queue, self._receipts, self._random = queue, receipts, random
        self._member = queue.members[0] if queue.members else None
        self._uid = self._member.account.uid if self._member else os.getuid()
        self._steps = self._all_steps()
        self._stages = {}  # by sweep: its tag, and that of its parents

    def step(self):
        if self._random.random() < SHARE:
            next(self._steps)

    def audit(self, runs):
        """Checks that each run has one child in each stage after it. Gives the children their orders, which has
        `Audit` check that none started before its parent had completed."""
        violations, asked = [], self._receipts.asked["cancel"]
        for stage, (tag, parents_tag) in self._stages.items():
            children = [run for run in runs.values() if run["sweep"] == stage]
            for child in children:
                self._receipts.orders[child["id"]] = Order(tag, {"retries": 0, "after": [child["parent"]]}, self._uid)
                if child["command"][2] != f"{tag}.{runs[child['parent']]['params']['n']}.{child['parent']}":
                    violations.append(f"run {child['id']} has not its parent's parameters: {child['command']}")
            counts = Counter(child["parent"] for child in children)
            may_be_cancelled = any(asked[child["id"]] for child in children)
            for parent in (run["id"] for run in runs.values() if run["command"][2].partition(".")[0] == parents_tag):
                if counts[parent] > 1 or not (counts[parent] or may_be_cancelled):
                    violations.append(f"run {parent} has {counts[parent]} children in sweep {stage}")
        return violations

    def _all_steps(self):
        for number in range(10**9):
            tags = [f"pipeline-{number}-{stage}" for stage in ("train", "eval", "plot")]
            rows = [{"n": 0, "code": 0}, {"n": 1, "code": 3}]
            train = self._post("/v1/sweeps", tags[0], self._body(f"{tags[0]}.{{n}}", "{code}", rows=rows))
            self._note(tags[0], train["run_ids"])
            sweep = train["id"]
            for tag, parents_tag in zip(tags[1:], tags, strict=False):
                body = self._body(f"{tag}.{{n}}.{{gpuq.parent.id}}", "0", after_each=sweep)
                sweep = self._post("/v1/sweeps", tag, body)["id"]
                self._stages[sweep] = tag, parents_tag
            yield
            more = {"extend": train["id"], "params": {"n": [2]}}
            self._note(tags[0], self._post("/v1/sweeps", f"{tags[0]}-more", more)["run_ids"])
            yield
            failed = {"runs": train["run_ids"], "states": ["failed"]}
            new_ids = self._post("/v1/actions/rerun", f"{tags[0]}-again", failed)["run_ids"]
            self._note(tags[0], [each for each in new_ids if not ask(self._queue, "GET", f"/v1/runs/{each}")["parent"]])
            yield

    def _body(self, tag, code, **fields):
        command = ["bash", JOB, tag, "1", "0.05", "plain", code]
        return {"command": command, "cwd": str(self._queue.work), "umask": 0, "max_failures": 0, "grace": 0.1, **fields}

    def _post(self, path, key, body):
        return ask(self._queue, "POST", path, body, key, member=self._member)

    def _note(self, tag, run_ids):
        self._receipts.orders |= dict.fromkeys(run_ids, Order(tag, {"retries": 0}, self._uid))
