"""Times the dashboard with 100,000 runs in the queue: python -m scripts.dashboard_speed"""

import contextlib
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.browser import chromium
from tests.support.queue import Queue

RUNS = 100_000
REPEATS = 3


def measure(page, link):
    def first_row_is(run_id):
        page.wait_for_selector(f"#runs[aria-busy=false] tbody tr:first-child[data-key='{run_id}']", timeout=120_000)

    def press(selector):
        page.locator(selector).first.dispatch_event("click")

    steps = [
        ("open the page", lambda: page.goto(link), 1),
        ("choose a state", lambda: press("[data-tab=all]"), RUNS),
        ("next page", lambda: press("[data-action=next-page]"), RUNS - 50),
        ("filter by id", lambda: page.fill("[name=text]", "4242"), 4242),
        ("filter by a word of recent runs", lambda: page.fill("[name=text]", "lr=0.2"), RUNS),
        ("filter by a word of the oldest run alone", lambda: page.fill("[name=text]", "lr=0.1 seed=1;"), 1),
    ]
    page.goto("about:blank")
    for name, action, run_id in steps:
        start = time.monotonic()
        action()
        first_row_is(run_id)
        yield name, time.monotonic() - start


def main():
    with tempfile.TemporaryDirectory(prefix="gpuq-") as name, contextlib.closing(Queue(Path(name))) as queue:
        params = {"lr": "0.1,0.2", "seed": f"range[1:{RUNS // 2}]"}
        status, answer = queue.http("POST", "/v1/sweeps", {"command": ["echo", "seed={seed};"], "params": params})
        assert status == 201, answer
        with chromium() as browser:
            page, link = browser.new_page(), queue.cli("web").stdout.strip()
            rounds = [dict(measure(page, link)) for _ in range(REPEATS)]
    for step in rounds[0]:
        print(f"{step}: {statistics.median(each[step] for each in rounds):.2f} s")
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
