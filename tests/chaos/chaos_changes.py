"""Changes in place during a chaos run: each reaches a run whole and once, or not at all."""

from collections import defaultdict, namedtuple

from tests.chaos.chaos_audit import read_ledger
from tests.chaos.chaos_http import ask

NEXT_TO_START = 4

# `ledger_lines` is the ledger's length once the change was acknowledged.
Change = namedtuple("Change", "number has_parameter ledger_lines")


def cores_of(number):
    return 1 + number % 2


class Changes:
    """Gives waiting runs a number, as a variable, as their cores and as their parameter."""

    def __init__(self, queue, load, random, share=0.15):
        """`share` of the load's submits are followed by a change."""
        self._queue, self._load, self._random, self._share = queue, load, random, share
        self._number = 100
        self.acknowledged = defaultdict(list)  # by run

    def now_and_then(self):
        """Prefers the runs that are about to start, so that some changes race with that."""
        is_due, pick = self._random.random() < self._share, self._random.random()
        waiting = ask(self._queue, "GET", "/v1/runs?state=staged")["runs"] if is_due else []
        if runs := [run for run in waiting if run["id"] in self._load.staged][:NEXT_TO_START]:
            self._change(runs[int(pick * len(runs))])

    def _change(self, run):
        number = self._number = self._number + 1
        body = {"runs": [run["id"]], "env": {"CHANGE": str(number)}, "cpus": cores_of(number)}
        body |= {"params": dict.fromkeys(run["params"], number), "current_code": run["snapshot"]}
        member = next((each for each in self._queue.members if each.name == run["owner"]), None)
        if ask(self._queue, "POST", "/v1/actions/set", body, f"change-{number}", member=member)["run_ids"]:
            lines = len(read_ledger(self._queue.work / "ledger"))
            self.acknowledged[run["id"]].append(Change(number, bool(run["params"]), lines))


def audit_changes(acknowledged, runs, ledger):
    for run_id, run in runs.items():
        noted, made = sum(each["field"] == "env" for each in run["changes"]), len(acknowledged.get(run_id, ()))
        if noted != made:
            yield f"run {run_id} shows {noted} changes, and {made} were acknowledged"
    for entry in (entry for entry in ledger if entry.event == "setting"):
        changes = {each.number: each for each in acknowledged.get(entry.run, ())}
        number, _, cores = entry.detail.partition(":")
        change, which = changes.get(int(number)), f"run {entry.run}, attempt {entry.attempt}"
        if int(number) < max((each.number for each in changes.values() if each.ledger_lines < entry.line), default=0):
            yield f"{which} started without a change that had been acknowledged (ledger line {entry.line})"
        elif int(number) and change is None:
            yield f"{which} has change {number}, which was refused"
        elif change and (
            cores != str(cores_of(change.number)) or (change.has_parameter and not entry.tag.endswith(number))
        ):
            yield f"{which} has only a part of change {number}: {entry.tag} with {cores} cores"
