"""The dashboard acts once, on the runs in view, and shows what is so."""

import os
import re
import shlex
import signal
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.dashboard import listed, overflow, row, sign_in, watched_page
from tests.support.machine import GPU_IS_LOST, Machine
from tests.support.queue import eventually


def run_ids(queue, **selection):
    return [run.id for run in queue.client.runs(**selection)]


def slow_double_click(page, button, has_acted):
    """Its second half comes after the first has been answered, as it does where the service is quick."""
    button.hover()
    page.mouse.down()
    page.mouse.up()
    has_acted()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_acts_once(page, queue):
    queue.up(1).ended(queue.post(["true"]))
    sign_in(page, queue, "text=1")
    sent = []
    page.on("request", lambda request: "idempotency-key" in request.headers and sent.append(request.url))
    resume = page.get_by_role("button", name="Resume GPU 0")
    slow_double_click(page, page.get_by_role("button", name="Pause GPU 0"), expect(resume).to_be_visible)
    rerun = page.get_by_role("button", name="Rerun run 1")
    slow_double_click(page, rerun, lambda: expect(page.locator("#toast")).to_contain_text("as run 2"))
    rerun.dblclick()
    expect(page.locator("#toast")).to_contain_text("as run 3")
    assert [url.split("?")[0].rpartition("/")[2] for url in sent] == ["pause", "rerun", "rerun"]
    assert (run_ids(queue), queue.gpus()["0"]["state"]) == ([1, 2, 3], "paused")


def test_pressing_again_after_lost_answers_acts_once(page, queue):
    queue.client.cancel(queue.post(["true"]))
    sign_in(page, queue)
    page.route("**/rerun", lambda route: (route.fetch(), route.abort()))
    page.get_by_role("button", name="Rerun run 1").click()
    expect(page.locator("#toast")).to_contain_text("may or may not have taken effect")
    page.unroute("**/rerun")
    page.get_by_role("button", name="Rerun run 1").click()
    expect(page.locator("#toast")).to_have_text("Run 1 is staged again as run 2.")

    page.route("**/v1/runs", lambda route: (route.fetch(), route.abort()), times=1)
    page.keyboard.press("n")
    page.get_by_label("Command").fill("true")
    expect(page.locator("#preview")).to_contain_text("1 run would be staged")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#toast")).to_contain_text("Staged run 3.")
    assert run_ids(queue) == [1, 2, 3]


def test_rows_counts_and_a_bulk_action_follow_one_filter_which_a_reload_keeps(page, queue):
    queue.client.sweep(["true"], params={"lr": "0.1,0.15,1e-1", "seed": "range[2]"})
    queue.client.hold(6)
    sign_in(page, queue, "state=staged")
    expect(page.get_by_role("button", name="Cancel all 5 staged runs")).to_be_visible()

    page.route("**/dashboard/runs", lambda route: route.abort())
    page.get_by_label("Filter runs").fill("lr=0.1")
    assert page.locator("#runs tr, #runs button, #tabs .count").count() == 0
    page.unroute("**/dashboard/runs")
    page.reload()
    expect(page.get_by_label("Filter runs")).to_have_value("lr=0.1")
    expect(listed(page)).to_have_text(["1", "2", "5"])
    expect(page.locator("#tabs button:has(.count)")).to_have_text(["Staged 3", "Held 1", "All 4"])

    page.get_by_role("button", name="Cancel all 3 staged runs").click()
    expect(page.locator("#question")).to_have_text("Cancel 3 staged runs?")
    late = queue.post(["train", "lr=0.1"])
    page.get_by_role("button", name="Cancel them").click()
    expect(page.locator("#toast")).to_have_text("Cancelled 3 runs.")
    assert run_ids(queue, state="staged") == [3, 4, late]

    page.get_by_role("button", name="Held 1").click()
    expect(listed(page)).to_have_text(["6"])
    page.go_back()
    expect(listed(page)).to_have_text([str(late)])


