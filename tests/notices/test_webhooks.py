"""`--notify`, against a receiver on loopback."""

import json

import pytest
import redis

from tests.deployment.lab import free_port
from tests.support.queue import eventually, kill

pytestmark = pytest.mark.slow


@pytest.fixture
def queue(queue):
    return queue.up(1)


@pytest.fixture
def store(queue):
    with redis.Redis(unix_socket_path=str(queue.home / "redis.sock")) as client:
        yield client


def test_a_run_and_a_whole_sweep_are_each_told_of_once(queue, receiver, store):
    url = receiver.url.replace("//", "//hook:p%40ss@") + "/grüße?key=secret"
    (single,) = queue.submit("--notify", url, "--env", "KEY=secret", "--", "sh", "-c", "exit 3")
    (call,) = eventually(lambda: list(receiver.calls))
    assert call.path == "/gr%C3%BC%C3%9Fe?key=secret"
    assert (call.headers["Authorization"], call.headers["Content-Type"]) == ("Basic aG9vazpwQHNz", "application/json")
    run = queue.run(single) | {"request": None}
    assert call.body.items() >= {"event": "run.ended", "text": "gpuq: run 1 failed"}.items()
    assert (call.body["run"], call.body["next"]) == (run, ["gpuq logs 1", "gpuq rerun 1"])
    assert "secret" not in json.dumps(call.body)

    ids = queue.submit("--notify", f"{receiver.url}/sweep", "-p", "n=range[3]", "--", *queue.gated())
    queue.open_gate(*ids[:2])
    queue.started(ids[2])
    queue.client.cancel(ids[2])
    eventually(lambda: len(receiver.calls) > 1 and not store.exists("gpuq:notice_targets"))
    counts = {"staged": 0, "held": 0, "running": 0, "completed": 2, "failed": 0, "cancelled": 1}
    text = "gpuq: sweep 1 ended: 2 completed, 1 cancelled"
    (body,) = receiver.bodies("/sweep")
    assert (body["event"], body["text"], body["sweep"]) == ("sweep.ended", text, {"id": 1, "counts": counts})


def test_failing_receivers_touch_no_run_and_keep_no_other_waiting(queue, receiver):
    urls = [f"{receiver.url}/{kind}/secret" for kind in ("hang", "500", "302", "babble")]
    urls += [f"http://127.0.0.1:{free_port()}/secret"]
    urls += [receiver.url.replace("http", "https") + "/secret", f"{receiver.url}/good"]
    ids = [queue.post(["true"], notify=url) for url in urls]
    eventually(lambda: "/good" in [call.path for call in receiver.calls])

    def log():
        return (queue.home / "service.log").read_text()

    eventually(lambda: all(f"the webhook of run {run_id} failed" in log() for run_id in ids[1:-1]))
    assert all(why in log() for why in ("(HTTP 500)", "(HTTP 302)", "(Connection refused)"))
    assert "secret" not in log()
    assert "\x1b" not in log()
    assert {(run.state, run.attempt, *run.warnings) for run in queue.client.runs()} == {("completed", 1)}


def test_a_failed_call_is_repeated_four_times_at_most(queue, receiver, store):
    def hurry(run_id, calls):
        eventually(lambda: (queue.home / "service.log").read_text().count(f"run {run_id} failed") >= calls)
        for target in store.zrange("gpuq:notice_targets", 0, -1):
            store.zadd(b"gpuq:notice_topics:" + target, {f"run.ended:{run_id}": 0}, xx=True)
            store.zadd("gpuq:notice_targets", {target: 0}, xx=True)

    hopeless = queue.post(["true"], notify=f"{receiver.url}/503")
    for calls in range(1, 6):
        hurry(hopeless, calls)
    assert "giving up" in (queue.home / "service.log").read_text()
    eventually(lambda: not store.exists("gpuq:notice_targets"))
    assert len(receiver.calls) == 5
    assert "was given up after 5 tries (HTTP 503)" in queue.run(hopeless)["warnings"][0]

    lucky = queue.post(["true"], notify=f"{receiver.url}/503")
    eventually(lambda: f"run {lucky} failed" in (queue.home / "service.log").read_text())
    receiver.is_mended = True
    hurry(lucky, 1)
    eventually(lambda: not store.exists("gpuq:notice_targets"))
    assert len(receiver.calls) == 7


def test_a_run_that_ends_while_the_service_is_down_is_told_of_later(queue, receiver, store):
    run_id = queue.post(queue.gated(), notify=receiver.url)
    kill(queue.client.status().service_pid)
    queue.open_gate(run_id)
    eventually(lambda: store.exists("gpuq:notice_targets"))
    queue.cli("status")
    assert eventually(lambda: receiver.calls)[0].body["run"]["state"] == "completed"
    assert "http:// or https://" in queue.cli("submit", "--notify", "hook.txt", "--", "true", status=2).stderr
