"""The dashboard, driven in headless Chromium."""

import http.server
import os
import re
import shlex
import threading

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import listed, overflow, row, sign_in
from tests.support.machine import GPU_IS_LOST, Machine
from tests.support.queue import eventually, kill

MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>"


def test_sign_in_submit_watch_follow_the_log_cancel_and_rerun(page, queue):
    sign_in(page, queue.up(1))
    expect(page.locator("#runs")).to_contain_text("No runs yet")
    page.get_by_role("button", name="Pause GPU 0").click()
    expect(page.locator(".card .state")).to_have_text("paused")

    page.get_by_role("button", name="Submit").click()
    command = f"echo first; {shlex.join(queue.gated('--mib', 6144, '--say', 'second'))}; sleep 600"
    page.get_by_label("Command").fill(command)
    expect(page.locator("#preview")).to_contain_text("1 run would be staged")
    page.locator("#submit").get_by_role("button", name="Submit").click()
    expect(row(page, 1).locator(".state")).to_have_text("staged")
    expect(row(page, 1)).to_contain_text("paused")

    page.get_by_role("button", name="Resume GPU 0").click()
    expect(row(page, 1).locator(".state")).to_have_text("running")
    expect(page.locator(".card .processes")).to_contain_text(f"6.0 GiBpid {queue.started(1)['pid']}")
    expect(page.locator(".card .memory .line")).to_have_attribute(
        "d", re.compile(r",29\.5$")
    )  # a quarter of the way up
    expect(page.locator("#timeline .span.running")).to_have_count(1)

    row(page, 1).get_by_role("link").click()
    expect(page.locator("#log")).to_have_text("first")
    queue.open_gate(1)
    expect(page.locator("#log")).to_have_text("first\nsecond")

    page.locator("#detail").get_by_role("button", name="Cancel run 1").click()
    page.get_by_role("button", name="Cancel the run").click()
    expect(page.locator("#detail .state")).to_have_text("cancelled")
    expect(page.locator("#log-status")).to_have_text("complete")
    assert queue.run(1)["state"] == "cancelled"

    page.keyboard.press("Escape")
    expect(page.locator("#timeline .gap")).to_have_count(1)
    page.get_by_role("button", name="Rerun run 1").click()
    expect(row(page, 2).locator(".state")).to_have_text("running")


def test_the_token_leaves_the_address_and_a_wrong_one_gets_advice(page, make_queue):
    queue = make_queue(GPUQ_TOKEN="a token&with#odd+marks%")
    url, token = queue.address
    addresses = []
    page.on("request", lambda request: addresses.append(request.url.partition("#")[0]))
    page.goto(url)
    expect(page.locator("#sign-in")).to_contain_text("gpuq web")
    page.goto(f"{url}/#token=wrong")
    expect(page.locator("#sign-in")).to_contain_text("did not take that token")

    sign_in(page, queue)
    assert page.url == f"{url}/"
    assert page.context.cookies() == []
    assert all(address.startswith(url) and "odd" not in address for address in addresses)
    page.goto(f"{url}/#token=wrong")
    page.reload()
    expect(page.locator("#gpus")).to_contain_text("gpuq up")

    with page.expect_navigation():
        page.get_by_role("button", name="Sign out").click()
    expect(page.locator("main")).to_be_hidden()
    page.get_by_label("Or paste").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#connection")).to_have_text("Live")


@pytest.fixture
def other_site():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<body>another site</body>")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_another_site_in_the_same_browser_can_neither_read_nor_submit(page, queue, other_site):
    queue.post(["true"], name="private")
    sign_in(page, queue)
    other, statuses = page.context.new_page(), []
    other.on("response", lambda response: "/v1/" in response.url and statuses.append(response.status))
    other.goto(other_site)
    outcomes = other.evaluate(
        """async (url) => {
            const attempt = (path, options) => fetch(url + path, {credentials: "include", ...options})
                .then((response) => response.text(), () => "refused");
            const post = {method: "POST", body: JSON.stringify({command: ["true"]})};
            const frame = Object.assign(document.createElement("iframe"), {src: url});
            await new Promise((resolve) => { frame.onload = resolve; document.body.append(frame); });
            return [
                await attempt("/v1/runs"),
                await attempt("/v1/events"),
                await attempt("/v1/runs", {...post, headers: {"Content-Type": "application/json"}}),
                await attempt("/v1/runs", {...post, mode: "no-cors"}),
                await attempt("/v1/runs/1/cancel", {method: "POST", mode: "no-cors"}),
                localStorage.length,
            ];
        }""",
        queue.address[0],
    )
    assert outcomes == ["refused", "refused", "refused", "", "", 0]
    assert set(statuses) == {401}
    assert not other.frames[1].url.startswith(queue.address[0])
    assert [(run.id, run.state) for run in queue.client.runs()] == [(1, "staged")]