def test_signing_out_signs_out_every_tab(page, queue):
    queue.post(["true"], name="private")
    sign_in(page, queue)
    other = page.context.new_page()
    other.goto(page.url)
    expect(row(other, 1)).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(other.locator("#sign-in")).to_be_visible()
    assert "private" not in other.content()


def test_the_outage_banner_gives_the_time_of_the_last_news(page, queue):
    pid = queue.http("GET", "/v1/status")[1]["service_pid"]
    page.clock.install()
    sign_in(page, queue)
    os.kill(pid, signal.SIGSTOP)
    try:
        expect(page.locator("#runs")).to_be_visible()
        stopped_at = page.evaluate("Date.now()") / 1000

        def banner_after_an_hour():
            page.clock.fast_forward("01:00:00")
            return page.locator("#outage").is_visible()

        eventually(banner_after_an_hour)
        shown = datetime.fromisoformat(page.locator("#outage time").get_attribute("datetime"))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert shown.timestamp() < stopped_at + 1800


def test_cards_header_and_timeline_say_what_is_so_of_two_hosts(page, queue, make_queue, machine, scratch, stand_in):
    queue.up(2)
    first = queue.post(queue.gated("--mib", 10), on="0", cpus=1, mem="64M")
    queue.started(first)
    for pid in range(9):
        machine.put_process(0, 4_000_000 + pid, 20, kind="H")
    machine.set(1, no_processes=1, unlisted=800)
    eventually(lambda: queue.run(first)["elapsed_s"] > 2)
    late = Machine(scratch / "second", stand_in).add(1)
    second = make_queue(late, GPUQ_HOST="second", GPUQ_REDIS_URL=queue.json("status")["redis_url"])
    second.cli("up")
    queue.client.pause(0, host="second")
    sign_in(page, queue)

    crowded, unknown, far = (page.locator(".card", has_text=text) for text in ("smaller", "are unknown", "second"))
    expect(crowded).to_contain_text(f"#{first}")
    expect(unknown.locator(".state")).to_have_text("no run")
    expect(far).to_contain_text("gpuq resume 0 --host second")
    expect(page.locator(".host", has_text="64 MiB of")).to_contain_text(re.compile(r"1 of \d+ cores reserved"))
    expect(page.locator("#timeline .row[data-key='second/0'] .out")).to_have_count(1)

    late.set(0, error=GPU_IS_LOST)
    expect(far.locator(".state")).to_have_text(["error", "paused"])
    expect(page.locator("#summary")).to_contain_text("1 of 2 GPUs with runs1 GPU out of service")
    expect(page.locator("#timeline .row[data-key='second/0'] .out")).to_have_count(2)
    far.get_by_role("button", name="Resume").click()
    expect(page.locator("#toast")).to_have_text("GPU 0 on second is no longer paused.")

    queue.client.requeue(first)
    expect(page.locator("#timeline .span.stopped")).to_have_attribute("title", re.compile(": requeued, "))
    row(page, first).locator("td.id a").click()
    expect(page.locator("#detail-facts")).to_contain_text("Attempt 1")
    expect(page.locator("#detail-facts")).not_to_contain_text("cancelled")


def crowded_timeline():
    """An hour: a gap, then 600 runs of a second with a failure, one long run, and six runs at once with a failure."""
    now = datetime.now(UTC)

    def period(start, end):
        return {
            name: (now + timedelta(seconds=at - 3600)).isoformat()
            for name, at in (("started_at", start), ("ended_at", end))
        }

    def span(run, start, end):
        return {"run": run, "state": "failed" if run in (300, 706) else "completed", "stop": None, **period(start, end)}

    spans = [span(run, 1200 + run, 1201 + run) for run in range(1, 601)]
    spans += [span(700, 1801, 2400), *(span(run, 2400, 3600) for run in range(701, 706)), span(706, 2600, 2610)]
    gpu = {"host": "node", "index": "0", "spans": spans, "gaps": [period(0, 1201)], "out_of_service": [], "paused": []}
    return {"since": period(0, 0)["started_at"], "now": now.isoformat(), "gpus": [gpu]}


