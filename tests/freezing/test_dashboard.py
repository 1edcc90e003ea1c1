"""Freezing and thawing in the dashboard."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.cuda import TRAIN
from tests.support.dashboard import WIDTHS, listed, overflow, press, row, sign_in
from tests.support.queue import eventually

pytestmark = pytest.mark.slow


@WIDTHS
def test_a_frozen_run_is_called_frozen_everywhere_and_a_refusal_is_shown(page, machine, cuda, make_queue, width):
    machine.set(0, total=8192)
    queue = make_queue(machine, CUDA_VISIBLE_DEVICES="0", GPUQ_HOST_MEMORY="1G").up(0)
    queue.submit("--name", "train", "-p", "mib=64,1500", "--", *TRAIN, "--mib", "{mib}")
    eventually(lambda: queue.log(1))
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, queue, "run=1")
    toast, facts = page.locator("#toast"), page.locator("#detail-facts")

    press(page, "Freeze run 1")
    expect(toast).to_have_text("Run 1 is frozen.")
    expect(page.locator("#detail-actions .state")).to_have_text("frozen")
    expect(page.locator("#detail").get_by_role("button", name="Thaw run 1")).to_be_focused()
    expect(facts).to_contain_text(re.compile(r"booked while frozen\d+ MiB"))
    page.keyboard.press("Escape")

    eventually(lambda: queue.log(2))
    expect(row(page, 1).locator(".state")).to_have_text("frozen")
    expect(page.locator("#summary")).to_contain_text("1 running1 frozen")
    expect(page.locator("#tabs button:has(.count)")).to_have_text(["Running 1", "Frozen 1", "All 2"])
    expect(page.locator(".card .who b")).to_have_text(["#2"])
    expect(page.locator("#timeline .span.frozen")).to_have_attribute("title", re.compile("#1 .*until it was frozen"))
    assert overflow(page) == 0
    for words in ("train", ""):
        page.get_by_label("Filter runs").fill(words)
        for tab, run_id in (("Frozen 1", "1"), ("Running 1", "2")):
            press(page, tab)
            expect(listed(page)).to_have_text([run_id])
    changeable = queue.http("POST", "/v1/dashboard/changeable", {"state": "running", "frozen": True})[1]
    assert changeable["runs"] == ["1"]

    row(page, 2).locator("td.id a").press("Enter")
    press(page, "Freeze run 2")
    expect(toast).to_contain_text("That did not work: run 2 can't be frozen: ")
    facts.get_by_role("link", name="sweep 1").press("Enter")
    expect(page.locator("#sweep-facts")).to_contain_text("1 running, 1 frozen")
    expect(page.locator("#sweep-runs tr[data-key='1'] .state")).to_have_text("frozen")

    page.get_by_role("link", name="Its runs").press("Enter")
    press(page, "Thaw run 1")
    expect(row(page, 1)).to_contain_text("waits for room")
    queue.client.cancel(2)
    expect(row(page, 1).locator(".state")).to_have_text("running")
    expect(page.locator("#timeline .span.running")).to_have_attribute("title", re.compile("#1 "))
