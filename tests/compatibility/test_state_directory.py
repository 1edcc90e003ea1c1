"""A state directory that the release wrote opens whole under the current code."""

import http.server
import json
import threading

import pytest

from tests.compatibility.fields import released_part
from tests.support.queue import eventually

ARRAY_SCRIPT = """#!/bin/bash
#SBATCH --job-name=array --gpus=1 --array=4,7%1 --output=out/%x-%A-%a.txt --time=1 --signal=B:USR1@59
trap 'echo "task $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_JOB_ID got USR1 with $1"; kill $!; exit 0' USR1
sleep 50 & wait
exit 1
"""


def upgrade(queue, installation):
    queue.cli("down")
    installation.upgrade()
    queue.cli("up")
    queue.forget_address()


def post_sweep(queue, command, **fields):
    status, sweep = queue.http("POST", "/v1/sweeps", {"command": command, **fields})
    assert status == 201, sweep
    return sweep


def act(queue, path):
    status, reply = queue.http("POST", path)
    assert status < 300, reply
    return reply


def sbatch(queue, *arguments):
    return int(queue.cli("sbatch", "--parsable", *arguments).stdout)


def all_that_is_shown(queue):
    def get(path):
        status, reply = queue.http("GET", path)
        assert status == 200, reply
        return reply

    runs = get("/v1/runs?limit=1000")["runs"]
    shown = {f"run {run['id']}": run for run in runs}
    for run in runs:
        for number in range(1, run["attempt"] + 1):
            path = f"/v1/runs/{run['id']}/logs?raw=true&attempt={number}"
            shown[path] = get(path)
    for state in ("staged", "held", "running", "completed", "failed", "cancelled"):
        shown[f"{state} runs"] = [run["id"] for run in get(f"/v1/runs?state={state}")["runs"]]
    for sweep in {run["sweep"] for run in runs} - {None}:
        shown[f"sweep {sweep}"] = queue.http("POST", "/v1/overview", {"sweep": sweep})[1]
    for gpu in get("/v1/gpus")["gpus"]:
        shown[f"GPU {gpu['index']}"] = {name: value for name, value in gpu.items() if name != "worker_pid"}
    shown["overview"] = queue.http("POST", "/v1/overview", {})[1]
    shown["report"] = queue.http("POST", "/v1/report", {})[1]
    shown["counts"] = get("/v1/status")["counts"]
    shown["token"] = queue.address[1]
    columns = "JobID,JobName,State,ExitCode,AllocTRES,Timelimit,Elapsed,Submit,Start,End,WorkDir"
    shown["sacct"] = queue.cli("sacct", "-P", "-S", "2000-01-01", "-o", columns).stdout.splitlines()
    shown["squeue"] = queue.cli("squeue", "-o", "%i %j %T %r %l %y").stdout.splitlines()
    return shown


def end_runs_in_every_way(queue, project):
    measured = queue.post(queue.gated("--mib", 3000), name="measured")
    queue.until(measured, lambda run: run["peak_memory_mib"])
    act(queue, f"/v1/runs/{measured}/requeue")
    queue.until(measured, lambda run: run["attempt"] == 2 and run["peak_memory_mib"])
    queue.open_gate(measured)
    queue.cli("submit", "--name", "café", "--", "printf", "%s\\n", "a b", b"\xff")
    queue.post(["sh", "-c", 'echo "ValueError: attempt $GPUQ_ATTEMPT"; exit 3'], retries=1, owner="someone")
    queue.post(["sh", "-c", "echo 'torch.OutOfMemoryError: CUDA out of memory.'; exit 1"])
    queue.post(["sleep", "60"], time=0.2)
    queue.post(["kill -SEGV $$"], shell=True, gpus=0)
    queue.post(["true"], after=[queue.post(["no-such-program"])])
    queue.post(["sh", "code.sh"], cwd=str(project), snapshot=True, gpus=2)
    queue.http("DELETE", f"/v1/runs/{queue.post(['true'], hold=True)}")
    act(queue, f"/v1/runs/{queue.post(['true'], hold=True)}/cancel")
    stopped = queue.post(queue.gated())
    queue.started(stopped)
    act(queue, f"/v1/runs/{stopped}/cancel")
    sbatch(queue, "--job-name=ended", "--array=0-1", "--wrap", "echo task $SLURM_ARRAY_TASK_ID; exit 2")
    # Its second failure holds the rest.
    post_sweep(queue, ["sh", "-c", "exit {code}"], params={"code": "0,1,2,3,4"}, max_parallel=1, max_failures=2)
    queue.cli("wait", status=None)


