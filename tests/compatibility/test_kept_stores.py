"""Each directory of stores/ was written by a released format. It is never changed, and must always open."""

import json
import shutil
from pathlib import Path

from tests.compatibility.fields import released_part

STORES = Path(__file__).with_name("stores")


def opened(make_queue, machine, version):
    queue = make_queue(machine, GPUQ_HOST="node1")
    shutil.copytree(STORES / version / "home", queue.home)
    (queue.home / "id").symlink_to((STORES / version / "home-id").read_text())
    return queue


def assert_shown_as_before(queue, version):
    for old in json.loads((STORES / version / "runs.json").read_text()):
        assert released_part(queue.run(old["id"]), old) == old


def test_a_store_of_format_1_opens_whole_and_its_backlog_runs(make_queue, machine):
    queue = opened(make_queue, machine, "1")
    assert_shown_as_before(queue, "1")
    assert queue.cli("logs", 1, "--raw", text=False).stdout == b"a b\ncaf\xc3\xa9 \xff\n"
    assert queue.log(2) == "ValueError: attempt 1\nValueError: attempt 2\n"
    assert "rebooted" in queue.ended(3)["reason"]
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


def test_a_store_of_format_2_opens_whole_and_its_runs_can_be_ranked_anew(make_queue, machine):
    queue = opened(make_queue, machine, "2").up()
    assert_shown_as_before(queue, "2")
    for run, curves in json.loads((STORES / "2/curves.json").read_text()).items():
        assert queue.json("metrics", run) == curves
    assert queue.run(5)["diverged"]
    best = queue.json("compare", "--sweep", 1, "--over", "seed")[0]
    assert (best["run_ids"], best["objective"]["mean"], best["metrics"]["acc"]["mean"]) == ([1, 2], 1.3, 0.3)
    queue.cli("set", "--sweep", 1, "--maximize", "acc")
    assert queue.run(1)["objective"] == 0.4

    queue.cli("release", "--state", "held")
    queue.cli("wait", "--sweep", 2)
    assert [queue.run(run)["objective"] for run in (7, 8)] == [3.3, 4.3]
