"""What a browser or Prometheus keeps sending is of no use to whoever takes the service's port."""

import errno
import http.server
import os
import signal
import socket
import threading

import pytest
from playwright.sync_api import expect

from gpuq.errors import OutcomeUnknown, Unavailable
from tests.support.dashboard import row, sign_in
from tests.support.queue import eventually, is_alive, kill


def status_with(queue, token, path="/v1/runs", method="GET"):
    return queue.http(method, path, headers={"Authorization": f"Bearer {token}"})[0]


def port_of(queue):
    return int(queue.address[0].rpartition(":")[2])


def keepers(queue):
    return [each.pid for each in queue.processes() if "port_keeper" in " ".join(each.cmdline())]


def test_a_crash_frees_no_port_and_ends_no_token(queue):
    browser_token, client = queue.client.token("browser"), queue.client
    (first_keeper,) = keepers(queue)
    kill(first_keeper)
    eventually(lambda: keepers(queue) and (queue.home / "port.sock").exists())
    for _ in range(2):
        kill(client.status().service_pid)
        for options in ({}, {"reuse_port": True}):
            with pytest.raises(OSError, match=f"Errno {errno.EADDRINUSE}"):
                socket.create_server(("127.0.0.1", port_of(queue)), **options)
        with pytest.raises(Unavailable, match="the service has stopped") as refusal:
            client.submit(["true"])
        assert not isinstance(refusal.value, OutcomeUnknown)
        assert queue.cli("url").stdout.strip() == queue.address[0]
        assert status_with(queue, browser_token) == 200
    assert list(client.runs()) == []

    (keeper,) = keepers(queue)
    kill(client.status().service_pid)
    queue.cli("down")
    assert not is_alive(keeper)


def test_a_break_in_holding_the_port_ends_only_the_browsers_token(queue):
    tokens = [queue.client.token(kind) for kind in ("full", "browser", "metrics")]
    service = queue.client.status().service_pid
    os.kill(service, signal.SIGSTOP)  # or it would start another keeper
    kill(*keepers(queue))
    kill(service)
    queue.forget_address()
    assert [status_with(queue, token, "/metrics") for token in tokens] == [200, 401, 200]


def test_a_lesser_token_leads_to_no_greater_one(queue):
    for_metrics = queue.cli("token", "--metrics").stdout
    assert (queue.home / "metrics-token").read_text() == for_metrics
    for method, path in (("GET", "/v1/runs"), ("POST", "/v1/runs"), ("POST", "/v1/token?kind=metrics")):
        assert status_with(queue, for_metrics.strip(), path, method) == 401
    for kind, status in (("full", 403), ("metrics", 403), ("browser", 200)):
        assert status_with(queue, queue.client.token("browser"), f"/v1/token?kind={kind}", "POST") == status

    assert queue.client.status().warnings == []
    assert queue.http("GET", "/metrics", headers={"User-Agent": "Prometheus/3.0.0"})[0] == 200
    assert "gpuq token --metrics" in queue.cli("status").stdout


def test_whoever_takes_the_port_gets_nothing_of_use_from_an_open_tab(page, queue):
    queue.post(["echo", "s3cret"])
    url, full_token = queue.address
    page.goto(f"{url}/#token={full_token}&run=1")
    expect(page.locator("#detail-title")).to_contain_text("s3cret")
    assert full_token not in page.evaluate("JSON.stringify(localStorage)")
    queue.cli("down")
    received = []

    class Listener(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append((self.path, self.headers["Authorization"]))
            self.send_error(401)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", port_of(queue)), Listener) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        expect(page.locator("#sign-in")).to_contain_text("You are signed out")
        server.shutdown()
    assert "s3cret" not in page.content()
    received = [(path, sent) for path, sent in received if sent or path != "/static/icon.svg"]  # the browser's doing
    assert all(path.startswith("/v1/") for path, _ in received), "the tab asked the listener for a page"

    queue.cli("status", env={"GPUQ_PORT": str(port_of(queue))})
    assert {queue.http("GET", "/v1/runs", headers={"Authorization": sent})[0] for _, sent in received} == {401}
    assert status_with(queue, full_token) == 200
    sign_in(page, queue)
    expect(row(page, 1)).to_be_visible()
