"""Quiet runs and `--stall`, on a real queue."""

import pytest

from tests.support.queue import eventually, is_alive, kill

WAIT_FOR_GATE = 'until [ -e "gate-$GPUQ_RUN_ID" ]; do {}; sleep 0.1; done'


def test_a_quiet_run_is_marked_and_told_of_until_it_goes_on(queue, receiver):
    queue.env |= {"GPUQ_QUIET_AFTER": "2s", "GPUQ_UNUSED_AFTER": "2s", "GPUQ_NOTIFY": receiver.url + "/hook"}
    queue.up(3)
    script = f"echo epoch 1; {WAIT_FOR_GATE.format(':')}; while echo epoch 2; do sleep 0.1; done"
    (silent,) = queue.submit("--gpus", 0, "--", "sh", "-c", script)
    (unused,) = queue.submit("--", *queue.gated())
    on_one_of_two = 'CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES#*,} exec "$@"'
    (busy,) = queue.submit("--gpus", 2, "--", "sh", "-c", on_one_of_two, "sh", *queue.gated("--mib", 100))

    def told():
        return {run: body for body in receiver.bodies("/hook") for run in body["run_ids"]}

    eventually(lambda: told().keys() >= {silent, unused})
    assert told()[silent]["event"] == "run.quiet"
    assert "Next: gpuq logs" in told()[silent]["text"]
    assert "no output, metric or change in its directory" in told()[silent]["message"]
    listing = " ".join(queue.cli("ls").stdout.split())
    assert "quiet: no output" in listing
    assert "quiet: it has not used its GPU" in listing
    assert "quiet: it has not used its GPU" in queue.cli("show", unused).stdout
    run = queue.run(silent)
    assert (run["state"], run["reason_code"], run["quiet_since"] > run["submitted_at"]) == ("running", "quiet", True)
    queue.until(busy, lambda run: run["warnings"] and not run["quiet_since"])  # of the one GPU that it leaves unused

    (queue.work / f"gate-{silent}").touch()
    queue.until(silent, lambda run: (run["reason_code"], run["quiet_since"]) == (None, None))


@pytest.mark.slow
def test_stall_ends_only_a_run_with_no_sign_of_life_and_retries_apply(queue):
    queue.up(1)
    signs = ["echo step", 'echo "{}" >> "$GPUQ_METRICS"', 'date +%N > "$GPUQ_RUN_DIR/model"', "echo 1 >> log.csv"]
    options = {"per_gpu": 5, "stall": "4s", "cwd": str(queue.work)}
    more = [{}, {}, {"run_dir": "out"}, {"metrics_from": "*.csv"}]
    alive = [
        queue.post(["sh", "-c", WAIT_FOR_GATE.format(sign)], **options, **own)
        for sign, own in zip(signs, more, strict=True)
    ]
    saves_and_leaves = "trap 'exit 0' TERM; echo started; sleep 600 & wait"
    hung = queue.post(["sh", "-c", saves_and_leaves], **options, retries=1, retry_on="stalled")
    run = queue.until(hung, "failed")
    assert [attempt["cause"] for attempt in run["attempts"]] == ["stalled", "stalled"]
    assert (run["reason_code"], run["request"]["stall"], run["elapsed_s"] >= 4) == ("stalled", 4, True)
    assert "no output, metric or change in its directory for 4s" in run["reason"]
    for run_id in alive:
        (queue.work / f"gate-{run_id}").touch()
    assert {queue.ended(run_id)["state"] for run_id in alive} == {"completed"}


def test_stall_holds_with_neither_worker_nor_service(queue):
    run = queue.up().post(queue.gated(), stall=3)
    pids = queue.gpus()["0"]["worker_pid"], queue.client.status().service_pid
    command = queue.started(run)["pid"]
    for pid in pids:
        kill(pid)
    eventually(lambda: not is_alive(command))
    assert queue.cli("wait", run, status=None).returncode
    assert queue.json("show", run)["reason_code"] == "stalled"
