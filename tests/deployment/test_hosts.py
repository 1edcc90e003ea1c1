"""One queue on several hosts, and a laptop that drives it."""

import shutil
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.queue import eventually, is_alive, kill


def test_a_laptop_drives_all_hosts_and_starts_nothing_itself(lab, make_queue):
    one, two = lab.host("one"), lab.host("two")
    one.cli("up"), two.worker(0)
    url, token = one.address
    laptop = make_queue(GPUQ_URL=url, GPUQ_TOKEN=token)

    ids = laptop.submit("-p", "n=1,2", "--", *laptop.gated("--say", "hello"))
    assert sorted(one.until(run_id, "running")["host"] for run_id in ids) == ["one", "two"]
    assert [(gpu["host"], gpu["state"]) for gpu in laptop.json("gpus")] == [("one", "busy"), ("two", "busy")]
    for view in ("ls", "gpus"):
        table = laptop.cli(view).stdout
        assert "one" in table
        assert "two" in table
    laptop.open_gate(*ids)
    laptop.cli("wait")
    assert [laptop.cli("logs", run_id).stdout for run_id in ids] == ["hello\n"] * 2
    assert not laptop.home.exists()
    assert not (two.home / "service.log").exists()

    assert "token is missing or wrong" in laptop.cli("ls", env={"GPUQ_TOKEN": "other"}, status=1).stderr
    assert "GPUQ_TOKEN is not" in laptop.cli("ls", env={"GPUQ_TOKEN": ""}, status=1).stderr
    one.cli("down")
    assert f"the service at {url} can't be reached" in laptop.cli("ls", status=1).stderr


def test_a_snapshot_travels_and_a_missing_directory_is_named(lab):
    desk, node = lab.host("desk"), lab.host("node")
    project = desk.work / "project"
    project.mkdir()
    (project / "helper.py").write_text("WORD = 'frozen'\n")
    (project / "main.py").write_text("import helper\nprint(helper.WORD)\nopen('result', 'w').write('kept')\n")
    (frozen,) = desk.submit("--snapshot", "--", sys.executable, "main.py", cwd=project)
    (plain,) = desk.submit("--", "touch", "trace", cwd=project)
    shutil.rmtree(project)  # both hosts have this file system, so this is how the other comes to lack it
    node.worker(0)

    run = desk.ended(frozen)
    assert (run["state"], run["host"], desk.log(frozen)) == ("completed", "node", "frozen\n")
    (result,) = node.home.rglob("result")
    assert any(str(result.parent) in warning for warning in run["warnings"])
    run = desk.ended(plain)
    assert (run["state"], run["host"]) == ("failed", "node")
    assert f"the directory {project} does not exist" in run["reason"]
    assert not list(desk.directory.parent.rglob("trace"))


def test_the_late_result_of_an_attempt_that_was_given_up_is_fenced_off(lab):
    desk, node = lab.host("desk"), lab.host("node")
    worker = node.worker(0)
    script = 'echo "attempt $GPUQ_ATTEMPT"; until [ -e "$0/gate-$GPUQ_ATTEMPT" ]; do sleep 0.05; done; '
    script += 'touch "$0/done-$GPUQ_ATTEMPT"; exit $((2 - GPUQ_ATTEMPT))'
    run_id = desk.post(["sh", "-c", script, str(desk.directory)])
    eventually(lambda: desk.log(run_id) == "attempt 1\n")
    assert "whose worker is unreachable" in desk.cli("abandon", run_id, status=1).stderr

    kill(worker.pid)
    desk.worker(0)
    desk.until(run_id, lambda run: "`gpuq abandon 1`" in (run["reason"] or ""))
    desk.cli("requeue", run_id)
    assert (desk.run(run_id)["attempt"], desk.run(run_id)["host"]) == (1, "node")
    desk.cli("abandon", run_id)
    desk.until(run_id, lambda run: (run["attempt"], run["host"]) == (2, "desk"))

    desk.open_gate(1)
    eventually((desk.directory / "done-1").exists)
    node.worker(0)
    eventually(lambda: [gpu.state for gpu in desk.client.gpus()] == ["busy", "free"])
    assert desk.run(run_id)["state"] == "running"
    desk.open_gate(2)
    run = desk.ended(run_id)
    assert (run["state"], run["exit_code"]) == ("completed", 0)
    assert [(each["cause"], each["exit_code"]) for each in run["attempts"]] == [("lost", None), (None, 0)]
    assert desk.log(run_id) == "attempt 1\nattempt 2\n"


def test_a_host_that_comes_back_ends_what_was_given_up_before_it_starts_more(lab):
    desk, node = lab.host("desk"), lab.host("node")
    worker = node.worker(0)
    given_up = desk.post(desk.gated(), retries=3)
    pid = desk.started(given_up)["pid"]
    kill(worker.pid)
    desk.until_gpu(0, "offline")
    desk.client.abandon(given_up)
    following = desk.post(["sh", "-c", f"! kill -0 {pid}"])
    assert is_alive(pid)

    node.worker(0)
    assert desk.ended(following)["state"] == "completed"
    run = desk.run(given_up)
    assert (run["state"], run["reason"], run["attempt"]) == ("failed", "given up while node was unreachable", 1)


def test_a_host_whose_clock_is_days_off_changes_no_time(lab, scratch):
    skew_s = 3 * 86400
    library = scratch / "skewed_clock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("skewed_clock.c")], check=True)
    node = lab.host("node", LD_PRELOAD=str(library), CLOCK_SKEW_S=str(skew_s))
    began = time.time()
    node.cli("up")
    clock = node.post([sys.executable, "-c", "import time; print(time.time())"], time="1h")
    limited = node.post(["sleep", "600"], time=0.3)

    assert "time limit" in node.ended(limited)["reason"]
    assert node.run(clock)["state"] == "completed"
    assert float(node.log(clock)) - skew_s == pytest.approx(time.time(), abs=600)
    for run in map(node.run, (clock, limited)):
        times = [datetime.fromisoformat(run[name]).timestamp() for name in ("submitted_at", "started_at", "ended_at")]
        assert began <= times[0] <= times[1] <= times[2] <= time.time()