def stage_runs_of_every_kind(queue, project):
    plain = queue.post(["true"], priority=3, time="2h", gpu_type="3090")
    held = queue.post(["true"], hold=True, vram="6G")
    queue.http("PATCH", f"/v1/runs/{held}", {"priority": -2})
    queue.post(["true"], after=[plain], after_any=[held])
    queue.post(["true"], after_failure=[plain], gpus=2, per_gpu=2)
    queue.post(["true"], gpu_type="no such card")
    queue.post(["true"], vram="auto", on=[1])
    (project / "code.sh").write_text("echo edited\n")
    queue.post(["sh", "code.sh"], cwd=str(project), snapshot=True)
    sweep = post_sweep(queue, ["echo"], name="lr{lr}", params={"lr": ["0.10", "1e-3"], "seed": "range[2]"})
    act(queue, f"/v1/runs/{sweep['run_ids'][1]}/hold")
    post_sweep(queue, [], commands=["echo one", "echo two"], max_parallel=1)
    (queue.work / "array.sh").write_text(ARRAY_SCRIPT)
    sbatch(queue, "--no-requeue", "--nice=5", "-n2", "-c3", "--error=err-%j", f"-dafterok:{plain}", "array.sh")


def test_all_that_the_release_showed_is_shown_the_same(old_queue, installation, project):
    queue = old_queue.up(2)
    end_runs_in_every_way(queue, project)
    for index in (0, 1):
        act(queue, f"/v1/gpus/{index}/pause")
    stage_runs_of_every_kind(queue, project)
    for index in (0, 1):
        queue.until_gpu(index, lambda gpu: gpu["processes"] == [])
    before = all_that_is_shown(queue)
    assert before["counts"] == {"staged": 13, "held": 4, "running": 0, "completed": 4, "failed": 9, "cancelled": 3}

    upgrade(queue, installation)
    for index in (0, 1):
        queue.until_gpu(index, lambda gpu: gpu["processes"] == [])
    after = all_that_is_shown(queue)
    assert after.keys() == before.keys()
    changed = [name for name in before if released_part(after[name], before[name]) != before[name]]
    assert {name: released_part(after[name], before[name]) for name in changed} == {
        name: before[name] for name in changed
    }


