"""`--after-each`, and experiments that stay together through reruns."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from gpuq.errors import Conflict, InvalidRequest, NotFound
from gpuq.model import Row
from gpuq.store import Store
from gpuq.store.staging import Batch, Key
from tests.support.queue import eventually
from tests.support.recipes import code_of

PAGE = Path(__file__).parents[2] / "docs/pipelines.md"
LEARNER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/learner.py")]
TRAIN = """
import argparse, os, pathlib
parser = argparse.ArgumentParser()
for name in ("--out", "--lr", "--seed"):
    parser.add_argument(name)
given = parser.parse_args()
pathlib.Path(given.out, "best.pt").write_text(f"{given.lr} {given.seed}")
print("val_loss =", float(given.lr) + int(given.seed))
raise SystemExit(os.path.exists(f"break-{given.lr}-{given.seed}"))
"""
EVAL = """
import sys
_, _, checkpoint = sys.argv
lr, seed = open(checkpoint).read().split()
print("test_acc =", 1 - float(lr) - int(seed) / 2)
"""


def follow(queue, title):
    lines = code_of(title, "sh", PAGE)
    done = subprocess.run(["sh", "-ec", lines], cwd=queue.work, env=queue.env | {"COLUMNS": "200"}, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def settled(client):
    client.wait(timeout=120)
    return {run.id: run for run in client.runs()}


def children_in(client, sweep):
    return {run.parent: run for run in client.runs(sweep=sweep)}


def test_the_recipe_trains_evaluates_and_tabulates(queue):
    (queue.work / "train.py").write_text(TRAIN)
    (queue.work / "eval.py").write_text(EVAL)
    (queue.work / "summarize.py").write_text("")
    table = follow(queue.up(2), "Train, evaluate and tabulate")
    assert re.search(r"0\.01 +0\.51 ± 0\.71 +0\.74 ± 0\.35\n.* 0\.1 +0\.6 ± 0\.71 +0\.65 ± 0\.35", table), table

    (broken := queue.work / "break-0.001-1").touch()
    queue.submit("--extend", 1, "-p", "lr=0.001")
    runs = settled(queue.client)
    assert [runs[run_id].state for run_id in (9, 10, 11, 12)] == ["completed", "failed", "completed", "cancelled"]
    assert (runs[12].parent, runs[12].attempts) == (10, [])

    broken.unlink()
    failed = "rerun", "--sweep", 1, "--state", "failed"
    assert queue.cli(*failed, "--dry-run").stdout.splitlines() == [
        "python train.py --out '{gpuq.dir}' --seed 1 --lr 0.001",
        "python eval.py --checkpoint '{gpuq.parent.dir}/best.pt'",
    ]
    assert queue.cli(*failed).stdout.split() == ["13", "14"]
    follow(queue, "A last step")
    runs = settled(queue.client)
    assert (runs[14].sweep, runs[14].parent, runs[14].replaces, runs[15].state) == (2, 13, 12, "completed")
    best = queue.json("compare", "--sweep", 1, "--over", "seed")[0]
    assert (best["run_ids"], best["left_out"]) == ([9, 13], [10])
    assert best["metrics"]["test_acc"]["mean"] == pytest.approx(0.749)
    assert queue.json("compare", "--sweep", 1, "--sort", "test_acc", "--reverse")[0]["id"] == 2
    assert [run["id"] for run in queue.json("ls", "--sweep", 1, "--with-reruns")] == [1, 2, 3, 4, 9, 10, 13]
    assert "parent    run 13" in queue.cli("show", 14).stdout


def test_a_child_goes_next_and_stages_chain(queue):
    client = queue.client
    client.sweep(["echo", "loss={n}"], params={"n": [1, 2]}, cwd=queue.work)
    client.sweep(["echo", "loss=1{n}", "acc={k}"], params={"k": [5, 6]}, after_each=1, name="eval")
    client.sweep(["echo", "score={n}{k}"], after_each=2)
    assert (client.run(3).reason_code, client.run(3).reason) == ("dependency", "waiting for run 1 to end")
    runs = settled(queue.up().client)
    assert sorted(runs, key=lambda run_id: runs[run_id].started_at) == [1, 3, 7, 4, 8, 2, 5, 9, 6, 10]
    assert client.compare(sweep=1).runs[0].metrics == {
        "loss": 1,
        "eval/5/loss": 11,
        "eval/6/loss": 11,
        "eval/5/acc": 5,
        "eval/6/acc": 6,
        "sweep3/5/score": 15,
        "sweep3/6/score": 16,
    }


@pytest.mark.slow
def test_children_have_the_trials_that_a_search_draws_later(queue):
    client = queue.client
    search = {"params": {"x": "uniform[0:1]"}, "trials": 2, "search": "tpe", "minimize": "loss"}
    client.sweep(["echo", "loss={x}"], **search, cwd=queue.work, run_dir="out/{x}")
    with pytest.raises(InvalidRequest, match=r"no parent has \{y\}.*\{x\}"):
        client.sweep(["echo", "{y}"], after_each=1)
    client.sweep(["echo", "{x}", "{gpuq.parent.dir}"], after_each=1, run_dir="{gpuq.parent.dir}/eval")
    client.sweep(["echo", "{x}", "{gpuq.parent.dir}"], after_each=2)
    client.sweep(extend=1, trials=1)
    runs = settled(queue.up().client)
    assert len(runs) == 9
    for run in runs.values():
        if run.parent:
            assert queue.log(run.id).split() == [runs[run.parent].params["x"], runs[run.parent].dir]


def test_children_follow_a_change_of_their_parent_and_later_ones_a_change_of_their_stage(queue):
    client = queue.client
    client.sweep(["true"], params={"n": [1]})
    client.sweep(["echo $WORD {n} {k}"], shell=True, params={"k": ["a"]}, after_each=1)
    client.sweep(["echo", "{n}", "{k}"], after_each=2)
    client.set(1, params={"n": 5})
    client.set(2, params={"k": "b"}, env={"WORD": "new"})
    assert client.run(3).command == ["echo", "5", "b"]
    with pytest.raises(InvalidRequest, match="change it there"):
        client.set(2, params={"n": 6})
    client.sweep(extend=1, params={"n": [7]})
    settled(queue.up().client)
    assert [queue.log(run_id) for run_id in (2, 3, 5, 6)] == ["new 5 b\n", "5 b\n", "new 7 b\n", "7 b\n"]


def test_dependants_come_back_once_all_that_failed_is_rerun(queue):
    client, here = queue.up(2).client, {"cwd": queue.work}
    client.sweep(["test", "-e", "mended-{n}"], params={"n": [1, 2]}, **here)
    client.sweep(["true"], after_each=1)
    client.submit(["true"], after="3-4")
    client.submit(["true"], after=5)
    settled(client)
    with pytest.raises(Conflict, match="rerun the parent"):
        client.rerun(3)
    for name in ("mended-1", "mended-2"):
        (queue.work / name).touch()
    first = client.rerun(1)
    assert (first.run_ids, first.warnings) == ([7, 8], ["run 5 is not brought back until run 4 is rerun too"])
    assert client.rerun([2, 4]).run_ids == [9, 10, 11, 12]
    runs = settled(client)
    assert [(runs[run_id].replaces, runs[run_id].state) for run_id in (10, 11, 12)] == [
        (old, "completed") for old in (4, 5, 6)
    ]
    assert runs[10].ended_at <= runs[11].started_at <= runs[11].ended_at <= runs[12].started_at
    assert client.rerun(2).run_ids == [13, 14]


def test_what_waits_for_a_stage_waits_for_those_that_join_it(queue):
    client = queue.up(2).client
    client.sweep(queue.gated(), params={"n": [1]}, params_as="none")
    client.sweep(["true"], after_each=1)
    by_sweep, by_ids = client.submit(["true"], after_sweep=2).id, client.submit(["true"], after=2).id
    assert client.sweep(extend=1, params={"n": [2]}).warnings == ["sweep 2 follows, with 1 run (6)"]
    queue.open_gate(1)
    queue.ended(2)
    assert client.rerun(1, after_sweep=1).run_ids == [7, 8]
    queue.open_gate(5)
    queue.ended(6)
    queue.started(7)
    assert [client.run(run_id).reason for run_id in (by_sweep, by_ids)] == ["waiting for sweep 2 to end"] * 2
    queue.open_gate(7)
    assert {run.state for run in settled(client).values()} == {"completed"}


@pytest.mark.parametrize("selected", [[4], [4, 5, 3]])
def test_a_failure_that_joins_a_stage_cancels_what_needs_it_whole_until_a_rerun(queue, selected):
    client = queue.client
    client.sweep(["true"], params={"n": [1]})
    client.sweep(["true"], after_each=1)
    last = client.submit(["true"], after=2).id
    client.sweep(extend=1, params={"n": [2]})
    client.cancel(4)
    assert client.run(last).reason == "run 5, which it waited for, was cancelled"
    assert client.rerun(selected).run_ids == [6, 7, 8]
    assert client.run(8).reason == "waiting for runs 2, 7 and sweep 2 to end"
    client.cancel(6)
    assert client.rerun(4).run_ids == [9, 10, 11]
    assert (client.run(11).state, client.run(11).replaces) == ("staged", 8)


@pytest.mark.slow
def test_a_parent_that_is_stopped_early_is_not_evaluated(queue):
    for run_id in (1, 2, 3):
        (queue.work / f"gate-{run_id}").touch()
    queue.submit("-p", "floor=1,1.1,1.2,9", "--minimize", "val_loss", "--early-stop", 10, *LEARNER, "--pause-at", 2)
    queue.submit("--after-each", 1, "true")
    runs = settled(queue.up().client)
    assert (runs[4].reason_code, runs[7].state) == ("stopped_early", "completed")
    assert (runs[8].reason_code, runs[8].attempts) == ("dependency_failed", [])


def test_a_cancelled_or_removed_parent_is_not_evaluated_and_a_held_one_ends_the_wait(queue):
    client = queue.client
    client.sweep(["true"], params={"n": [1, 2, 3]}, hold=True)
    client.sweep(["true"], after_each=1)
    assert client.wait(sweep=2, timeout=60).stuck
    assert client.run(4).reason.endswith("run 1 is held")
    client.cancel(1)
    client.remove(2)
    assert [run.reason_code for run in client.runs(sweep=2)] == ["dependency_failed"] * 2 + ["dependency"]
    assert client.sweep(["true"], after_each=1).counts["cancelled"] == 1

    client.cancel(sweep=2)
    more = client.sweep(extend=1, params={"n": [4]})
    assert more.warnings[0] == "sweep 2 was cancelled, so it gets no children for the new runs"
    assert [more.run_ids[0] in children_in(client, stage) for stage in (2, 3)] == [False, True]


def test_bad_input_is_refused_and_stages_nothing(queue):
    client = queue.client
    client.sweep(["true"], rows=[{"n": 1, "k": 1}, {"n": 2}], cwd=queue.work)
    client.sweep(["echo", "{n:02d}"], after_each=1, run_dir="eval/{n}", cwd=queue.work)
    refusals = [
        (r"no parent has \{lr\}", {"command": ["echo", "{lr}"], "after_each": 1}),
        (r"no parent has \{gpuq.parent.name\}", {"command": ["true"], "name": "{gpuq.parent.name}", "after_each": 1}),
        ("run 2 does not have it", {"command": ["echo", "{k}"], "after_each": 1}),
        ("add --after-each", {"command": ["echo", "{gpuq.parent.dir}"], "params": {"n": [1]}}),
        ("would share", {"command": ["true"], "run_dir": "one", "after_each": 1}),
        ("100,000", {"command": ["true"], "params": {"m": "range[60000]"}, "after_each": 1}),
        ("keeps its parents", {"extend": 1, "params": {"n": [3]}, "after_each": 2}),
        ("sweep 2 follows these runs", {"extend": 1, "rows": [{"n": "text", "k": 1}]}),
        ("the directory of run 3", {"extend": 1, "params": {"k": [2]}}),
        ("100,000", {"extend": 1, "params": {"n": "range[3:60000]", "k": [1]}}),
    ]
    for words, fields in refusals:
        with pytest.raises(InvalidRequest, match=words):
            client.sweep(**fields)
    with pytest.raises(NotFound):
        client.sweep(["true"], after_each=9)
    shown = queue.cli("submit", "--dry-run", "--after-each", 1, "-p", "m=a", "echo", "{n}", "{gpuq.parent.dir}")
    assert shown.stdout.splitlines() == [f"echo {n} {queue.work}/gpuq-runs/{n} --m a" for n in (1, 2)]
    assert len(list(client.runs())) == 4


@pytest.mark.slow
def test_runs_that_a_dying_request_has_left_without_children_get_them(queue):
    client = queue.client
    client.sweep(["true"], params={"n": [1]})
    client.sweep(["echo", "{n}"], after_each=1)
    last = client.submit(["true"], after_sweep=2).id
    store = Store(client.status().redis_url)
    store.connection.open()
    submission = store.runs.get(1).submission
    rows = [Row({"n": str(n)}) for n in range(600)]
    store.staging.stage(Batch(submission, rows, [store.staging.blob(submission.env_blob)], extends=1), Key.unique())
    client.cancel([1, 2])
    eventually(lambda: len(children_in(client, 2)) == 601)
    assert client.run(last).reason == "waiting for sweep 2 to end"
    assert children_in(client, 2)[603].command == ["echo", "599"]

    client.remove(state=["staged", "cancelled"])
    with store.connection.redis() as redis:
        assert not [key for kind in ("stage", "children", "reruns", "origins") for key in redis.keys(f"gpuq:{kind}*")]
