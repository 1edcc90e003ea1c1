"""`gpuq set` changes a waiting run in place."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpuq.errors import InvalidRequest
from gpuq.store.connection import connect
from tests.support.queue import eventually
from tests.support.recipes import code_of

PAGE = Path(__file__).parents[2] / "docs/changes.md"
SAY = ["sh", "-c", "echo lr={lr} seed={seed} $WORD-$OTHER $CUDA_VISIBLE_DEVICES > {gpuq.dir}/said; echo loss={lr}"]
BUGGY = """
import os, sys, time
while os.environ["GPUQ_RUN_ID"] == "1" and not os.path.exists(sys.argv[1]):
    print("waiting", flush=True)
    time.sleep(0.05)
loss = float(sys.argv[3])
loss = -loss
print("val_loss =", loss)
"""


def blobs(queue):
    """The text of each stored environment, snapshot and overlay."""
    with connect(f"unix://{queue.home}/redis.sock") as client:
        return client.mget(client.keys("gpuq:blob:*"))


def found(queue, text):
    return [run["id"] for run in queue.http("POST", "/v1/find", {"text": text})[1]["runs"]]


def test_a_changed_run_runs_as_changed_and_keeps_all_else(queue):
    client, env = queue.up(2).client, {"WORD": "old", "OTHER": "other"}
    fields = {"params": {"lr": 1, "seed": [0, 1]}, "run_dir": "out/{lr}-{seed}", "minimize": "loss"}
    client.sweep(SAY, **fields, env=env, cwd=queue.work, hold=True, preemptible=True, per_gpu=2)
    follower = client.submit(["true"], after=[1, 2], gpus=0).id
    assert sorted(found(queue, "lr=1")) == [1, 2]

    words = "-p", "lr=0.5", "--env", "WORD=s3cret{seed}", "--gpus", 2, "--mem", "1G", "--no-preemptible"
    assert "named after the old values" in queue.cli("set", 2, *words, "--unset", "env.OTHER,per-gpu").stderr
    run = client.run(2)
    assert (run.sweep, run.state, run.dir, run.preemptible) == (1, "held", f"{queue.work}/out/1-1", False)
    assert {each.field: (each.old, each.new) for each in run.changes} == {
        "params.lr": ("1", "0.5"),
        "env": (None, "set WORD; removed OTHER"),
        "gpus": ("1", "2"),
        "mem": (None, "1 GiB"),
        "per_gpu": ("2", None),
        "preemptible": ("yes", "no"),
    }
    shown = queue.cli("show", 2).stdout
    assert "lr from 1 to 0.5, at 20" in shown
    assert "s3cret" not in shown + str(run)
    assert (found(queue, "lr=1"), found(queue, "lr=0.5")) == ([1], [2])
    assert [each.id for each in client.runs(where="lr=0.5")] == [2]
    assert client.run(1).changes == []

    client.release(sweep=1)
    assert client.wait(follower).all_completed
    assert (queue.work / "out/1-1/said").read_text() == "lr=0.5 seed=1 s3cret1- 0,1\n"
    assert (queue.work / "out/1-0/said").read_text().startswith("lr=1 seed=0 old-other ")
    assert [(each.id, each.params["lr"]) for each in client.compare(sweep=1).runs] == [(2, "0.5"), (1, "1")]

    client.wait(client.rerun([1, 2], run_dir="again/{seed}").run_ids)
    assert (queue.work / "again/1/said").read_text() == "lr=0.5 seed=1 s3cret1- 0,1\n"
    assert "old-other" in (queue.work / "again/0/said").read_text()
    client.remove("1-9")
    assert blobs(queue) == []


def test_a_change_that_a_submit_would_refuse_changes_nothing(queue):
    client = queue.up(1).client
    running = queue.post(queue.gated())
    queue.started(running)
    client.sweep(["echo", "{n:03d}"], params={"n": [1, 2]}, signal="USR1@1m")
    without_gpu = client.submit(["true"], gpus=0, hold=True).id
    undrawn = client.sweep(["true"], params={"x": "uniform[0:1]"}, trials=2, search="tpe", minimize="loss").run_ids
    before = [(run.request, run.changes) for run in map(client.run, range(1, 7))]

    for runs, change, words in [
        ([2, 3], {"params": {"m": 1}}, "no parameter 'm': it has n"),
        ([2, 3, without_gpu], {"params": {"n": 5}}, "it has none"),
        (2, {"params": {"n": "5,6"}}, "one value"),
        (2, {"params": {"n": "five"}}, "five"),
        (2, {"params": {"n": "\0"}}, "NUL"),
        (undrawn, {"params": {"x": 1}}, "only when it starts"),
        (2, {"gpus": 2, "env": {"A": "b"}}, "2 GPUs"),
        (2, {"mem": "900T"}, "memory"),
        (2, {"host": "nowhere"}, "nowhere"),
        ([2, without_gpu], {"vram": "1G"}, "0 GPUs"),
        (2, {"env": {"A=": "b"}}, "holds '='"),
        (2, {"env": {"A": "b" * 2**17}}, "Linux allows"),
        (2, {"unset": "command"}, "can't be unset"),
        (2, {"unset": "cpus", "cpus": 1}, "both set and unset"),
        (2, {"minimize": "loss", "current_code": True}, "set them apart"),
    ]:
        with pytest.raises(InvalidRequest, match=words):
            client.set(runs, **change)
    assert "run 1 is running: only a run that waits" in queue.cli("set", running, "--env", "A=b", status=1).stderr
    assert queue.http("PATCH", f"/v1/runs/{running}", {"gpus": 0})[0] == 409
    assert [(run.request, run.changes) for run in map(client.run, range(1, 7))] == before

    assert client.set(undrawn, env={"A": "{x}"}, vram="auto", per_gpu="auto").run_ids == undrawn
    client.set(2, notify="http://127.0.0.1:1/s3cret", notify_cmd="true s3cret", stall="1h")
    client.set(2, unset=["notify", "notify_cmd", "notify_on", "stall"])
    assert [each.field for each in client.run(2).changes].count("notify") == 2
    assert "s3cret" not in str(client.run(2))
    assert "2 runs now have the same parameters" in client.set([2, 3], params={"n": 7}).warnings[0]
    client.set(undrawn, gpus=0)
    assert client.wait(undrawn).all_completed


def test_a_run_that_waits_again_takes_new_code_but_keeps_its_parameters(queue):
    client, script = queue.up(1).client, queue.work / "train.sh"
    script.write_text("echo old; sleep 100")
    (run_id,) = client.sweep(["sh", "train.sh"], params={"n": 1}, cwd=queue.work, snapshot=True).run_ids
    eventually(lambda: "old" in queue.log(run_id))
    old_code = client.run(run_id).code
    client.pause(0)
    client.requeue(run_id)
    queue.until(run_id, "staged")

    refused = client.set(run_id, params={"n": 2})
    assert (refused.skipped, "has had an attempt" in refused.warnings[0]) == ([run_id], True)
    script.write_text("echo new")
    client.set(run_id, current_code=True)
    assert client.run(run_id).code != old_code
    client.cancel(run_id)
    assert client.run(run_id).code == old_code

    script.write_text("echo newest")
    client.resume(0)
    (again,) = client.rerun(run_id).run_ids
    queue.ended(again)
    assert queue.log(again) == "new\n"
    client.prune(0, logs_only=True)
    assert client.du().snapshot_bytes == 0
    assert all(text.startswith(b"{") for text in blobs(queue))  # a snapshot is not JSON


def test_a_bug_is_fixed_in_mid_sweep(queue):
    (queue.work / "train.py").write_text(BUGGY)
    command = sys.executable, "-S", "train.py", queue.directory / "gate-1"
    queue.up(1).submit("--snapshot", "--minimize", "val_loss", "-p", "x=1,2,3", "--", *command)
    client = queue.client
    summary = client.submit(["true"], after_sweep=1).id
    eventually(lambda: "waiting" in queue.log(1))

    recipe = code_of("Fix a bug in mid-sweep", "sh", PAGE)
    subprocess.run(["sh", "-ec", recipe], cwd=queue.work, env=queue.env, check=True)
    assert client.run(summary).state == "staged"
    (queue.work / "train.py").write_text("raise SystemExit(1)")
    queue.open_gate(1)
    assert client.wait("1-4").all_completed
    old, new, _ = runs = list(client.runs(sweep=1))
    assert [run.objective for run in runs] == [-1, 2, 3]
    assert [(each.field, each.old, each.new) for each in new.changes] == [("code", old.code, new.code)]
    assert [run.id for run in client.runs(sweep=1, where=f"code={new.code}")] == [2, 3]
    assert "+loss = loss" in client.diff(1, 2)


def test_a_change_that_races_with_starts_applies_whole_or_not_at_all(queue):
    client = queue.up(2).client
    ids = client.sweep(["sh", "-c", "echo {n} $N $OMP_NUM_THREADS; : {i}"], params={"n": 0, "i": "range[24]"}).run_ids
    last, number = {}, 0
    while changed := client.set(sweep=1, params={"n": (number := number + 1)}, env={"N": str(number)}).run_ids:
        last |= dict.fromkeys(changed, number)
    assert client.wait(ids).all_completed
    assert last
    assert {run_id: queue.log(run_id).split()[:2] for run_id in last} == {
        run_id: [str(number)] * 2 for run_id, number in last.items()
    }


def test_many_runs_share_one_snapshot_and_environment_and_no_change_is_lost(queue):
    client = queue.client
    (queue.work / "train.py").write_text("old")
    ids = client.sweep(["true"], params={"n": "range[1200]"}, cwd=queue.work, snapshot=True).run_ids
    as_submitted = len(blobs(queue))
    for text in ("new", "newer"):
        (queue.work / "train.py").write_text(text)
        assert client.set(sweep=1, current_code=True, env={"A": text}).run_ids == ids
        assert len(blobs(queue)) == as_submitted + 3
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: client.set(1, env={name: "1"}), "BCDE"))
    assert client.run(1).request["env"].keys() - os.environ.keys() == set("ABCDE")

    body, key = {"runs": [2], "params": {"n": 5}}, {"Idempotency-Key": "once"}
    assert queue.http("POST", "/v1/actions/set", body, key)[1]["run_ids"] == [2]
    client.set(2, params={"n": 6})
    assert queue.http("POST", "/v1/actions/set", body, key)[1]["run_ids"] == [2]
    assert client.run(2).params == {"n": "6"}
    client.remove(sweep=1)
    assert blobs(queue) == []
