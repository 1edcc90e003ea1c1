"""Acting in the dashboard, by keyboard and at the widths of a desktop and a phone."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import WIDTHS, listed, overflow, press, row, sign_in

pytestmark = pytest.mark.slow


@WIDTHS
def test_pausing_bulk_actions_and_the_form(page, queue, width):
    queue.up(2)
    name, cwd = "a-long-name-" * 8, str(queue.work)
    queue.client.sweep(queue.gated(), params={"lr": "0.125"}, name=name, gpus=2, mem="64M", cwd=cwd)
    waiting = queue.post(["true"], time="2h")
    queue.client.sweep(["true"], params={"i": "range[3]"}, hold=True)
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, queue)
    toast = page.locator("#toast")
    expect(page.locator(".card .params").first).to_have_text("lr=0.125")
    expect(row(page, 1).locator(".ram")).to_contain_text("MiB")

    press(page, "Pause GPU 0")
    expect(page.get_by_role("button", name="Resume GPU 0")).to_be_focused()
    press(page, "Pause all GPUs")
    page.keyboard.type("new driver")
    page.keyboard.press("Enter")
    expect(page.locator(".card .note")).to_contain_text(["paused (new driver)"] * 2)
    expect(page.get_by_role("button", name="Resume all GPUs")).to_be_focused()
    page.keyboard.press("Enter")
    expect(toast).to_have_text("Resumed 2 GPUs.")
    if width < 700:
        press(page, "Timeline ↓")
        expect(page.locator("#timeline-title")).to_be_focused()

    row(page, waiting).locator("td.id a").press("Enter")
    expect(page.locator("#detail-facts")).to_contain_text("Time limit2h 00m")
    expect(page.locator("#detail-facts")).to_contain_text("Expected startnot known: nothing tells")
    page.locator("#detail .note").get_by_role("link", name="1").first.press("Enter")
    expect(page.locator("#detail-title")).to_contain_text("#1 a-long-name")
    page.keyboard.press("Escape")

    press(page, "Held 3")
    press(page, "Cancel all 3 held runs")
    press(page, "Cancel them")
    press(page, "Cancelled 3")
    row(page, 3).locator("td.id a").click()
    page.locator("#detail").get_by_role("button", name="Rerun run 3").click()
    toast.get_by_role("link", name="run 6").click()
    expect(page.locator("#detail-title")).to_contain_text("#6")
    page.keyboard.press("Escape")
    expect(row(page, 3)).to_contain_text("Rerun as run 6")
    press(page, "Rerun the 2 cancelled runs not yet rerun")
    press(page, "Rerun them")
    expect(page.locator("#runs footer [data-command]")).to_have_count(0)
    toast.get_by_role("link", name="2 new runs").click()
    expect(listed(page)).to_have_text(["8", "7"])

    page.keyboard.press("n")
    page.get_by_label("Command").fill("echo {lr}")
    expect(page.locator("#preview")).to_contain_text("{lr} names no parameter")
    page.locator("textarea[name=params]").fill("lr=0.1,0.2 seed=1,2")
    expect(page.locator("#preview")).to_contain_text("give each parameter a line of its own")
    page.locator("textarea[name=params]").fill("lr=0.1")
    page.get_by_label("Directory").fill("x")
    expect(page.locator("#submit-problem")).to_have_text("the directory must begin with / or ~/")
    page.get_by_label("Directory").fill("~/")
    section = page.locator("#submit summary").first
    section.press("Enter")
    page.get_by_label("Time limit").fill("90s")
    section.press("Enter")
    expect(section).to_have_text("Placement and limits Time limit 90s")
    expect(page.locator("#preview").get_by_text("Time limit 90s")).to_be_in_viewport()
    assert overflow(page) == 0
    page.keyboard.press("Control+Enter")
    expect(toast).to_contain_text("Staged sweep")
    assert os.path.samefile(queue.run(9)["cwd"], os.path.expanduser("~"))

    page.goto(f"{queue.address[0]}/#token=wrong")
    expect(toast).to_contain_text(re.compile("did not take that token.*still signed in"))


def test_a_page_counts_its_rows_anew_and_words_are_found_after_a_restart(page, queue):
    queue.client.sweep(["true"], params={"i": "range[1:66]"})
    sign_in(page, queue, "state=staged&pages=50")
    expect(page.locator("#runs footer")).to_contain_text("Rows 51 to 66 of 66")
    queue.client.cancel("1-41")
    expect(page.locator("#runs footer")).to_contain_text("Rows 10 to 25 of 25")
    page.close()

    def found_after_a_restart(text):
        queue.cli("down")
        queue.forget_address()
        return [run["id"] for run in queue.http("POST", "/v1/find", {"text": text})[1]["runs"]]

    copy = queue.home / "text-index.json"
    assert "i=66" in json.loads(copy.read_text())[3][-1]
    queue.client.remove(6)
    late = queue.post(["echo", "i=6"])
    assert found_after_a_restart("i=6") == [late, *range(66, 59, -1)]
    copy.write_text(copy.read_text()[:100])
    assert found_after_a_restart("i=66") == [66]
