"""From format 1. It works on plain JSON, so that later changes to the model leave it as it is."""

import json
import re
from typing import Any

from gpuq.base import codec, units
from gpuq.base.text import id_ranges
from gpuq.store.migrations.steps import RUNS_AT_ONCE, Json, Step, for_all_runs, read_hashes

_SAME_OPTIONS = (
    *("command", "name", "cwd", "inherit_env", "shell", "gpus", "gpu_type", "host", "per_gpu"),
    *("retries", "snapshot", "notify", "owner", "source", "attach"),
)


@for_all_runs
def convert_runs(client: Any, writes: Any, ids: range) -> None:
    """Converts runs, and the submissions that begin at them."""
    for run_id, run in read_hashes(client, "run", ids).items():
        _replace_hash(writes, f"gpuq:run:{run_id}", _run(run))
    for first, submission in read_hashes(client, "submission", ids).items():
        _replace_hash(writes, f"gpuq:submission:{first}", _submission(submission))


def convert_lanes(client: Any, writes: Any, _: int) -> int | None:
    """Renames what format 1 called lanes to buckets."""
    shapes = client.srandmember("gpuq:lanes", RUNS_AT_ONCE)
    for shape in shapes:
        writes.rename(f"gpuq:lane:{shape}", f"gpuq:bucket:{shape}")
        writes.smove("gpuq:lanes", "gpuq:buckets", shape)
    return 0 if shapes else None


def convert_board(client: Any, writes: Any, _: int) -> None:
    """Converts GPUs, leases, the timeline and chores."""
    for key, text in client.hgetall("gpuq:devices").items():
        device = json.loads(text)
        strikes = sorted(map(int, client.smembers(f"gpuq:strikes:{key}")))
        writes.hset("gpuq:gpus", key, codec.dumps(_gpu(device, strikes)))
        host = {"name": device["host"], "cores": device["worker"]["cores"]}
        writes.hset("gpuq:hosts", device["host"], codec.dumps(host))
        writes.delete(f"gpuq:strikes:{key}")
    for lease_id, text in client.hgetall("gpuq:leases").items():
        writes.hset("gpuq:leases", lease_id, codec.dumps({**_with_gpu_keys(json.loads(text)), "revision": 0}))
    for position, text in enumerate(client.lrange("gpuq:timeline", 0, -1)):
        writes.lset("gpuq:timeline", position, codec.dumps(_with_gpu_keys(json.loads(text))))
    for position, text in enumerate(client.lrange("gpuq:chores", 0, -1)):
        writes.lset("gpuq:chores", position, codec.dumps(_chore(json.loads(text))))
    for old, new in (("gpuq:epoch", "gpuq:last_lease"), ("gpuq:notices", "gpuq:webhooks")):
        if client.exists(old):
            writes.rename(old, new)
    writes.delete("gpuq:devices")


STEPS: tuple[Step, ...] = (convert_runs, convert_lanes, convert_board)


def _replace_hash(writes: Any, key: str, fields: Json) -> None:
    writes.delete(key)
    writes.hset(key, mapping={"shape" if name == "lane" else name: value for name, value in fields.items()})


def _with_gpu_keys(old: Json) -> Json:
    return {"gpu_keys" if name == "devices" else name: value for name, value in old.items()}


def _run(old: Json) -> Json:
    new = dict(old)
    for number in range(1, int(old.get("attempts", 0)) + 1):
        attempt = _with_gpu_keys(json.loads(old[f"attempt:{number}"]))
        if outcome := attempt.get("outcome"):
            outcome["text"] = outcome.pop("reason")
        new[f"attempt:{number}"] = codec.dumps(attempt)
    new["reason"] = _reason(old["state"], old["reason"]) if old["reason"] else ""
    return new


def _reason(state: str, sentence: str) -> str:
    """Gives a reason its code. Format 1 has only the sentence, so this is the one place where gpuq reads one."""
    reason: Json = {"text": sentence}
    if found := re.match(r"run (\d+), which it waited for, (?:was )?(\w+)", sentence):
        reason |= {"code": "dependency_failed", "parent": int(found[1]), "parent_state": found[2]}
    elif sentence.startswith("held because"):
        reason["code"] = "first_runs_failed" if sentence.startswith("held because the first") else "max_failures"
    else:
        # The code of a run in any other state is not read: it follows from its attempts or from the board.
        reason["code"] = state if state in ("held", "cancelled") else "starting"
        reason["while_running"] = sentence == "cancelled while it ran"
    return codec.dumps(reason)


def _submission(old: Json) -> Json:
    new = {name: value for name, value in old.items() if name != "max_failures"}
    submission = json.loads(old["submission"])
    submission["options"] = _options(submission.pop("spec"))
    new["submission"] = codec.dumps(submission)
    for name, state in (("held", "held"), ("doomed", "cancelled")):
        if name in old:
            new[name] = _reason(state, old[name])
    return new


def _options(spec: Json) -> Json:
    options = {name: spec[name] for name in _SAME_OPTIONS if name in spec}
    on = spec["on"].split(",") if isinstance(spec["on"], str) else map(str, spec["on"])
    options["on"] = sorted({name.strip() for name in on} - {""})
    options["grace_s"] = units.seconds(spec["grace"])
    if "time" in spec:
        options["time_s"] = units.seconds(spec["time"])
    if str(spec.get("vram")).lower() == "auto":
        options["vram_is_auto"] = True
    elif "vram" in spec:
        options["vram_mib"] = units.mebibytes(spec["vram"])
    options["parents"] = _parents(spec)
    return options | _slurm_options(spec["slurm"]) if "slurm" in spec else options


def _parents(spec: Json) -> Json:
    fields = {"any": "after_any", "failure": "after_failure", "success": "after"}
    found: dict[int, str] = {}
    for dependency, name in fields.items():
        for first, last in map(units.id_range, spec.get(name, ())):
            found.update(dict.fromkeys(range(first, last + 1), dependency))
    return {ids: each for each in fields for ids in id_ranges(run for run in found if found[run] == each)}


def _slurm_options(job: Json) -> Json:
    note = {name: job[name] for name in ("tasks", "cpus", "gpu_bind", "signal_script") if name in job}
    options = {
        "has_placeholders": False,
        "restart": {None: "usual", True: "also_if_lost", False: "never"}[job.get("requeue")],
        "files": {name: job[name] for name in ("input", "output", "error", "append") if name in job},
        "dialect_note": codec.dumps(note),
    }
    if "signal" in job:
        options["warning_signal"] = {"number": job["signal"], "before_s": job["signal_before_s"]}
    return options


def _gpu(device: Json, strikes: list[int]) -> Json:
    """Converts a GPU. Its condition is left for its next worker to tell."""
    health: Json = {"strikes": strikes}
    if sentence := device.get("paused"):
        evidence = sentence.partition("device error: ")[2]
        health["pause"] = {"strikes": 3, "evidence": evidence} if device.get("struck") else {}
    return {
        "key": device["key"],
        "host": device["host"],
        "hardware": device["card"],
        "worker": {name: value for name, value in device["worker"].items() if name != "cores"},
        "condition": {},
        "health": health,
        "silent": device["silent"],
        "revision": 0,
    }


def _chore(old: Json) -> Json:
    new = {"verb": old["verb"], "submission": old["submission"]}
    if old["next"]:
        new["next"] = old["next"]
    if "reason" in old:
        new["reason"] = _reason("held" if old["verb"] == "hold" else "cancelled", old["reason"])
    return new
