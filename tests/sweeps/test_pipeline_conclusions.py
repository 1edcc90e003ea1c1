"""What the views say of an experiment with stages and reruns, and the waits that are refused in one."""

import json
import subprocess

import pytest

from gpuq.errors import InvalidRequest
from tests.support.queue import eventually
from tests.sweeps.test_pipelines import LEARNER, settled


def test_every_view_names_the_same_best_run_after_a_rerun(queue):
    client, told = queue.up().client, queue.work / "told"
    options = {"shell": True, "cwd": queue.work, "minimize": "loss", "notify_cmd": f"cat >> {told}; echo >> {told}"}
    client.sweep(["test {n} != 1 -o -e mended && echo loss={n}"], params={"n": [1, 2]}, **options)
    last = client.submit(["true"], after_sweep=1).id
    settled(client)
    (queue.work / "mended").touch()
    again = client.rerun(1)
    stale = f"run {last} followed the sweep and has not seen the new runs: `gpuq rerun {last} --after-sweep 1`"
    assert (again.run_ids, again.warnings) == ([4], [stale])
    settled(client)
    assert "this repeats earlier reruns that have not failed: 4" in client.rerun(1, dry_run=True).warnings
    assert client.sweep(extend=1, params={"n": [3]}).warnings == [stale]
    settled(client)

    assert client.compare(sweep=1).best_run == client.report(sweep=1).best_run == client.sweeps()[0].best_run == 4
    assert "best: run 4 (a rerun of 1), loss 1" in queue.cli("report", "--sweep", 1).stdout
    eventually(lambda: told.exists() and told.read_text().count("sweep.ended") == 3)
    events = [json.loads(line) for line in told.read_text().splitlines() if "sweep 1 ended: 1 completed\\n" in line]
    assert "The best is run 4" in events[0]["message"]
    assert "--with-reruns" in queue.cli("rm", "--sweep", 1, "--keep-best", 1, "--dry-run").stderr

    client.rerun(last, after_sweep=1, hold=True)
    assert client.sweep(extend=1, params={"n": [4]}, hold=True).warnings == []


def test_a_condition_in_compare_sees_the_metrics_of_children(queue):
    client = queue.up(2).client
    client.sweep(["echo", "loss={n}"], params={"n": [1, 2, 3]}, minimize="loss")
    client.sweep(["echo", "acc=0.{n}", "loss=9{n}"], after_each=1, name="eval")
    settled(client)

    def selected(*where):
        return [run.id for run in client.compare(sweep=1, where=list(where)).runs]

    assert selected("acc>0.15") == [2, 3]
    assert selected("acc>0.15", "loss<3") == selected("eval/loss=92") == [2]
    assert selected("loss>90") == selected("nothing>0") == []


def test_compare_warns_of_children_that_ran_different_code(queue):
    client, script = queue.up().client, queue.work / "eval.sh"
    subprocess.run(["git", "init", "-q", queue.work], check=True)
    script.write_text("echo acc=0.1")
    client.sweep(["echo", "loss={seed}"], params={"seed": [1, 2]}, cwd=queue.work)
    client.sweep(["sh", script], after_each=1, cwd=queue.work)
    settled(client)
    script.write_text("echo acc=0.9")
    client.rerun(4)
    settled(client)
    said = queue.cli("compare", "--sweep", 1, "--over", "seed").stderr
    assert "run 1: its child in sweep 2 ran the code" in said
    queue.cli(*said.split("`")[1].split()[1:])
    settled(client)
    assert [(run.metrics["acc"], run.metric_warnings) for run in client.compare(sweep=1).runs] == [(0.9, [])] * 2


def test_a_priority_of_zero_is_kept_for_children(queue):
    queue.submit("-p", "n=1", "--priority", 5, "true")
    queue.submit("--after-each", 1, "--priority", 0, "true")
    queue.submit("--after-each", 1, "true")
    assert [run.priority for run in queue.client.runs()] == [5, 0, 6]


def test_the_refusal_of_braces_says_how_to_write_them(queue):
    queue.client.sweep(["true"], params={"n": [1]})
    with pytest.raises(InvalidRequest, match=r"add spaces: \{ print \}"):
        queue.client.sweep(["awk", "{print}"], after_each=1)
    queue.client.sweep(["awk", "{ print }"], after_each=1)
    assert queue.client.run(2).command == ["awk", "{ print }"]


def test_a_circle_of_waits_is_refused_and_named(queue):
    client = queue.client
    client.sweep(["true"], params={"n": [1, 2]})
    client.sweep(["true"], after_each=1)
    direct = client.submit(["true"], after_sweep=1).id
    of_stage = client.submit(["true"], after_sweep=2).id
    indirect = client.submit(["true"], after=direct).id
    client.sweep(["true"], params={"n": [1, 2]}, after_sweep=1)
    client.sweep(["true"], after_each=3)
    client.cancel([2, 9])
    new = "the new runs of sweep 1"
    circles = [
        ({"after": direct}, f"{new} -> run 5 -> sweep 1 -> {new}"),
        ({"after_any": of_stage}, f"{new} -> run 6 -> sweep 2 -> {new}"),
        ({"after": indirect}, f"{new} -> run 7 -> run 5 -> sweep 1 -> {new}"),
        ({"after_sweep": 3}, f"{new} -> sweep 3 -> run 8 -> sweep 1 -> {new}"),
        ({"after": 10}, f"{new} -> run 10 -> run 8 -> sweep 1 -> {new}"),
    ]
    for wait, circle in circles:
        with pytest.raises(InvalidRequest, match=circle):
            client.rerun(2, **wait)
        with pytest.raises(InvalidRequest, match=circle):
            client.sweep(extend=1, params={"n": [3]}, **wait)
    with pytest.raises(InvalidRequest, match="would wait for ever"):
        client.rerun(2, after=direct, dry_run=True)
    assert len(list(client.runs())) == 11
    assert client.rerun(2, after=1).run_ids == [12, 13]
    assert client.rerun(9, after=direct).run_ids == [14, 15]


def test_a_circle_within_one_rerun_is_refused(queue):
    client = queue.client
    client.sweep(["true"], params={"n": [1]})
    client.sweep(["true"], params={"n": [1]}, after=1)
    client.cancel(1)
    for selected in ([1], [1, 2]):
        with pytest.raises(InvalidRequest, match="of sweep 1 -> sweep 2 -> the new runs of sweep 2"):
            client.rerun(selected, after_sweep=2)
    assert client.rerun(1).run_ids == [3, 4]


@pytest.mark.slow
def test_an_early_stop_is_no_failure_of_the_later_stages(queue):
    for run_id in (1, 2, 3):
        (queue.work / f"gate-{run_id}").touch()
    told, ranking = queue.work / "told", ("--minimize", "val_loss", "--early-stop", 10)
    queue.submit("-p", "floor=1,1.1,1.2,9", *ranking, "--notify-cmd", f"cat > {told}", *LEARNER, "--pause-at", 2)
    queue.submit("--after-each", 1, "true")
    queue.submit("--after-each", 2, "true")
    tally = queue.up().client.wait(sweep=3, timeout=120)
    assert (tally.counts["cancelled"], tally.parent_stopped_early, tally.all_completed) == (1, 1, True)
    eventually(lambda: told.exists() and "sweep 1 ended: 3 completed, 1 stopped early" in told.read_text())

    held = queue.client.sweep(["true"], after_each=1, hold=True)
    queue.client.cancel(sweep=held.id)
    assert not queue.client.wait(sweep=held.id).all_completed
