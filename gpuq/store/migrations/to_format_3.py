"""From format 2. It works on plain JSON, so that later changes to the model leave it as it is."""

import json
import re
from collections import defaultdict
from typing import Any

from gpuq.base import codec
from gpuq.store.migrations import format_1_commands
from gpuq.store.migrations.steps import Json, Step, for_all_runs, read_hashes
from gpuq.store.migrations.waiting_webhooks import convert_webhooks

HOUR_S = 3600


@for_all_runs
def convert_submissions(client: Any, writes: Any, ids: range) -> None:
    """Rewrites what came from format 1 with that format's rules: placeholders, and bare digests of the code."""
    for first, fields in read_hashes(client, "submission", ids).items():
        submission = json.loads(fields["submission"])
        options = submission["options"]
        if "params_as" not in options and options.get("has_placeholders", True):
            format_1_commands.convert(client, writes, options, range(first, int(fields["last"]) + 1), fields["group"])
        options.setdefault("params_as", "flags")
        if (source := options.get("source")) and re.fullmatch("[0-9a-f]{32}", source["digest"]):
            # The digest covers data too. Without uncommitted changes, the commit tells what the code was.
            is_committed = source.get("commit") and not source.get("dirty")
            source["digest"] = json.dumps({"code": source["digest"], "uncommitted": {} if is_committed else None})
        if submission != json.loads(fields["submission"]):
            writes.hset(f"gpuq:submission:{first}", "submission", codec.dumps(submission))


@for_all_runs
def convert_scores(client: Any, writes: Any, ids: range) -> None:
    """Marks the scores that have diverged, and has the service add each run's other metrics at its best step."""
    for run_id, run in read_hashes(client, "run", ids).items():
        summary = json.loads(run.get("metrics", "{}"))
        score = summary.get("score")
        if not score or not score["reports"] or "at_best" in summary:
            continue
        score["diverged"] = summary["latest"].get(score["name"], 0) is None
        writes.hset(f"gpuq:run:{run_id}", "metrics", codec.dumps(summary))
        if run["state"] != "running":  # or else its worker writes a new summary
            writes.hincrby("gpuq:to_rescore", run_id, 1)


@for_all_runs
def index_usage(client: Any, writes: Any, ids: range) -> None:
    """Builds the indexes of `lua/lib/usage.lua`. It reads attempts as format 2 has them."""
    runs = read_hashes(client, "run", ids)
    reads = client.pipeline(transaction=False)
    for run_id in runs:
        reads.getbit("gpuq:indexed", run_id)
    owners = _owners(client, {run["submission"] for run in runs.values()})
    for (run_id, run), is_indexed in zip(runs.items(), reads.execute(), strict=True):
        if run["state"] in ("staged", "held", "running"):
            if "attempt:1" in run:
                writes.sadd("gpuq:restaged", run_id)
        elif not is_indexed:
            _index_ended_run(writes, run_id, run, *owners[run["submission"]])


def _owners(client: Any, submissions: set[str]) -> dict[str, tuple[str, str | None]]:
    """For each submission: its owner's label, and on a shared queue its member."""
    reads = client.pipeline(transaction=False)
    for submission in submissions:
        reads.hmget(f"gpuq:submission:{submission}", "submission", "member")
    return {
        submission: (json.loads(text)["options"].get("owner", ""), member)
        for submission, (text, member) in zip(submissions, reads.execute(), strict=True)
    }


def _index_ended_run(writes: Any, run_id: int, run: Json, owner: str, member: str | None) -> None:
    writes.setbit("gpuq:indexed", run_id, 1)
    writes.zadd("gpuq:state:ended", {run_id: run["ended_at"]})
    if member:
        writes.zadd(f"gpuq:state:ended:{member}", {run_id: run["ended_at"]})
    for hour, used in _usage_by_hour(run).items():
        day = hour // 24
        for kind in ("gpu_s", "idle_s", "runs"):
            if used[kind] > 0:
                writes.hincrbyfloat(f"gpuq:usage:{day}", f"{hour} {kind} {owner}", used[kind])
        writes.zadd("gpuq:usage_days", {day: day})
        writes.zadd("gpuq:usage_hours", {f"{run_id} {hour}": used["last_at"]})


def _usage_by_hour(run: Json) -> dict[int, dict[str, float]]:
    """What an ended run has used in each hour, and the last moment of it there."""
    hours: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    used = None
    for number in range(1, int(run.get("attempts", 0)) + 1):
        attempt = json.loads(run[f"attempt:{number}"])
        gpus = len(attempt.get("gpus", ())) * attempt.get("gpu_share", 1)
        start, end = attempt["started_at"], attempt.get("ended_at", float(run["ended_at"]))
        idle_gpus = min(gpus, float(run.get(f"idle:{number}", 0)) / max(end - start, 0.001))
        for hour in range(int(min(start, end) // HOUR_S), int(end // HOUR_S) + 1):
            until = min(end, HOUR_S * (hour + 1))
            seconds = max(0, until - max(start, HOUR_S * hour))
            used = hours[hour]
            used["gpu_s"] += gpus * seconds
            used["idle_s"] += idle_gpus * seconds
            used["last_at"] = max(used["last_at"], until)
    if used:
        used["runs"] = 1
    return hours


def add_phases(client: Any, writes: Any, _: int) -> None:
    """Gives each lease the phase that its other fields stood for."""
    for lease_id, text in client.hgetall("gpuq:leases").items():
        lease = json.loads(text)
        if "claim" not in lease:
            lease["phase"] = "leased"
        elif "vacated_gpu_keys" in lease:
            lease["phase"] = "returning"
        else:
            lease["phase"] = "stopping" if "stop" in lease else "claimed"
        writes.hset("gpuq:leases", lease_id, codec.dumps(lease))


# Each sees the store as the steps before it have left it.
STEPS: tuple[Step, ...] = (convert_submissions, convert_scores, index_usage, add_phases, convert_webhooks)
