"""Times the dashboard in headless Chromium, against its targets: python -m benchmarks.dashboard"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Page

from tests.support.browser import chromium
from tests.support.queue import Queue, eventually

RUNS = 100_000
CURVES = 1000
STEPS = 100
WINDOWS = 6
WATCH_S = 20
TABLE = "#runs[aria-busy=false] tbody tr"

# Resolves, with the page's own clock, at the first frame after the one in which the selector matches.
SHOWN = """
window.shown = (selector) => new Promise((resolve) => {
    const finish = () => resolve(performance.now());
    const look = () => requestAnimationFrame(document.querySelector(selector) ? finish : look);
    look();
});
"""
CHANGE = """async ([address, selector]) => {
    const {go, view} = await import("./static/base/view.js");
    const empty = Object.fromEntries(Object.keys(view).map((name) => [name, ""]));
    const start = performance.now();
    go({...empty, ...Object.fromEntries(new URLSearchParams(address))});
    return await shown(selector) - start;
}"""
# Notes each time that the page has gone stale, and how old each new last line of the log is, which is its own time.
WATCH = """() => {
    Object.assign(window, {outages: 0, lags: []});
    const log = document.querySelector("#log");
    const noteLag = () => lags.push(Date.now() / 1000 - Number(log.textContent.trim().split("\\n").at(-1)));
    new MutationObserver(noteLag).observe(log, {childList: true});
    const noteOutage = () => (outages += document.body.classList.contains("stale"));
    new MutationObserver(noteOutage).observe(document.body, {attributeFilter: ["class"]});
}"""
FILTERS = {
    "a state": "state=cancelled",
    "a sweep": "state=all&of_sweep=1",
    "an id": "state=all&text=4242",
    "a word of every run": "state=all&text=train.py",
    "a parameter of every other run": "state=all&text=lr%3D0.1",
    "two parameters of the oldest run alone": "state=all&text=lr%3D0.1+seed%3D1",
}


class Stopwatch:
    def __init__(self, page: Page, queue: Queue) -> None:
        self._page, self._url = page, queue.address[0]
        page.add_init_script(SHOWN)
        page.goto(queue.cli("web").stdout.strip())
        page.wait_for_selector("main:visible")

    def open(self, address: str, selector: str = TABLE) -> float:
        """Seconds from the start of loading the page."""
        self._page.goto("about:blank")
        self._page.goto(f"{self._url}/#{address}", wait_until="commit")
        return self._page.evaluate("(selector) => shown(selector)", selector) / 1000

    def change(self, address: str, selector: str = TABLE) -> float:
        """Seconds from a change of the view, on a page that is open and shows something else."""
        self._page.evaluate(CHANGE, ["state=held", "#runs[aria-busy=false]"])
        return self._page.evaluate(CHANGE, [address, selector]) / 1000


@contextlib.contextmanager
def new_queue() -> Iterator[Queue]:
    with tempfile.TemporaryDirectory(prefix="gpuq-") as name, contextlib.closing(Queue(Path(name))) as queue:
        yield queue


def stage(queue: Queue, **body: object) -> None:
    status, answer = queue.http("POST", "/v1/sweeps", body)
    if status != 201:
        raise RuntimeError(answer)


def compare(stopwatch: Stopwatch, views: dict[str, tuple[str, str]], most: float, repeats: int) -> None:
    """Each view against the first. They take turns, so that other load on the machine falls on all alike."""
    for how, measure in (("opened", stopwatch.open), ("chosen on an open page", stopwatch.change)):
        rounds = [{name: measure(*view) for name, view in views.items()} for _ in range(repeats)]
        medians = {name: statistics.median(each[name] for each in rounds) for name in views}
        base = next(iter(medians.values()))
        for name, seconds in medians.items():
            verdict = "" if seconds / base < most else f"  MISSES the target of {most:g} times"
            print(f"{name}, {how}: {seconds:.2f} s, {seconds / base:.1f} times{verdict}", flush=True)


def filters(page: Page, repeats: int) -> None:
    with new_queue() as queue:
        stage(queue, command=["python", "train.py"], params={"seed": f"range[1:{RUNS // 2}]", "lr": "0.1,0.2"})
        queue.client.cancel(f"{RUNS // 2}-{RUNS // 2 + RUNS // 10}")
        service = psutil.Process(queue.client.status().service_pid)
        start, stopwatch = time.monotonic(), Stopwatch(page, queue)
        stopwatch.open(FILTERS["two parameters of the oldest run alone"])
        print(f"from the first sign-in ever to the first rows found by words: {time.monotonic() - start:.2f} s")
        print(f"the service's memory: {service.memory_info().rss / 2**20:.0f} MiB")
        views = {"no filter": "state=all", **FILTERS}
        compare(stopwatch, {name: (address, TABLE) for name, address in views.items()}, 3, repeats)


def first_filter(page: Page, repeats: int) -> None:
    """Each round starts the queue anew, opens the page at once, and filters it four times."""
    with new_queue() as queue:
        stage(queue, command=["python", "train.py"], params={"seed": f"range[1:{RUNS // 2}]", "lr": "0.1,0.2"})
        Stopwatch(page, queue).open("")
        eventually((queue.home / "text-index.json").exists)
        firsts, laters = [], []
        for _ in range(repeats):
            page.goto("about:blank")
            queue.cli("down")
            queue.forget_address()
            stopwatch = Stopwatch(page, queue)
            first, *later = (stopwatch.change(f"state=all&text=lr%3D0.1+seed%3D{seed}") for seed in range(1, 5))
            firsts.append(first)
            laters.append(sum(later))
        first, three = statistics.median(firsts), statistics.median(laters)
        verdict = "" if first <= three else "  MISSES the target"
        print(f"the first filter by words after a start: {first:.2f} s; three later ones: {three:.2f} s{verdict}")


def windows(page: Page, repeats: int) -> None:
    """Windows of one browser, each on a run of its own that prints the time five times a second."""
    clock = "import time\nfor _ in range(3000): print(time.time(), flush=True); time.sleep(0.2)"
    with new_queue() as queue:
        queue.cli("up", "--gpus", "0")
        runs = [queue.post([sys.executable, "-S", "-c", clock], per_gpu=WINDOWS) for _ in range(WINDOWS)]
        Stopwatch(page, queue)
        opened = [page, *(page.context.new_page() for _ in runs[1:])]
        for window, run in zip(opened, runs, strict=True):
            window.goto(f"{queue.address[0]}/#run={run}")
            window.wait_for_selector("#log-status:text-is('following')")
            window.evaluate(WATCH)
        page.wait_for_timeout(WATCH_S * 1000)
        seen = [window.evaluate("({outages, lags})") for window in opened]
        live = sum(not each["outages"] and len(each["lags"]) >= WATCH_S / 2 for each in seen)
        lags = [lag for each in seen for lag in each["lags"]]
        verdict = "" if live == WINDOWS else "  MISSES the target"
        print(f"windows that stayed live for {WATCH_S} s: {live} of {WINDOWS}{verdict}")
        print(f"the age of a log's last line when shown: {statistics.median(lags):.2f} s, at most {max(lags):.2f} s")
        page.locator("#detail [data-command=cancel]").click()
        start = time.monotonic()
        page.get_by_role("button", name="Cancel the run").click()
        page.wait_for_selector("#toast:popover-open")
        print(f"the answer to Cancel: {time.monotonic() - start:.2f} s")


def sweep(page: Page, repeats: int) -> None:
    """Its runs are real, and print their curves."""
    line = 'printf "step %d loss %.5f acc %.4f\\n", i, 1 / i ^ lr + seed / 500 + rand() / 50, i / 200'
    program = f"BEGIN {{ srand(seed); for (i = 1; i <= {STEPS}; i++) {line} }}"
    with new_queue() as queue:
        queue.cli("up", "--gpus", "0,1")
        command = ["awk", "-v", "lr={lr}", "-v", "seed={seed}", program]
        stage(
            queue,
            command=command,
            params={"lr": "linspace[0.1:1:10]", "seed": f"range[{CURVES // 10}]"},
            minimize="loss",
        )
        if not queue.client.wait(sweep=1).all_completed:
            raise RuntimeError("the sweep's runs did not all complete")
        drawn = f"#sweep-page:not([hidden]) #sweep-curves [data-drawn='{CURVES}']"
        stopwatch = Stopwatch(page, queue)
        print(f"the sweep's page, the first time: {stopwatch.open('sweep=1', drawn):.2f} s")
        views = {"the run table": ("state=all", TABLE), f"{CURVES:,} curves": ("sweep=1", drawn)}
        compare(stopwatch, views, 2, repeats)


def main() -> None:
    measures = {"filters": filters, "first-filter": first_filter, "windows": windows, "sweep": sweep}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(measures)}. Default: all")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with chromium() as browser:
        for measure in [measures[name] for name in options.measures or measures]:
            with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
                measure(context.new_page(), options.repeats)
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
