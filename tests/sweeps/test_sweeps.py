"""A day with sweeps: stage, push one ahead, and rerun what failed."""

import json

from tests.support.queue import eventually

ECHO = ["printf", "%s|"]


def test_values_arrive_as_typed(queue):
    params = ["lang=[no,de]", "v=[1.10]", "id=[007]", "p=range[0.1:0.3:0.1]"]
    ids = queue.up().submit(*(word for each in params for word in ("-p", each)), "--wait", *ECHO, "{lang}", "{other}")
    assert [queue.log(run) for run in ids] == [
        f"{lang}|{{other}}|--v|1.10|--id|007|--p|{p}|" for lang in ("no", "de") for p in ("0.1", "0.2", "0.3")
    ]
    assert queue.run(1)["params"] == {"lang": "no", "v": "1.10", "id": "007", "p": "0.1"}
    listing = queue.cli("ls").stdout
    assert "lang=de p=0.3" in listing
    assert "v=1.10" not in listing


def test_rows_and_commands_come_from_files(queue):
    (queue.work / "runs.csv").write_bytes('\ufefflr;note\r\n\r\n0.10;"a; touch x"\r\n;\r\n'.encode())
    (row,) = queue.up().submit("--params", "runs.csv", "--shell", "--wait", "printf '%s|' {note}")
    assert queue.log(row) == "a; touch x|--lr|0.10|"
    ids = queue.submit("--commands", "-", "--wait", input="# two runs\necho a | tr a b\r\n\necho c\n")
    assert [queue.log(run) for run in ids] == ["b\n", "c\n"]


def test_a_dry_run_or_a_refused_sweep_stages_nothing(queue):
    assert queue.cli("submit", "--dry-run", "-p", "a=1,x y", "go").stdout == "go --a 1\ngo --a 'x y'\n"
    assert "100,000 at most" in queue.cli("submit", "-p", "a=range[999999999999]", "go", status=2).stderr
    assert "100,001 runs" in queue.cli("submit", "-p", "a=range[11]", "-p", "b=range[9091]", "go", status=2).stderr
    assert queue.json("ls") == []


def test_the_largest_sweep_is_staged_whole_and_listed_folded(queue):
    ids = queue.up().submit("-p", "a=range[1000]", "-p", "b=range[100]", *queue.gated())
    assert ids == list(range(1, 100_001))
    assert queue.run(100_000)["params"] == {"a": "999", "b": "99"}
    listing = queue.cli("ls").stdout
    assert "sweep 1: 1 running, 99,999 staged" in listing
    assert "a=0 b=1\n" in listing
    assert len(listing.splitlines()) < 40
    queue.submit("--hold", "-p", "n=range[60]", "true")
    queue.post(["true"])
    assert "sweep 2: 60 held" in queue.cli("ls").stdout


def test_an_urgent_run_goes_first_and_max_parallel_holds(queue):
    sweep = queue.up(2).submit("-p", "n=range[4]", "--max-parallel", 1, *queue.gated())
    assert "--max-parallel" in queue.run(2)["reason"]
    other = queue.post(queue.gated())
    early, late = queue.post(queue.train(), on=["1"]), queue.post(queue.train(), on=["1"])
    queue.cli("set", late, "--priority", 1)
    queue.open_gate(*sweep, other)
    queue.cli("wait")
    starts = [entry["run"] for entry in queue.ledger() if entry["event"] == "start"]
    assert starts.index(late) < starts.index(early)
    assert [entry["run"] for entry in queue.ledger() if entry["run"] in sweep] == [1, 1, 2, 2, 3, 3, 4, 4]