def test_the_timeline_shows_every_failure_and_is_read_by_touch_and_keys(browser, queue):
    with watched_page(browser, viewport={"width": 320, "height": 640}, has_touch=True) as page:
        timeline = crowded_timeline()
        page.route("**/v1/timeline?*", lambda route: route.fulfill(json=timeline))
        sign_in(page, queue)
        page.get_by_role("button", name="1 day").tap()
        page.reload()
        expect(page.locator("#ranges [aria-pressed=true]")).to_have_text("1 day")
        failures, picked = page.locator(".span.failed"), page.locator(".picked li")
        expect(failures).to_have_count(2)
        for failure, run in zip(failures.all(), (300, 706), strict=True):
            assert failure.get_attribute("title").startswith(f"#{run}: failed")
            failure.tap()  # which Playwright refuses if anything covers it
            expect(picked.first).to_contain_text(f"#{run} failed")
            assert picked.first.bounding_box()["height"] >= 32
        page.set_viewport_size({"width": 1280, "height": 640})
        expect(page.locator("a.span", has_text="#700")).to_be_visible()  # though the row is shared later on
        page.set_viewport_size({"width": 320, "height": 640})
        page.locator(".gap").tap()
        expect(picked).to_have_text([re.compile("no run, 20m 01s from")])
        assert overflow(page) == 0

        page.locator(".track").press("End")
        expect(picked).to_have_text([re.compile("#706")])
        page.keyboard.press("Home")
        expect(picked).to_have_text([re.compile("no run")])
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        expect(page.locator("#detail-title")).to_have_text("Run 1")


def test_a_live_log_stays_at_its_end_until_the_reader_scrolls_up(page, queue):
    gate = shlex.join(queue.gated())
    run_id = queue.up(1).post([f"seq 500; {gate}; seq 501 900"], shell=True)
    sign_in(page, queue, f"run={run_id}")
    log, short_of_the_end = page.locator("#log"), "(log) => log.scrollHeight - log.scrollTop - log.clientHeight"
    expect(log).to_contain_text("500")
    # The box shrinks between a scroll and its event, as when a run's facts or curves arrive.
    log.evaluate(
        """async (log) => {
            document.querySelector("#detail-facts").style.paddingBottom = "200px";
            log.dispatchEvent(new Event("scroll"));
            await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
        }"""
    )
    queue.open_gate(run_id)
    expect(page.locator("#log-status")).to_have_text("complete")
    eventually(lambda: log.evaluate(short_of_the_end) < 2)
    log.press("Home")
    page.get_by_role("button", name="Jump to the end").wait_for()


def test_the_form_previews_warns_and_shows_a_refusal_and_the_new_runs_on_a_phone(page, queue):
    queue.client.sweep(["true"], params={"i": "range[200]"})
    page.set_viewport_size({"width": 320, "height": 560})
    sign_in(page, queue)
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("Placement and limits").click()
    page.get_by_label("Time limit").fill("soon")
    page.get_by_label("Parameters", exact=False).and_(page.locator("textarea")).fill("lr=0.1,0.2")
    page.get_by_label("Command").fill("CUDA_VISIBLE_DEVICES=0 python train.py --lr {lr} &")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#submit-problem")).to_contain_text("soon")
    expect(page.locator("#submit-problem")).to_be_in_viewport(ratio=1)
    assert overflow(page) == 0

    page.get_by_label("Time limit").evaluate(
        """(field) => {
            field.value = "1h";
            field.dispatchEvent(new Event("input", {bubbles: true}));
            field.form.requestSubmit();
        }"""
    )
    expect(page.locator("#submit-problem")).to_contain_text("Nothing is staged yet")
    for text in ("a line ends in &", "assigning CUDA_VISIBLE_DEVICES", "no worker is up", "train.py --lr 0.2"):
        expect(page.locator("#preview")).to_contain_text(text)
    assert len(run_ids(queue)) == 200
    page.locator("#submit").get_by_role("button", name="Submit").click()
    expect(page.locator("#runs tr:has(.badge) td.id")).to_have_text(["202", "201"])
    expect(row(page, 202)).to_be_in_viewport()
    assert overflow(page) == 0
