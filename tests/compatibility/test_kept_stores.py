"""Each directory of stores/ was written by a release, whose format begins its name. It must always open whole."""

import json
import shlex
import shutil
from pathlib import Path

from tests.compatibility.fields import released_part
from tests.support.queue import eventually

STORES = Path(__file__).with_name("stores")


def opened(make_queue, machine, version):
    queue = make_queue(machine, GPUQ_HOST="node1")
    shutil.copytree(STORES / version / "home", queue.home)
    (queue.home / "id").symlink_to((STORES / version / "home-id").read_text())
    return queue


def runs_as_shown_before(version):
    return json.loads((STORES / version / "runs.json").read_text())


def assert_shown_as_before(queue, version):
    for old in runs_as_shown_before(version):
        assert released_part(queue.run(old["id"]), old) == old


def test_a_store_of_format_1_opens_whole_and_its_backlog_runs(make_queue, machine):
    queue = opened(make_queue, machine, "1")
    assert_shown_as_before(queue, "1")
    assert queue.cli("logs", 1, "--raw", text=False).stdout == b"a b\ncaf\xc3\xa9 \xff\n"
    assert queue.log(2) == "ValueError: attempt 1\nValueError: attempt 2\n"
    assert "rebooted" in queue.ended(3)["reason"]
    assert queue.run(7)["code"], "format 1 had a bare digest of the code"
    runs = list(queue.client.runs())
    usage = queue.client.usage("3650d")
    assert sum(each.runs for each in usage) == sum(bool(run.attempts) for run in runs)
    assert sum(each.waiting for each in usage) == sum(run.state in ("staged", "held") for run in runs)
    assert queue.client.prune(0, dry_run=True).run_ids == [run.id for run in runs if run.ended_at]

    queue.up().cli("release", "--state", "held")
    queue.cli("wait", "4-8")
    assert [queue.log(run) for run in range(4, 9)] == [
        "<007>|--y|1.10|",
        "<a b>|--y|1.10|",
        "value\n",
        "frozen\n",
        "job 8\n",
    ]
    assert queue.post(["true"]) == 10


def test_runs_of_format_1_get_the_commands_that_its_placeholder_rules_gave(make_queue, machine):
    queue = opened(make_queue, machine, "1-backlog")
    assert [gpu["paused"] for gpu in queue.gpus().values()] == [False, True]
    queue.up(2)
    for old in runs_as_shown_before("1-backlog"):
        new = released_part(queue.run(old["id"]), old)
        new["params"] = {name: value for name, value in new["params"].items() if not name.startswith("literal.")}
        if old["id"] in (11, 12):  # their arguments differ in number, which takes a shell line for each
            new["command"] = shlex.split(new["command"][2].removeprefix("exec "))
        assert new == old

    queue.cli("release", "--state", "held")
    queue.cli("wait", status=None)
    assert [queue.log(run) for run in range(3, 15)] == [
        *("--wd|-1e-3|--seed|1|", "--wd|0|--seed|1|"),
        *("$5|{a:03d}|{gpuq.id}|x y|", "$5|{a:03d}|{gpuq.id}|z|"),
        *("{a:flag}|it's|--a|--amp|", "{a:flag}|2|--a|--amp|"),
        *("-x|", "{gpuq.dir}|--a|-x|"),
        *("1 2 '|--b|-x|", "3 '|"),
        *("{gpuq.sweep}|", "after|"),
    ]
    assert [queue.run(run)["state"] for run in (15, 16, 17)] == ["cancelled", "completed", "failed"]
    (again,) = queue.client.rerun(3, params={"wd": "-2e-3"}).run_ids
    assert queue.run(again)["command"] == ["printf", "%s|", "--wd", "-2e-3", "--seed", "1"]


def test_a_store_of_format_2_opens_whole_and_its_runs_can_be_ranked_anew(make_queue, machine):
    queue = opened(make_queue, machine, "2").up()

    def best_setting():
        return queue.json("compare", "--sweep", 1, "--over", "seed")[0]

    # The service adds the values at the best step as it starts.
    eventually(lambda: best_setting()["metrics"]["acc"]["mean"] == 0.3)
    assert (best_setting()["run_ids"], best_setting()["objective"]["mean"]) == ([1, 2], 1.3)
    assert_shown_as_before(queue, "2")
    usage = json.loads((STORES / "2/usage.json").read_text())
    assert released_part(queue.http("GET", "/v1/usage?since=3650d")[1], usage) == usage
    assert queue.client.prune(0, dry_run=True).run_ids == [1, 2, 3, 4, 5, 6]
    for run, curves in json.loads((STORES / "2/curves.json").read_text()).items():
        assert queue.json("metrics", run) == curves
    assert queue.run(5)["diverged"]
    queue.cli("set", "--sweep", 1, "--maximize", "acc")
    assert queue.run(1)["objective"] == 0.4

    queue.cli("release", "--state", "held")
    queue.cli("wait", "--sweep", 2)
    assert [queue.run(run)["objective"] for run in (7, 8)] == [3.3, 4.3]
    assert (queue.ended(9)["state"], queue.log(9)) == ("completed", "attempt 1\nattempt 2\n")


def test_a_run_of_format_2_whose_curves_are_lost_keeps_its_score(make_queue, machine):
    queue = opened(make_queue, machine, "2")
    for path in queue.home.glob("logs/*/1.curves"):
        path.unlink()
    eventually(lambda: queue.json("compare", "3-4", "--over", "seed")[0]["metrics"]["acc"]["mean"] == 0.3)
    assert queue.run(1)["objective"] == 1.3