def test_a_failed_parent_cancels_its_dependants_with_the_reason(queue):
    parent = queue.up(2).post(queue.gated("--exit", 1))
    children = queue.submit("--after", parent, "-p", "n=range[600]", "true")
    (grandchild,) = queue.submit("--after", children[-1], "true")
    (anyhow,) = queue.submit("--after-any", f"{parent},{grandchild}", "true")
    assert queue.run(children[0])["reason"] == "waiting for run 1 to end"
    queue.open_gate(parent)
    queue.cli("wait", anyhow)
    assert queue.run(children[0])["reason"] == "run 1, which it waited for, failed"
    assert f"run {children[-1]}, which it waited for, was cancelled" in queue.run(grandchild)["reason"]
    assert queue.json("report")["counts"]["cancelled"] == 601
    assert "failed" in queue.cli("submit", "--after", parent, "true").stderr


def test_a_large_sweep_starts_when_its_parent_completes(queue):
    parent = queue.up().post(["true"], hold=True)
    ids = queue.submit("--after", parent, "-p", "n=range[1200]", *queue.gated())
    queue.cli("set", ids[-1], "--priority", 1)
    queue.cli("release", parent)
    queue.until(ids[-1], lambda run: run["state"] == "running" or "busy" in run["reason"])
    queue.cli("cancel", "--sweep", 1)
    queue.cli("wait", "--sweep", 1, status=1)
    assert queue.json("report", "--sweep", 1)["counts"]["cancelled"] == 1200


def test_the_morning_report_groups_failures_and_reruns_them(queue):
    lines = [
        "true",
        "echo 'torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB'; test -e fixed",
        "echo 'RuntimeError: CUDA error: invalid device ordinal'; exit 1",
        "python -c '{}[17]'",
        "python -c '{}[42]'",
        "kill -ABRT $$",
    ]
    queue.up(2).cli("submit", "--commands", "-", "--wait", input="\n".join(lines), status=1)
    queue.ended(queue.post(["sleep", "600"], time=0.2))
    report = queue.json("report")
    assert report["gpu_hours"] > 0
    assert {group["title"]: group["rerun"] for group in report["failures"]} == {
        "KeyError: 17": "gpuq rerun 4-5",
        "out of memory": "gpuq rerun 2",
        "invalid device ordinal": "gpuq rerun 3",
        "signal SIGABRT": "gpuq rerun 6",
        "time limit": "gpuq rerun 7",
    }
    assert "Tried to allocate 2.00 GiB" in queue.cli("report").stdout

    (queue.work / "fixed").touch()
    assert queue.cli("rerun", "--sweep", 1, "--state", "failed").stdout.split() == ["8", "9", "10", "11", "12"]
    assert (queue.ended(8)["state"], queue.run(8)["command"]) == ("completed", queue.run(2)["command"])


def test_runs_that_are_rerun_together_keep_their_order(queue):
    parent = queue.up(2).post(["sh", "-c", "test -e fixed && sleep 600"])
    child = queue.ended(queue.post(["true"], after=[parent]))["id"]
    (queue.work / "fixed").touch()
    queue.cli("rerun", parent, child)
    assert queue.run(4)["reason"] == "waiting for run 3 to end"
    assert queue.ended(int(queue.cli("rerun", child).stdout))["state"] == "completed"


def test_rm_deletes_runs_with_their_logs(queue):
    queue.up().submit("-p", "n=1,2", "--wait", "echo")
    assert len(list(queue.home.glob("logs/*/*"))) == 2
    queue.cli("rm", 1)
    assert [run["id"] for run in json.loads(queue.cli("ls", "--json", "1-5").stdout)] == [2]
    assert queue.log(queue.ended(int(queue.cli("rerun", 2).stdout))["id"]) == "--n 2\n"
    queue.cli("rm", "--state", "completed")
    assert queue.json("ls") == []
    assert not list(queue.home.glob("logs/*/*"))


def test_a_paused_gpu_finishes_its_run_and_takes_no_more(queue):
    first = queue.up().post(queue.gated())
    queue.cli("pause", 0)
    second = queue.post(["true"])
    queue.open_gate(first)
    queue.until(first, "completed")
    queue.cli("down")
    queue.cli("up")
    assert "GPU 0 is paused" in queue.json("show", second)["reason"]
    queue.cli("resume", 0)
    queue.cli("wait", second)
    eventually(lambda: queue.json("gpus")[0]["state"] == "free")
