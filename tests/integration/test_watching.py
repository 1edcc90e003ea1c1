"""The routes that the views are built on: events, metrics, history, the timeline and finding runs."""

import contextlib
import http.client
import json
import os
import time
import urllib.parse

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.machine import GPU_IS_LOST
from tests.support.queue import eventually, kill


class Stream:
    def __init__(self, queue):
        url, token = queue.address
        self.connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=60)
        self.connection.request("GET", "/v1/events", headers={"Authorization": f"Bearer {token}"})
        self.response = self.connection.getresponse()

    def until(self, wanted, condition=lambda data: True):
        name, deadline = None, time.monotonic() + 60
        for line in self.response:
            assert time.monotonic() < deadline, f"no such {wanted} event came"
            field, _, value = line.decode().rstrip("\n").partition(": ")
            name = value if field == "event" else name
            if field == "data" and name == wanted and condition(data := json.loads(value)):
                return data
        raise AssertionError("the stream ended")

    def close(self):
        self.response.close()
        self.connection.close()


def samples(queue):
    status, text = queue.http("GET", "/metrics")
    assert status == 200
    families = text_string_to_metric_families(text.decode())
    return {
        (each.name, *(each.labels[label] for label in ("gpu", "state") if label in each.labels)): each.value
        for family in families
        for each in family.samples
    }


def test_all_of_them_want_the_token(queue):
    for path in ("/v1/events", "/metrics", "/v1/history", "/v1/timeline", "/v1/find"):
        assert queue.http("GET", path, headers={"Authorization": "Bearer wrong"})[0] == 401


def test_events_follow_a_run_from_submit_to_removal(queue):
    with contextlib.closing(Stream(queue.up(1))) as stream:
        assert stream.response.headers["Content-Type"].startswith("text/event-stream")
        assert stream.until("runs")["partial"]
        assert stream.until("gpus")["gpus"][0]["state"] == "free"

        run_id = queue.post(queue.gated("--mib", 2048), name="two\n\nevent: lines")
        news = stream.until("runs", lambda news: news["counts"]["running"] and news["runs"])
        assert ([run["name"] for run in news["runs"]], news["partial"]) == (["two\n\nevent: lines"], False)
        stream.until("gpus", lambda news: news["gpus"][0]["memory_used_mib"] == 2048)

        queue.open_gate(run_id)
        stream.until("runs", lambda news: [run["state"] for run in news["runs"]] == ["completed"])
        queue.http("DELETE", f"/v1/runs/{run_id}")
        assert stream.until("runs", lambda news: news["removed"])["removed"] == [run_id]


def test_an_event_that_cannot_name_every_run_says_so(queue):
    with contextlib.closing(Stream(queue)) as stream:
        stream.until("gpus")
        queue.http("POST", "/v1/sweeps", {"command": ["true"], "params": {"i": "range[3000]"}})
        news = stream.until("runs", lambda news: news["counts"]["staged"] == 3000 and news["partial"])
        assert len(news["runs"]) <= 200


def test_a_stream_ends_cleanly_when_the_service_stops(queue):
    with contextlib.closing(Stream(queue)) as stream:
        stream.until("gpus")
        queue.cli("down")
        stream.response.read()  # raises IncompleteRead if it was cut off
        assert stream.response.isclosed()


def test_events_and_metrics_tell_of_a_store_that_is_away(queue):
    redis_pid, data = queue.json("status")["redis_pid"], queue.home / "redis/appendonlydir"
    with contextlib.closing(Stream(queue)) as stream:
        stream.until("gpus")
        data.rename(data.with_name("away"))
        kill(redis_pid)
        assert "unreachable" in stream.until("unavailable")["detail"]
        assert samples(queue) == {("gpuq_store_up",): 0}
        data.with_name("away").rename(data)
        assert stream.until("runs")["partial"]


def test_metrics_leave_out_what_is_unknown(queue, machine):
    machine.add(1).add(1, no_memory=1, no_processes=1)
    queue.up(1)
    machine.put_process(0, os.getpid(), 2048, util=40)
    machine.set(2, error=GPU_IS_LOST)
    queue.post(["true"], hold=True)
    queue.until_gpu(0, "foreign")
    queue.until_gpu(2, "error")

    found = samples(queue)
    assert (found["gpuq_store_up",], found["gpuq_runs", "held"], found["gpuq_runs", "failed"]) == (1, 1, 0)
    assert found["gpuq_gpu_memory_used_bytes", "0"] == found["gpuq_gpu_memory_outside_bytes", "0"] == 2**31
    assert (found["gpuq_gpu_utilization_ratio", "0"], found["gpuq_gpu_power_watts", "0"]) == (0.4, 28.5)
    assert (found["gpuq_gpu_state", "0", "foreign"], found["gpuq_gpu_state", "0", "free"]) == (1, 0)
    assert found["gpuq_gpu_utilization_ratio", "1"] == 0
    assert not [key for key in found if "memory" in key[0] and key[1] == "1"]
    known_of_the_lost_card = {key[0].removeprefix("gpuq_gpu_") for key in found if key[1:2] == ("2",)}
    assert known_of_the_lost_card == {"info", "state", "runs", "memory_total_bytes"}


