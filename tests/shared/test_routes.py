"""Every route, tried by one member on another's runs. A route that is not classified here fails the test."""

import json
import urllib.request

import pytest

from tests.support.queue import eventually

SECRET = "s3cret"
FAILED, HELD, RUNNING, SWEEP = 1, 2, 3, 1
OF_ANN = {"runs": ["1-3"]}
ACTIONS = ("cancel", "hold", "release", "requeue", "abandon", "freeze", "thaw")

# Each with the requests to try: what stands for the path's parameter, and the body.
REFUSED = {
    "GET /v1/runs/{run_id}/logs": [(FAILED, None), (RUNNING, None)],
    "GET /v1/dashboard/runs/{run_id}/children": [(FAILED, None), (RUNNING, None)],
    "GET /v1/dashboard/runs/{run_id}/log": [(FAILED, None), (RUNNING, None)],
    "GET /v1/runs/{run_id}/metrics": [(FAILED, None)],
    "GET /v1/runs/{run_id}/snapshot": [(FAILED, None)],
    "PATCH /v1/runs/{run_id}": [(HELD, {"priority": 1})],
    "DELETE /v1/runs/{run_id}": [(FAILED, None)],
    "POST /v1/runs/{run_id}/rerun": [(FAILED, None)],
    **{f"POST /v1/runs/{{run_id}}/{action}": [(HELD, None), (RUNNING, None)] for action in ACTIONS},
    "POST /v1/actions/{action}": [
        (action, body) for action in ACTIONS for body in (OF_ANN, {"sweep": SWEEP}, {"user": "ANN"})
    ],
    "POST /v1/actions/remove": [
        (None, body | more)
        for body in (OF_ANN, {"sweep": SWEEP}, {"user": "ANN"})
        for more in ({}, {"keep_best": 1, "with_dirs": True, "dry_run": True})
    ],
    "POST /v1/du": [(None, OF_ANN), (None, {"sweep": SWEEP}), (None, {"user": "ANN"})],
    "POST /v1/actions/set": [(None, {**OF_ANN, "retries": 1}), (None, {"sweep": SWEEP, "max_parallel": 1})],
    "POST /v1/actions/rerun": [(None, OF_ANN), (None, {**OF_ANN, "command": ["env"]})],
    "POST /v1/prune": [(None, {"older_than": 0, "user": "ANN"}), (None, {"older_than": 0, "all_users": True})],
    "POST /v1/sweeps": [(None, {"extend": SWEEP, "params": {"n": [1]}})],
    "POST /v1/compare": [(None, OF_ANN), (None, {"sweep": SWEEP})],
    "POST /v1/curves": [(None, {**body, "metric": "loss"}) for body in (OF_ANN, {"sweep": SWEEP}, {"user": "ANN"})],
    "GET /v1/dashboard/sweeps/{sweep}": [(SWEEP, None)],
    "GET /v1/dashboard/sweeps/{sweep}/table": [(SWEEP, None)],
    "POST /v1/report": [(None, OF_ANN), (None, {"user": "ANN"})],
    "POST /v1/gpus/pause": [(None, None)],
    "POST /v1/gpus/resume": [(None, None)],
    "POST /v1/gpus/{gpu}/pause": [(0, None)],
    "POST /v1/gpus/{gpu}/resume": [(0, None)],
    "DELETE /v1/gpus/{gpu}": [(0, None)],
    "POST /v1/cluster/start": [(None, {"options": ["--gres=gpu:1"]})],
    "POST /v1/cluster/stop": [(None, {})],
    "DELETE /v1/token": [("?user=ANN", None)],
}
REDACTED = {
    "GET /v1/runs": [(None, None)],
    "GET /v1/runs/{run_id}": [(FAILED, None), (HELD, None), (RUNNING, None)],
    "POST /v1/search": [(None, OF_ANN), ("?compact=true", {})],
    "POST /v1/overview": [(None, {}), (None, {"sweep": SWEEP})],
    "POST /v1/find": [(None, {})],
    "POST /v1/dashboard/runs": [(None, {}), (None, {"current": True}), (None, {"text": "bash"})],
    "POST /v1/dashboard/changeable": [(None, OF_ANN)],
    "POST /v1/dashboard/preview/runs": [(None, {"command": ["true"], "after": [FAILED]})],
    "POST /v1/dashboard/preview/sweeps": [(None, {"command": ["true"], "params": {"n": [1]}, "skip_done": True})],
    "POST /v1/wait": [(None, {**OF_ANN, "timeout": 0})],
    "POST /v1/runs": [(None, {"command": ["true"], "after": [FAILED], "owner": "ANN"})],
    "POST /v1/token": [(None, None)],
    **{
        f"GET {path}": [(None, None)]
        for path in (
            *("/v1/sweeps", "/v1/gpus", "/v1/hosts", "/v1/usage", "/v1/history", "/v1/timeline", "/v1/status"),
            *("/v1/shares", "/v1/cluster", "/v1/dashboard/pulse", "/metrics", "/healthz"),
        )
    },
}
STREAMED = {"GET /v1/events"}