def test_waiting_runs_run_as_they_were_submitted(old_queue, installation, project):
    queue = old_queue
    ordered = [queue.post(queue.train(), on=[1], priority=priority) for priority in (0, 5, 0)]
    (exact,) = queue.submit("--", "sh", "-c", 'printf "%s|" "$1" "$WORD" "$PWD"', "sh", b"a \xff", env={"WORD": "w"})
    parent = queue.post(queue.train("--sleep", 0.3), hold=True)
    child = queue.post(queue.train(), after=[parent])
    doomed = queue.post(["true"], after_failure=[parent])
    retried = queue.post(["echo attempt $GPUQ_ATTEMPT; exit 3"], shell=True, retries=1)
    rescue = queue.post(["true"], after_failure=[retried], after_any=[doomed])
    limited = queue.post(["trap '' TERM; sleep 60"], shell=True, time=1, grace=0.1)
    wide = queue.post(["printenv", "CUDA_VISIBLE_DEVICES"], gpus=2)
    sweep = post_sweep(
        queue, ["sh", "-c", "echo {lr}; exit 1"], params={"lr": ["0.10", "1e-3", "7"]}, max_parallel=1, max_failures=2
    )
    (snapshot,) = queue.submit("--snapshot", "--", "sh", "code.sh", cwd=project)
    (project / "code.sh").write_text("echo edited\n")
    (queue.work / "array.sh").write_text(ARRAY_SCRIPT)
    array = sbatch(queue, "array.sh", "its argument")
    (queue.work / "array.sh").unlink()

    queue.machine.add(2)
    upgrade(queue, installation)
    queue.ended(ordered[-1])
    assert (queue.run(parent)["state"], queue.run(child)["state"]) == ("held", "staged")
    queue.cli("release", parent)
    queue.cli("wait", status=None)

    events = [(entry["event"], entry["run"]) for entry in queue.ledger()]
    assert [run for event, run in events if event == "start" and run in ordered] == [ordered[1], ordered[0], ordered[2]]
    assert {queue.started(run)["mask"] for run in ordered} == {"1"}
    assert events.index(("end", parent)) < events.index(("start", child))
    assert [queue.run(run)["state"] for run in (child, doomed, rescue)] == ["completed", "cancelled", "completed"]
    assert queue.cli("logs", exact, "--raw", text=False).stdout == b"a \xff|w|" + bytes(queue.work) + b"|"
    assert (queue.run(retried)["exit_code"], queue.log(retried)) == (3, "attempt 1\nattempt 2\n")
    assert [(each["cause"], each["signal"]) for each in queue.run(limited)["attempts"]] == [("time_limit", 9)]
    assert queue.log(wide) == "0,1\n"
    assert [queue.run(run)["state"] for run in sweep["run_ids"]] == ["failed", "failed", "held"]
    assert [queue.log(run) for run in sweep["run_ids"][:2]] == ["0.10\n", "1e-3\n"]
    assert (queue.log(snapshot), (project / "result.txt").read_text()) == ("frozen\n", f"of run {snapshot}\n")

    tasks = [queue.run(array), queue.run(array + 1)]
    assert [task["state"] for task in tasks] == ["completed", "completed"]
    assert tasks[0]["ended_at"] <= tasks[1]["started_at"]
    for task, number in zip(tasks, (4, 7), strict=True):
        said = f"task {number} of {array} got USR1 with its argument\n"
        assert (queue.work / f"out/array-{array}-{number}.txt").read_text() == said
        assert queue.log(task["id"]) == said

    (again,) = queue.client.rerun(snapshot).run_ids
    assert again == array + 2
    assert (queue.ended(again)["state"], queue.log(again)) == ("completed", "frozen\n")
    assert post_sweep(queue, ["true"], params={"n": "1,2"})["id"] == tasks[0]["sweep"] + 1


class Receiver(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_large_sweep_keeps_its_runs_its_webhook_and_its_key(old_queue, installation, receiver):
    """Large enough that a migration can't take it in one piece."""
    queue, key = old_queue, {"Idempotency-Key": "before the upgrade"}
    body = {
        "command": ["true"],
        "params": {"seed": "range[2500]"},
        "hold": True,
        "notify": f"http://127.0.0.1:{receiver.server_port}",
    }
    _, sweep = queue.http("POST", "/v1/sweeps", body, key)
    before = queue.runs()
    assert list(before) == list(range(1, 2501))

    queue.cli("down")
    installation.upgrade()
    queue.forget_address()
    status, repeated = queue.http("POST", "/v1/sweeps", body, key)
    assert status == 409 or repeated["id"] == sweep["id"]
    after = queue.runs()
    assert after.keys() == before.keys()
    for run_id, run in before.items():
        assert released_part(after[run_id], run) == run

    queue.cli("cancel", "--sweep", sweep["id"])
    call = eventually(lambda: receiver.bodies)[0]
    assert (call["event"], call["sweep"]["id"], call["sweep"]["counts"]["cancelled"]) == ("sweep.ended", 1, 2500)