def test_history_and_timeline_show_a_run_and_the_gap_after_it(queue):
    run_id = queue.up(2).post(queue.gated("--mib", 4096, "--util", 70), on="0")

    def points():
        return queue.http("GET", "/v1/history")[1]["gpus"][0]["points"]

    def rows():
        return queue.http("GET", "/v1/timeline")[1]["gpus"]

    eventually(lambda: [each for each in points() if (each["memory_used_mib"], each["utilization"]) == (4096, 70)])
    (span,) = rows()[0]["spans"]
    assert (span["run"], span["state"], span["ended_at"], rows()[0]["gaps"]) == (run_id, "running", None, [])

    queue.open_gate(run_id)
    run = queue.ended(run_id)
    assert eventually(lambda: rows()[0]["gaps"])[0]["started_at"] == run["ended_at"]
    assert [span["state"] for span in rows()[0]["spans"]] == ["completed"]
    assert (rows()[1]["spans"], rows()[1]["gaps"][0]["started_at"]) == ([], run["started_at"])
    assert len(queue.http("GET", "/v1/history?seconds=1")[1]["gpus"][0]["points"]) <= 2
    assert queue.http("GET", "/v1/timeline?seconds=0")[0] == 422


@pytest.fixture
def find(queue):
    def pages(**body):
        ids, cursor = [], None
        while True:
            status, page = queue.http("POST", "/v1/find", {**body, "cursor": cursor})
            assert status == 200, page
            ids += [run["id"] for run in page["runs"]]
            if (cursor := page["next"]) is None:
                return ids

    return pages


def test_find_pages_through_the_runs_that_have_every_word(queue, find):
    assert find(text="anything") == []
    queue.post(["python", "Needle.py"], name="first", owner="lab", hold=True)
    queue.http("POST", "/v1/sweeps", {"command": ["echo", "{i}"], "params": {"i": "range[6000]"}})
    assert find(text="LAB needle") == [1]
    assert find(text="i=599", limit=4) == [*range(6001, 5991, -1), 601]
    assert find(text="first", states=["staged"]) == []


def test_the_tables_filter_follows_long_late_and_removed_runs(queue):
    def counts(text, **more):
        status, table = queue.http("POST", "/v1/dashboard/runs", {"text": text, **more})
        assert status == 200, table
        return {state: count for state, count in table["counts"].items() if count}

    queue.client.sweep(["true"], params={"seed": "range[700]", "lr": "0.1,0.15"})
    assert counts("lr=0.10") == {"staged": 700}
    queue.client.cancel("1-10")
    queue.client.remove("1-2")
    queue.post(["echo", "x" * 2000, "--lr=0.1"], hold=True)
    queue.post(["echo", "blr=0.1"])
    assert counts("lr=0.1") == {"staged": 695, "cancelled": 4, "held": 1}
    assert counts("LR=0.1 seed=3", sweep=1) == {"cancelled": 1}
    found = queue.http("POST", "/v1/dashboard/changeable", {"text": "lr=0.15", "state": "cancelled"})[1]
    assert found == {"runs": ["4", "6", "8", "10"], "count": 4, "owners": []}


def test_many_curves_come_at_once_thinned_with_their_ends_and_extremes(queue):
    script = "for i in $(seq 200); do echo step $i loss $((i == 77 ? 999 : i == 123 ? -{n} : 5)); done"
    queue.up(1).client.sweep([script], shell=True, params={"n": "1,2"})
    queue.post(["true"], hold=True)
    queue.client.wait(sweep=1)
    eventually(lambda: [each.steps[-1] for each in queue.client.curves("loss")] == [200, 200])
    for curve in queue.client.curves("loss", sweep=1, points=6):
        points = dict(zip(curve.steps, curve.values, strict=True))
        assert len(points) == 6
        assert points.items() >= {1: 5, 77: 999, 123: -curve.run, 200: 5}.items()
    assert queue.client.curves("absent") == queue.client.shares() == []
