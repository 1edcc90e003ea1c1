"""Choosing from a sweep's page: it shows what `gpuq compare` does, narrowed, averaged, or beside another sweep."""

import contextlib
import re
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from tests.support.dashboard import overflow, sign_in, watched_page
from tests.support.queue import Queue, eventually

TUNER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/tuner.py")]
GRID = {"lr": "0.001,0.01,0.1", "seed": "0,1,2"}
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 800}


def sweep(queue, *arguments, **options):
    staged = queue.client.sweep([*TUNER, *arguments], cwd=str(queue.work), max_failures=0, **options)
    queue.client.wait(sweep=staged.id)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """Sweep 1 has runs 1-9, of which five go wrong. Sweep 2 has runs 10-15, which are all a little better."""
    with contextlib.closing(Queue(tmp_path_factory.mktemp("q"))) as queue:
        queue.cli("up", "--gpus", "0,1")
        faults = "3:nan,4:retry,7:crash,8:spike,9:silent"
        sweep(queue, "--faults", faults, params=GRID, minimize="val_loss", retries=1, name="base-{lr}")
        sweep(queue, "--shift=-0.05", params={**GRID, "seed": "0,1"}, minimize="val_loss", name="warmup")
        yield queue
        assert not queue.tracebacks()


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def any_page(browser, request):
    with watched_page(browser, viewport=request.param, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


def shown_ids(page):
    return page.locator("#sweep-runs td:first-child a")


def compared_ids(queue, *arguments):
    return [f"#{run['id']}" for run in queue.json("compare", *arguments)]


def cell_row(page, key):
    return page.locator(f"#sweep-runs tr[data-key='{key}']")


def press(control, key="Enter"):
    control.focus()
    control.press(key)


def watch_canvas_text(page):
    """Notes the texts that each chart last drew, which are its x axis's name and the ticks."""
    page.add_init_script(
        """const {fillText, clearRect} = CanvasRenderingContext2D.prototype;
        Object.assign(CanvasRenderingContext2D.prototype, {
            clearRect(...all) { this.canvas.texts = []; clearRect.apply(this, all); },
            fillText(...all) { this.canvas.texts?.push(all[0]); fillText.apply(this, all); },
        });"""
    )


def texts_of(chart):
    expect(chart).to_have_attribute("data-drawn", re.compile(r"[1-9]"))
    return chart.locator("canvas").evaluate("canvas => canvas.texts")


def highest_tick(chart):
    return max(float(text) for text in texts_of(chart) if re.fullmatch(r"[\d.e+]+", text))


def test_a_sweep_is_found_in_the_list_and_narrowed_by_keyboard(any_page, tuned):
    page = any_page
    sign_in(page, tuned)
    press(page.get_by_role("link", name="Sweeps"))
    expect(page.locator("#sweep-list td:first-child")).to_have_text(["2 warmup", "1 base-…"])
    expect(page.locator("#sweep-list [data-key='1']")).to_contain_text("#4 val_loss 0.4667")
    assert overflow(page) == 0
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#sweep-title")).to_have_text("Sweep 1 base-…")
    expect(shown_ids(page)).to_have_text(compared_ids(tuned, "--sweep", 1))
    cell_row(page, 4).scroll_into_view_if_needed()
    for cell in cell_row(page, 4).locator("td").all()[:2]:
        expect(cell).to_be_in_viewport(ratio=0.99)
    expect(cell_row(page, 4)).to_contain_text("#4best0.4667")

    page.keyboard.press("/")
    page.keyboard.type("lr <= 1e-2 objective>0.5\n")
    narrowed = compared_ids(tuned, "--sweep", 1, "--where", "lr<=1e-2", "--where", "objective>0.5")
    assert narrowed == ["#5", "#6", "#1", "#2"]
    expect(shown_ids(page)).to_have_text(narrowed)
    assert "objective>0.5" in unquote(page.url)
    page.reload()
    expect(page.locator("#sweep-narrowing")).to_contain_text("4 runs selected")
    for chart in ("#sweep-curves .chart", "[aria-label='Results against lr']"):
        expect(page.locator(chart)).to_have_attribute("data-drawn", "4")
    cell_row(page, 2).get_by_title("Only seed=1").click()
    expect(shown_ids(page)).to_have_text(["#5", "#2"])
    page.go_back()
    press(page.get_by_role("button", name="Remove objective>0.5"))
    expect(shown_ids(page)).to_have_count(6)

    page.keyboard.type("depth=3\n")
    notes = page.locator("#sweep-narrowing .notes")
    expect(notes).to_contain_text("No run has a metric or parameter 'depth': they have lr, seed, val_acc, val_loss")
    page.keyboard.type("<b>\n")
    expect(notes).to_contain_text("'<b>' is no condition")
    press(notes.get_by_role("button", name="Show the whole sweep"))
    expect(shown_ids(page)).to_have_count(9)
    press(page.locator("#sweep-runs").get_by_role("button", name="val_acc"))
    expect(shown_ids(page)).to_have_text(compared_ids(tuned, "--sweep", 1, "--sort", "val_acc"))
    press(page.locator("#sweep-runs").get_by_role("button", name="Run", exact=True))
    expect(shown_ids(page)).to_have_text([f"#{run}" for run in range(1, 10)])
    assert overflow(page) == 0


def test_means_over_seeds_of_two_sweeps_are_copied_as_compare_prints_them(any_page, tuned):
    page = any_page
    sign_in(page, tuned, "sweep=1")
    expect(page.get_by_label("Beside").locator("option")).to_have_text(["no other sweep", "sweep 2 warmup"])
    press(page.get_by_label("Beside"), "ArrowDown")
    expect(page.locator("#sweep-facts [data-key='Best run'] b")).to_have_text(["val_loss 0.4667", "val_loss 0.4167"])
    expect(shown_ids(page)).to_have_text(compared_ids(tuned, "--sweep", 1, "--sweep", 2))
    expect(page.locator("#sweep-curves .inks li")).to_have_text(["sweep 1", "sweep 2"])

    press(page.get_by_label("Mean over"), "End")
    expect(cell_row(page, "group 0")).to_contain_text("12-13bestsweep 20.4667 ± 0.071")
    expect(page.locator("#sweep-narrowing")).to_contain_text("3 (diverged)")
    expect(page.locator("#sweep-curves .about")).to_contain_text("6 means over seed")
    assert overflow(page) == 0
    arguments = "--sweep", 1, "--sweep", 2, "--over", "seed"
    expect(page.locator("#sweep-runs footer code")).to_have_text(f"gpuq compare {' '.join(map(str, arguments))}")
    for form in ("CSV", "Markdown", "LaTeX"):
        press(page.get_by_role("button", name=f"Copy {form}"))
        expect(page.locator("#toast")).to_contain_text(f"as {form}")
        printed = tuned.cli("compare", *arguments, f"--{form.lower()}").stdout
        assert page.evaluate("navigator.clipboard.readText()") == printed

    page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined})")  # as over plain HTTP
    press(page.get_by_role("button", name="Copy LaTeX"))
    expect(page.get_by_label("The table, to copy")).to_have_value(printed)
    expect(page.get_by_label("The table, to copy")).to_be_focused()
    press(shown_ids(page).first)
    expect(shown_ids(page)).to_have_text(["#12", "#4", "#13", "#5", "#6"])