def test_names_commands_and_logs_are_shown_as_text(page, make_queue, machine):
    queue = make_queue(machine, GPUQ_HOST="<b>host").up(1, name=MARKUP)
    output = rf"{MARKUP}\n\033[31mred\033[0m\n10%%\r100%%\nbad \377 byte\n"
    body = {"command": ["sh", "-c", f"printf '{output}'; sleep 600"], "name": f"{MARKUP}\u202e", "owner": MARKUP}
    assert queue.http("POST", "/v1/sweeps", {**body, "rows": [{"x": MARKUP}]})[0] == 201
    sign_in(page, queue)
    for place in ("#runs .title", "#runs .chip", "#runs td.owner", ".card h3", ".card .who", "#timeline .span"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    page.locator("#timeline .span").click()
    expect(page.locator("#log")).to_have_text(f"{MARKUP}\nred\n100%\nbad \ufffd byte")
    expect(page.locator("#detail-title")).to_have_text(rf"#1 {MARKUP}\u202e")
    expect(page.locator("#detail-facts pre")).to_contain_text(MARKUP)
    expect(page.locator("body script, img[src=x]")).to_have_count(0)


def test_a_flood_of_output_keeps_only_its_end(page, queue):
    command = f"{shlex.join(queue.gated())}; seq 2000000; head -c 5000000 /dev/zero | tr '\\0' x; echo; echo last"
    run_id = queue.up(1).post([command], shell=True)
    sign_in(page, queue)
    page.goto(f"{page.url}#run={run_id}")
    expect(page.locator("#log-status")).to_have_text("no output yet")
    queue.open_gate(run_id)
    expect(page.locator("#log-status")).to_contain_text("complete · only the end is shown")
    text = page.locator("#log").text_content()
    assert text.endswith("xxx\nlast\n")
    assert len(text) < 1_000_000


def test_a_sweep_is_staged_filtered_paged_and_cancelled_by_keyboard(page, queue):
    queue.post(["true"], name="alone", hold=True)
    sign_in(page, queue)
    page.keyboard.press("n")
    page.keyboard.type("echo {seed}")
    page.keyboard.press("Tab")
    page.keyboard.type("seed")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#submit .problem")).to_contain_text("NAME=VALUES")
    page.keyboard.type("=range[1:6000]")
    expect(page.locator("#preview")).to_contain_text("6,000 runs would be staged")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_have_text("Staged sweep 1, with 6,000 runs.")
    expect(page.locator("#runs footer")).to_contain_text("of 6,001, newest first")

    page.get_by_role("button", name="Staged 6,000").press("Enter")
    expect(listed(page)).to_have_text([str(run_id) for run_id in range(2, 52)])
    page.get_by_role("button", name="Next").press("Enter")
    expect(listed(page).first).to_have_text("52")
    page.get_by_role("button", name="Cancel all 6,000 staged runs").press("Enter")
    page.get_by_role("button", name="Cancel them").press("Enter")
    expect(page.locator("#runs")).to_contain_text("No run matches")

    page.get_by_role("button", name="All 6,001").press("Enter")
    for text, ids in [("ALONE", ["1"]), ("seed=6000", ["6001"]), ("7 9-10", ["10", "9", "7"])]:
        page.keyboard.press("/")
        page.keyboard.press("Control+a")
        page.keyboard.type(text)
        page.keyboard.press("Tab")
        page.keyboard.press("Escape")
        expect(listed(page)).to_have_text(ids)
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#detail-title")).to_have_text("#9 echo 8")
    page.keyboard.press("Escape")
    expect(row(page, 9).get_by_role("link").first).to_be_focused()


def test_it_says_when_the_service_is_gone_and_comes_back_by_itself(page, queue):
    sign_in(page, queue)
    kill(queue.json("status")["service_pid"])
    expect(page.locator("#outage")).to_contain_text("The service does not answer")
    queue.submit("--", "true")
    expect(row(page, 1)).to_contain_text("gpuq up")
    expect(page.locator("#outage")).to_be_hidden()


def test_two_hosts_with_outsiders_and_a_lost_card_fit_a_dark_phone(page, queue, make_queue, scratch, stand_in):
    queue.up(1)
    machine = Machine(scratch / "second", stand_in).add(2)
    make_queue(machine, GPUQ_HOST="second", GPUQ_REDIS_URL=queue.json("status")["redis_url"]).cli("up")
    machine.put_process(0, os.getpid(), 20480)
    machine.set(1, error=GPU_IS_LOST)
    queue.post(["true", "x" * 500], name="y" * 200, hold=True)
    page.set_viewport_size({"width": 320, "height": 740})
    page.emulate_media(color_scheme="dark")
    sign_in(page, queue)

    expect(page.locator(".host")).to_have_count(2)
    foreign, lost = (page.get_by_role("article", name=f"GPU {index} on second") for index in "01")
    expect(foreign).to_contain_text(f"Outside gpuq20.0 GiBpid {os.getpid()}")
    expect(lost).to_contain_text("GPU is lost")
    expect(lost.locator(".readings")).to_have_text("UtilunknownMemunknown")
    expect(row(page, 1)).to_be_visible()
    assert overflow(page) == 0

    page.get_by_role("button", name="Pause GPU 0 on second").click()
    eventually(lambda: [gpu.host for gpu in queue.client.gpus() if gpu.state == "paused"] == ["second"])
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 16, 21)")
    page.get_by_role("button", name="Switch to the light theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
