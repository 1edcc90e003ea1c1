"""The dashboard through outages: of its connection, of the store, and of workers."""

import contextlib
import os
import re
import shlex
import signal
import socket
import threading
from datetime import datetime

import pytest
from playwright.sync_api import expect

from gpuq.logs.text import lines_of
from tests.support.corpus import CORPUS
from tests.support.dashboard import overflow, sign_in
from tests.support.machine import GPU_IS_LOST
from tests.support.queue import eventually, kill

pytestmark = pytest.mark.slow

PHONE = {"width": 390, "height": 800}


class Tunnel:
    """Passes connections on to a port. Those that are open while it `is_dropped` hang for good, with no error."""

    def __init__(self, port):
        self.is_dropped, self._port, self._drops, self._sockets = False, port, 0, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def restore(self):
        self._drops += 1
        self.is_dropped = False

    def close(self):
        for each in (self._listener, *self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=(*ends, self._drops), daemon=True).start()

    def _copy(self, source, target, drops):
        with contextlib.suppress(OSError):
            while True:
                data = source.recv(65536)
                if self.is_dropped or drops != self._drops:
                    return
                if not data:
                    target.shutdown(socket.SHUT_WR)
                    return
                target.sendall(data)


def set_hidden(page, is_hidden):
    """Headless Chromium never hides a tab by itself."""
    page.evaluate(
        """(value) => {
            Object.defineProperty(document, "hidden", {value, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        is_hidden,
    )


def test_an_open_run_goes_stale_with_its_tunnel_or_store_and_keeps_the_readers_place(page, queue):
    run_id = queue.up(1).post([f"seq 500; {shlex.join(queue.gated())}; echo more; sleep 600"], shell=True)
    banner, status, log = (page.locator(each) for each in ("#detail .outage", "#log-status", "#log"))
    with contextlib.closing(Tunnel(int(queue.address[0].rpartition(":")[2]))) as tunnel:
        page.set_viewport_size(PHONE)
        page.goto(f"{tunnel.url}/#token={queue.address[1]}&run={run_id}")
        expect(log).to_contain_text("500")
        log.evaluate("(log) => log.scrollTo(0, 1000)")
        expect(page.get_by_role("button", name="Jump to the end")).to_be_visible()

        tunnel.is_dropped = True
        expect(banner).to_contain_text("The service does not answer")
        expect(banner).to_be_in_viewport(ratio=1)
        expect(status).to_have_text("not current")
        assert overflow(page) == 0
        tunnel.restore()
        expect(banner).to_be_hidden()
        expect(status).to_have_text("following")

        redis_pid = queue.client.status().redis_pid
        os.kill(redis_pid, signal.SIGSTOP)
        try:
            expect(banner).to_contain_text("the store")
        finally:
            os.kill(redis_pid, signal.SIGCONT)
        expect(banner).to_be_hidden()

        set_hidden(page, True)
        queue.open_gate(run_id)
        set_hidden(page, False)
        expect(log).to_contain_text("more")
        assert log.evaluate("(log) => log.scrollTop") == 1000


def test_six_windows_follow_real_bars_and_show_what_the_command_line_prints(page, queue):
    outputs = [CORPUS / kind / "output.log" for kind in ("lightning_bar", "transformers_trainer", "tqdm_nested_bars")]
    start = f"cat {shlex.join(map(str, outputs))}; printf '\\rhalf'; test -e again || {{ touch again; exit 1; }}"
    line = f"{start}; {shlex.join(queue.gated())}; printf '\\rdone'"
    run_id = queue.up(1).post([line], shell=True, retries=1, cwd=str(queue.work))
    queue.started(run_id)
    sign_in(page, queue, f"run={run_id}")
    windows = [page, *(page.context.new_page() for _ in range(5))]
    for window in windows[1:]:
        window.goto(page.url)
    for window in windows:
        expect(window.locator("#log")).to_contain_text(re.compile(r"half\s--- attempt 2 ---.*half", re.DOTALL))

    queue.open_gate(run_id)
    for window in windows:
        expect(window.locator("#detail .state")).to_have_text("completed")
        expect(window.locator("#log-status")).to_have_text("complete")
    printed = queue.cli("logs", run_id).stdout
    assert {window.locator("#log").text_content() for window in windows} == {printed}
    assert printed.count("\n") <= 2 * sum(len(lines_of(each.read_bytes())) + 2 for each in outputs)


def periods(queue, kind, index="0"):
    gpu = next(each for each in queue.http("GET", "/v1/timeline")[1]["gpus"] if each["index"] == index)
    return [[datetime.fromisoformat(each[end]).timestamp() for end in ("started_at", "ended_at")] for each in gpu[kind]]


def test_outages_and_pauses_are_no_idle_time_and_a_gpu_that_is_gone_says_so(page, queue, machine):
    machine.add(3, name="NVIDIA A100", total=40960).split(2, "3g.20gb", "3g.20gb")
    queue.cli("up")
    queue.ended(queue.post(["true"], on="0"))
    eventually(lambda: periods(queue, "gaps"))

    kill(queue.gpus()["0"]["worker_pid"])
    eventually(lambda: periods(queue, "out_of_service") and periods(queue, "gaps"))
    queue.cli("up")
    eventually(lambda: len(periods(queue, "gaps")) == 2)
    queue.client.pause(0)
    eventually(lambda: periods(queue, "paused"))
    queue.client.resume(0)
    eventually(lambda: len(periods(queue, "gaps")) == 3)

    queue.cli("down")
    down_at = datetime.now().timestamp()
    machine.set(1, error=GPU_IS_LOST)
    machine.split(2, "7g.40gb")
    (machine.directory / "gpu-2:1").unlink()
    machine.set(0, unlisted=5120)
    queue.forget_address()
    queue.cli("up")
    eventually(lambda: len(periods(queue, "gaps")) == 4)
    _, (left_at, back_at) = periods(queue, "out_of_service")
    assert left_at <= down_at <= back_at

    sign_in(page, queue)
    first, lost, gone = (page.get_by_role("article", name=f"GPU {index} on") for index in ("0", "1", "2:1"))
    expect(lost).to_contain_text("GPU is lost")
    expect(gone).to_contain_text("this MIG instance is gone")
    expect(first.locator(".processes")).to_contain_text("Unexplained5.0 GiB")
    expect(first.locator(".memory-bar .unexplained")).to_be_visible()
    track = page.locator("#timeline .track").first
    for kind, count in {"out": 2, "pause": 1, "gap": 4}.items():
        expect(track.locator(f".{kind}")).to_have_count(count)