@pytest.fixture
def secrets(lab, ann):
    """Ann's runs have the secret wherever a run can have text."""
    lab.up(1)
    ann.shell(f"mkdir {SECRET} && echo '# {SECRET}' > {SECRET}/{SECRET}.py")
    fields = {"cwd": str(ann.work / SECRET), "env": {SECRET: SECRET}, "run_dir": SECRET + "{gpuq.id}", "snapshot": True}
    script = (
        f"echo {SECRET}_loss=0.123456; echo 'Traceback (most recent call last):'; echo 'ValueError: {SECRET}'; exit 77"
    )
    params = {SECRET: [f"{SECRET}1", f"{SECRET}2"]}
    ann.client.sweep(["bash", "-c", script], params=params, minimize=f"{SECRET}_loss", hold=True, **fields)
    ann.client.release(FAILED)
    run = ann.ended(FAILED)
    assert SECRET in run["reason"]
    assert run["objective"] == 0.123456
    (running,) = ann.submit("--shell", "--", f"KEY={SECRET}", *ann.gated("--mib", 100, SECRET))
    lab.started(running)
    lab.until_gpu(0, lambda gpu: gpu["processes"])


def ask(member, ann, route, filling, body):
    method, path = route.split()
    path = (
        path.format_map({"run_id": filling, "gpu": filling, "action": filling, "sweep": filling})
        if "{" in path
        else path + (filling or "")
    )
    data = None if body is None else json.dumps(body).replace("ANN", ann.name).encode()
    status, answer = member.http(method, path.replace("ANN", ann.name), data)
    return status, str(answer)


def assert_redacted(text):
    assert SECRET not in text
    assert "0.123456" not in text


def test_every_route_refuses_or_redacts_another_members_runs(lab, ann, bob, secrets):
    paths = bob.http("GET", "/openapi.json")[1]["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == {*REFUSED, *REDACTED, *STREAMED}
    before = [(run.state, run.priority, run.retries) for run in ann.client.runs()]
    for routes, statuses in ((REFUSED, {403}), (REDACTED, {200, 201})):
        for route, requests in routes.items():
            for filling, body in requests:
                status, text = ask(bob, ann, route, filling, body)
                assert status in statuses, (route, filling, body, text)
                assert_redacted(text)
    for state in ("failed", "held", "running"):
        assert bob.client.cancel(state=state).run_ids == bob.client.remove(state=state).run_ids == []
    assert bob.client.prune(0).run_ids == [4]
    assert [(run.state, run.priority, run.retries) for run in ann.client.runs()] == before

    seen = bob.run(FAILED)
    assert (seen["owner"], seen["state"], seen["command"], seen["gpus"]) == (ann.name, "failed", ["bash"], ["0"])
    assert seen["redacted"]
    assert seen["started_at"] < seen["ended_at"]
    assert (bob.client.compare().runs, bob.client.report().failures) == ([], [])
    assert SECRET in str(lab.run(FAILED))
    for words in (["ls", "--all"], ["show", FAILED], ["sweeps"], ["top"], ["sacct"], ["scontrol", "show", "job"]):
        assert_redacted(bob.cli(*words).stdout)


def test_no_search_tells_what_a_listing_hides(ann, bob, secrets):
    by_text = [(route, {"text": SECRET}) for route in ("find", "dashboard/runs", "dashboard/changeable")]
    for route, body in (*by_text, ("search", {"where": [f"{SECRET}_loss<1"]})):
        assert ann.http("POST", f"/v1/{route}", body)[1]["runs"] != []
        assert bob.http("POST", f"/v1/{route}", body)[1]["runs"] == []
    assert len(bob.http("POST", "/v1/find", {"text": f"bash {ann.name}"})[1]["runs"]) == 2
    assert not any(bob.http("POST", "/v1/dashboard/runs", {"text": SECRET})[1]["counts"].values())
    assert bob.http("POST", "/v1/dashboard/changeable", {"text": "bash"})[1]["count"] == 0
    assert (len(ann.client.curves(f"{SECRET}_loss")), bob.client.curves(f"{SECRET}_loss")) == (1, [])


def test_the_event_stream_is_redacted(ann, bob, secrets):
    url, token = bob.address
    request = urllib.request.Request(f"{url}/v1/events", headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as stream:
        lines = [stream.readline().decode()]
        ann.client.rerun(FAILED)
        ann.client.cancel(RUNNING)
        eventually(lambda: lines.append(stream.readline().decode()) or '"reason_code": "exception"' in lines[-1])
    assert_redacted("".join(lines))
