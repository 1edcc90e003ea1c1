"""Changing a waiting run, quiet runs, pipelines, packing and disk use in the dashboard."""

import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import WIDTHS, overflow, press, row, sign_in

pytestmark = pytest.mark.slow

SHARING_TRAIN = Path(__file__).parents[1] / "support" / "sharing_train.py"


@WIDTHS
def test_a_waiting_run_is_changed_and_the_form_submits_the_newer_options(page, queue, width):
    queue.env["GPUQ_QUIET_AFTER"] = "1s"
    queue.up(1)
    script = queue.work / "train.sh"
    script.write_text("echo old")
    options = ["--hold", "--snapshot", "--time", "90m", "--cpus", 1, "--env", "DEBUG=1", "-p", "lr=0.1,0.2"]
    queue.submit(*options, "--", "sh", "train.sh", "{lr}")
    script.write_text('echo "new $1 $MODE ${DEBUG:-unset}"')
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, queue, "run=1")
    form, toast = page.locator("#change"), page.locator("#toast")

    press(page, "Change run 1")
    expect(form.get_by_label("lr")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Change run 1")).to_be_focused()
    page.keyboard.press("Enter")
    expect(form.get_by_label("Time limit")).to_have_value("90m")
    form.get_by_label("lr").fill("a,b")
    form.get_by_label("Cores").fill("")
    form.get_by_label("Priority").fill("3")
    form.get_by_label("Variables to set").fill("MODE=x=y")
    form.get_by_label("Variables to remove").fill("DEBUG")
    form.get_by_label("current code").press("Space")
    form.get_by_label("Host memory").fill("lots")
    page.keyboard.press("Enter")
    expect(form.get_by_role("alert")).to_contain_text("lots")
    expect(form.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert overflow(page) == 0
    form.get_by_label("Host memory").fill("256M")
    page.keyboard.press("Enter")
    expect(toast).to_contain_text("Run 1 is changed.")
    history = page.get_by_role("list", name="Changes")
    for words in ("lr from 0.1 to a,b", "priority from 0 to 3", "cpus from 1 to none", "set MODE; removed DEBUG"):
        expect(history).to_contain_text(words)
    expect(history).not_to_contain_text("time")

    press(page, "Change run 1")
    form.get_by_label("GPUs").fill("0")
    queue.client.release(1)
    assert (queue.ended(1)["mem_mib"], queue.log(1)) == (256, "new a,b x=y unset\n")
    page.keyboard.press("Enter")
    expect(form.get_by_role("alert")).to_contain_text("no longer waits")
    press(page, "Discard")
    page.keyboard.press("Escape")

    page.keyboard.press("n")
    page.get_by_label("Command").fill("echo epoch 1; sleep 600")
    section = page.locator("#submit summary", has_text="Freezing")
    section.press("Enter")
    page.get_by_label("Freezable").press("Space")
    page.get_by_label("Stop if silent for").fill("20m")
    page.get_by_label("Notify").fill("nowhere")
    expect(page.locator("#submit-problem")).to_contain_text("Notify must be")
    page.get_by_label("Notify").fill("none")
    section.press("Enter")
    expect(section).to_contain_text("Freezable, Stop if silent for 20m, Notify none")
    expect(page.locator("#preview")).to_contain_text("with Freezable, Stop if silent for 20m")
    page.keyboard.press("Control+Enter")

    expect(row(page, 3).locator(".state")).to_have_text(["running", "quiet"])
    expect(page.locator(".card .who .state")).to_have_text("quiet")
    row(page, 3).locator("td.id a").press("Enter")
    expect(page.locator("#detail-actions .state")).to_have_text(["running", "quiet"])
    expect(page.locator("#detail-facts")).to_contain_text(re.compile("Quiet since.*Freezableyes.*silent for20m 00s"))


@WIDTHS
def test_a_pipeline_is_followed_by_its_links_and_its_disk_use_is_measured_on_request(page, queue, width):
    queue.up(1)
    train = "head -c 2097152 /dev/urandom > $GPUQ_RUN_DIR/model; echo epoch 1 loss {lr}"
    queue.submit("--name", "train", "-p", "lr=0.1,0.2", "--", "sh", "-c", train)
    queue.submit("--name", "eval", "--after-each", 1, "--", "echo", "accuracy=0.75")
    queue.submit("--name", "export", "--after-each", 2, "--hold", "--", "true")
    queue.submit("-p", "i=1,2", "--minimize", "acc", "--", "echo", "epoch 1 cifar/acc 0.{i} svhn/acc 0.7")
    for run_id in (3, 4, 7, 8):
        queue.ended(run_id)
    page.set_viewport_size({"width": width, "height": 800})
    measured = []
    page.on("request", lambda request: request.url.endswith("/du") and measured.append(request))
    sign_in(page, queue, "run=3")

    def fact(name):
        return page.locator(f"dl [data-key='{name}']")

    def line(name):
        return page.locator(f"#sweep-facts .line[data-key='{name}']")

    expect(fact("Children")).to_contain_text("#5 export held")
    fact("Parent").get_by_role("link").press("Enter")
    expect(fact("Children")).to_contain_text("#3 eval completed")
    fact("Sweep").get_by_role("link").press("Enter")
    expect(line("Later stages")).to_contain_text("sweep 2 eval: 2 completed; sweep 3 export: 2 held")
    expect(page.locator("#sweep-runs thead")).to_contain_text("accuracy")
    expect(page.locator("#sweep-runs tbody tr").first).to_contain_text("0.75")
    expect(page.locator("#sweep-curves .chart")).to_have_attribute("data-drawn", "2")
    expect(page.get_by_label("Ranking metric").locator("option")).to_have_text(["loss"])
    page.locator("#sweep-curves select").select_option("accuracy")
    expect(page.locator("#sweep-curves")).to_contain_text("Its curves are on the page of its stage")
    assert not measured
    press(page, "Measure disk use")
    expect(line("Disk")).to_contain_text(re.compile(r"run directories 4\.\d MiB"))
    assert overflow(page) == 0
    line("Later stages").get_by_role("link").first.press("Enter")
    expect(line("Earlier stages")).to_contain_text("sweep 1 train: 2 completed")
    expect(page.locator("#sweep-runs td.fact a[href='#run=1']")).to_be_visible()

    page.get_by_role("link", name="Sweeps").press("Enter")
    expect(page.locator("#sweep-list tbody tr")).to_have_count(4)
    press(page, "Measure disk use")
    expect(page.locator("#sweep-list tr[data-key='2']")).to_contain_text(re.compile(r"\d (Ki)?B"))
    assert overflow(page) == 0

    page.get_by_role("link", name="The queue").press("Enter")
    row(page, 7).get_by_role("link", name="Choose the metric").press("Enter")
    expect(page.get_by_role("button", name="lowest cifar/acc")).to_be_visible()


def test_what_packing_found_is_shown_with_a_runs_pace_and_its_backing_off(page, queue):
    queue.env |= {"GPUQ_STEADY_AFTER": "1s", "GPUQ_HOST_CPUS": "64"}
    queue.up()
    command = [sys.executable, "-S", SHARING_TRAIN, "--directory", queue.directory, "--gains", "1,0.35"]
    queue.submit("-p", "seed=range[3]", "--per-gpu", "auto", "--", *command)
    queue.until(2, lambda run: run["reason_code"] == "backed_off")
    found = "1 to a GPU, as sharing gains nothing"
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        sign_in(page, queue)
        expect(row(page, 2).locator(".state")).to_have_text(["running", "backed off"])
        expect(page.locator(".card .who .state")).to_have_text("backed off")
        expect(row(page, 1)).to_contain_text("steps/s")
        assert overflow(page) == 0
        row(page, 1).locator("td.id a").press("Enter")
        expect(page.locator("#detail-facts")).to_contain_text(re.compile(f"Pace.*steps/s.*Packing: {found}"))
        page.locator("#detail-facts").get_by_role("link", name="sweep 1").press("Enter")
        expect(page.locator("#sweep-facts")).to_contain_text(f"Packing {found}")
        page.get_by_role("link", name="Sweeps").press("Enter")
        expect(page.locator("#sweep-list")).to_contain_text(found)