def test_a_band_is_one_deviation_around_the_mean_curve(page, tuned):
    sign_in(page, tuned, "sweep=1&over=seed&where=lr%3D0.01")
    chart = page.locator("#sweep-curves .chart")
    expect(chart).to_have_attribute("data-drawn", "1")
    chart.locator(".u-over").hover(position={"x": 30, "y": 10})
    expect(chart.locator(".readout")).to_contain_text("val_loss 2.4 ± 0.1 at step 1")
    faint_pixels = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((value, at) => at % 4 === 3 && Math.abs(value - 41) < 3).length"""
    assert chart.locator("canvas").evaluate(faint_pixels) > 10_000


def test_runs_that_went_wrong_are_marked_and_flatten_no_plot(page, tuned):
    watch_canvas_text(page)
    sign_in(page, tuned, "sweep=1")
    for run, words in {3: "diverged", 4: "retried", 7: "failedexited with code 1", 9: "reported nothing"}.items():
        expect(cell_row(page, run)).to_contain_text(words)
    expect(page.locator("#sweep-facts [data-key='Best run']")).to_contain_text("retried: attempt 2")
    headings = ["Run", "best val_loss", "lr", "seed", "State", "val_acc", "reported lr"]
    expect(page.locator("#sweep-runs th")).to_have_text(headings)
    curves = page.locator("#sweep-curves .chart")
    assert highest_tick(curves) == 12  # the last step
    assert texts_of(page.get_by_label("Results against seed"))[:4] == ["seed", "0", "1", "2"]
    area = curves.locator(".u-over")
    area.hover(position={"x": area.bounding_box()["width"] * 0.93, "y": area.bounding_box()["height"] - 1})
    expect(curves.locator(".readout")).to_contain_text("val_loss 0.4667 at step 12 · #4")
    page.get_by_role("button", name="Log", exact=True).click()
    eventually(lambda: "0.5 0.7 1 2" in " ".join(texts_of(curves)))
    page.get_by_role("button", name="Linear").click()
    page.get_by_role("button", name="Fit all").click()
    eventually(lambda: highest_tick(curves) >= 840_000)

    page.goto(f"{tuned.address[0]}/#sweep=1&over=seed")
    expect(curves).to_have_attribute("data-drawn", "3")
    assert highest_tick(curves) == 12


def test_axes_read_well_for_long_texts_zeros_and_negative_values(page, queue):
    queue.up(2)
    models = [f"meta-llama/Llama-3.1-{size}-Instruct" for size in ("8B", "70B", "405B")]
    decays = [0, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 1e-2, 1e-1]
    rows = [{"model": models[n % 3], "wd": wd, "shift": f"-5.0000{n}"} for n, wd in enumerate(decays)]
    sweep(queue, rows=rows, minimize="val_loss")
    watch_canvas_text(page)
    sign_in(page, queue, "sweep=1&scale=log")
    expect(page.locator("#sweep-curves .notes")).to_contain_text("this one is linear")
    assert "-4" in texts_of(page.locator("#sweep-curves .chart"))
    texts = texts_of(page.get_by_label("Results against model"))
    assert re.search("8B.*70B.*405B", "".join(texts))
    values = [text for text in texts if text.startswith("-4.")]
    assert len(set(values)) == len(values) > 1
    assert texts_of(page.get_by_label("Results against wd"))[:4] == ["wd", "0", "1e-6", "1e-5"]


def test_a_ranking_that_is_ambiguous_misspelt_or_missing_is_chosen_on_the_page(any_page, queue):
    page, ranking = any_page, any_page.locator("#sweep-ranking")
    queue.up(2)
    lines = ["echo epoch 1 cifar/acc 0.2 svhn/acc 0.7", "echo epoch 1 cifar/acc 0.6 svhn/acc 0.1"]
    (queue.work / "lines").write_text("\n".join(lines))
    for options in (["--maximize", "acc"], ["--maximize", "accc"], []):
        queue.cli("wait", *queue.submit("--commands", "lines", *options))
    best = page.locator("#sweep-facts [data-key='Best run']")
    sign_in(page, queue, "sweep=1")
    expect(ranking).to_contain_text("“acc” could mean several curves")
    expect(best).to_have_count(0)
    assert overflow(page) == 0
    press(ranking.get_by_role("button", name="highest cifar/acc"))
    expect(best).to_contain_text("#2 cifar/acc 0.6 echo epoch 1 cifar/acc 0.6")
    expect(cell_row(page, 1)).to_contain_text("echo epoch 1 cifar/acc 0.2")
    assert [run["maximize"] for run in queue.json("compare", "--sweep", 1)] == ["cifar/acc", "cifar/acc"]

    for sweep_id, problem, run in ((2, "No run has reported “accc”", 3), (3, "No metric ranks these runs", 5)):
        page.goto(f"{queue.address[0]}/#sweep={sweep_id}")
        expect(ranking).to_contain_text(problem)
        press(ranking.get_by_label("Ranking metric"), "End")
        press(ranking.get_by_role("button", name="Rank"))
        expect(best).to_contain_text(f"#{run} svhn/acc 0.7")
        assert overflow(page) == 0


def test_a_sweep_extended_with_another_ranking_metric_shows_what_compare_does(page, queue):
    queue.up(2)
    sweep(queue, params={"seed": "5,6"}, minimize="val_loss")
    queue.cli("wait", *queue.submit("--extend", 1, "-p", "seed=0", "--maximize", "val_acc"))
    sign_in(page, queue, "sweep=1")
    expect(page.locator("#sweep-runs th").nth(1)).to_have_text("best val_acc")
    expect(page.locator("#sweep-runs td:nth-child(2)")).to_have_text(["0.66", "0.65", "0.6"])
    expect(shown_ids(page)).to_have_text(compared_ids(queue))
    expect(page.locator("#sweep-ranking")).to_contain_text("Run 1-2: the latest val_acc, and not the best")


def test_a_very_large_sweep_says_which_runs_it_leaves_out(page, queue):
    queue.up(1)
    queue.client.sweep(TUNER, params={"seed": "range[30000]"}, minimize="val_loss", hold=True)
    queue.client.release("29999-30000")
    queue.client.wait("29999-30000")
    sign_in(page, queue, "sweep=1")
    expect(shown_ids(page)).to_have_text(["#29999", "#30000"])
    expect(page.locator("#sweep-narrowing")).to_contain_text("those that have reported nothing are left out")

    answer = queue.http("GET", "/v1/dashboard/sweeps/1")[1]
    # Running as many runs as the plots take would be too slow.
    page.route("**/v1/dashboard/sweeps/1?*", lambda route: route.fulfill(json={**answer, "selected": 2400}))
    expect(page.locator("#sweep-curves .notes")).to_contain_text("The plots have 2 of the 2,400 runs")
