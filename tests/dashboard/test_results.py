"""The dashboard's pages of sweeps and runs, its estimates, and its cluster."""

import re
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.dashboard import overflow, row, sign_in
from tests.support.queue import eventually

LEARNER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/learner.py")]
MARKUP = "<img src=x onerror=alert(1)>"


def pixels_of(chart, colour):
    """How many of a chart's pixels have exactly the colour of that variable of the style sheet."""
    return chart.locator("canvas").evaluate(
        """(canvas, name) => {
            canvas.style.color = `var(--${name})`;
            const wanted = getComputedStyle(canvas).color.match(/\\d+/g).map(Number);
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            let found = 0;
            for (let at = 0; at < data.length; at += 4) {
                found += data[at + 3] > 100 && wanted.every((value, part) => Math.abs(data[at + part] - value) < 4);
            }
            return found;
        }""",
        colour,
    )


def test_a_sweeps_page_follows_its_runs_and_marks_the_best_and_the_stopped(page, queue):
    rows = [{"floor": floor, "tag": MARKUP if floor == 3 else "plain"} for floor in (3, 1, 2, 4, 5, 6, 7, 10)]
    options = {"rows": rows, "minimize": "val_loss", "early_stop": 20, "cwd": str(queue.work), "hold": True}
    queue.up(1).client.sweep([*LEARNER, "--steps", "20", "--pause-at", "12"], **options)
    sign_in(page, queue)
    row(page, 1).locator(".sweep a").click()
    expect(page.locator("#sweep-curves")).to_contain_text("no run has reported")
    queue.client.release(sweep=1)
    curves, facts = page.locator("#sweep-curves .chart"), page.locator("#sweep-facts")
    expect(curves).to_have_attribute("data-drawn", "1")
    for run_id in range(1, 8):
        (queue.work / f"gate-{run_id}").touch()
    assert queue.ended(8)["reason_code"] == "stopped_early"

    report = queue.client.report(sweep=1)
    expect(page.locator("#sweep-curves .about")).to_have_text(f"8 runs, {report.stopped_early} stopped early")
    expect(facts).to_contain_text("Best run#2 val_loss 1.05")
    saved = facts.locator("[data-key='GPU-hours saved'] dd").inner_text().removeprefix("about ")
    assert 0.99 < float(saved) / report.saved_gpu_hours < 1.01
    eventually(lambda: pixels_of(curves, "amber") and pixels_of(curves, "purple"))
    for name in ("floor", "tag"):
        expect(page.get_by_label(f"Results against {name}")).to_have_attribute("data-drawn", "8")

    table, floors = page.locator("#sweep-runs"), page.locator("#sweep-runs td:nth-child(3)")
    expect(table.locator("tbody tr").first).to_contain_text("#2best")
    expect(table.locator("[data-key='8']")).to_contain_text(f"stopped{queue.run(8)['reason']}")
    expect(table.locator("[data-key='1']")).to_contain_text(MARKUP)
    for _ in range(2):
        table.get_by_role("button", name="floor").click()
        expect(table.locator("[aria-sort]")).to_have_text("floor")
    page.locator("#sweep-curves select").select_option("acc")
    page.get_by_role("button", name="Log", exact=True).click()
    page.set_viewport_size({"width": 320, "height": 700})
    page.reload()
    expect(floors).to_have_text(["10", "7", "6", "5", "4", "3", "2", "1"])
    expect(curves).to_have_attribute("aria-label", re.compile("Curves of acc: 8 runs"))
    assert overflow(page) == 0

    facts.get_by_role("link", name="#2").click()
    expect(page.locator("#run-curves select")).to_have_value("val_loss")
    eventually(lambda: pixels_of(page.locator("#run-curves"), "blue"))
    expect(page.locator("#log")).to_be_in_viewport(ratio=0.99)
    plot = page.locator("#run-curves .u-over")
    size = plot.bounding_box()
    plot.hover(position={"x": size["width"] * 0.04, "y": size["height"] * 0.04})
    expect(page.locator("#run-curves .readout")).to_have_text("val_loss 2 at step 1")
    whole = pixels_of(page.locator("#run-curves"), "blue")
    page.mouse.move(size["x"] + 0.6 * size["width"], size["y"] + 0.1 * size["height"])
    page.mouse.down()
    page.mouse.move(size["x"] + 0.9 * size["width"], size["y"] + 0.5 * size["height"], steps=3)
    page.mouse.up()
    eventually(lambda: pixels_of(page.locator("#run-curves"), "blue") == 0)  # it has zoomed in on an empty corner
    plot.dblclick()
    eventually(lambda: pixels_of(page.locator("#run-curves"), "blue") > whole / 2)
    assert overflow(page) == 0
    page.keyboard.press("Escape")
    page.get_by_role("link", name="The queue", exact=False).first.click()
    expect(row(page, 8).locator(".state")).to_have_text("stopped")


def test_waiting_runs_and_their_sweep_say_when_they_should_start_and_end(page, queue):
    queue.up(1).client.sweep(queue.gated(), params={"i": "range[2]"}, params_as="none", time="3h", cwd=str(queue.work))
    sign_in(page, queue)
    expect(row(page, 2).locator("td.progress")).to_contain_text("starts about")
    page.goto(f"{page.url}#sweep=1")
    expect(page.locator("#sweep-facts [data-key='Expected end']")).to_contain_text("about")
    page.goto(f"{page.url}7")
    expect(page.locator("#sweep-facts")).to_contain_text("sweep 17 does not exist")


def test_a_clusters_allocations_are_shown_only_where_there_are_any(page, queue):
    idle = {"active": False, "options": None, "max_jobs": None, "jobs": [], "error": None, "warnings": []}
    job = {"id": 41, "state": "running", "reason": None, "hosts": ["n1"], "gpus": 4, "runs": [7], "ends_at": None}
    waiting = {**job, "id": 42, "state": "pending", "reason": "Priority", "hosts": [], "gpus": None, "runs": []}
    busy = {**idle, "active": True, "options": ["--gres=gpu:4"], "max_jobs": 2, "jobs": [job, waiting]}
    answer = {"json": busy}
    page.route("**/v1/cluster", lambda route: route.fulfill(**answer))
    sign_in(page, queue)
    section = page.locator("#cluster-section")

    def refresh():
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    for without in ({"json": idle}, {"status": 403, "json": {}}, {"status": 404, "json": {}}):
        answer = {"json": busy}
        refresh()
        expect(section).to_be_visible()
        expect(section).to_contain_text("asking for up to 2 jobs with --gres=gpu:4")
        expect(section.locator("tbody tr")).to_have_text(["41runningn14#7", "42pendingPriority"])
        answer = without
        refresh()
        expect(section).to_be_hidden()
