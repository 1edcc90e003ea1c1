"""Times the narrowing of a sweep's page against its opening, in headless Chromium: python -m benchmarks.sweep_page"""

import argparse
import contextlib
import os
import statistics

from playwright.sync_api import Page

from benchmarks.dashboard import CHANGE, Stopwatch, new_queue, stage
from tests.support.browser import chromium
from tests.support.queue import Queue

TARGET = 2
STEPS = 100
RATES = 10


def drawn(curves: int) -> str:
    """Matches once the table, the plots and so many curves are those of the view."""
    return f"#sweep-body[aria-busy=false]:not([hidden]) #sweep-curves [data-drawn='{curves}']"


def run_sweep(queue: Queue, seeds: int) -> None:
    """Its runs are real, and print their curves."""
    line = 'printf "step %d loss %.5f acc %.4f\\n", i, 1 / i ^ lr + seed / 500 + rand() / 50, i / 200'
    program = f"BEGIN {{ srand(seed); for (i = 1; i <= {STEPS}; i++) {line} }}"
    params = {"lr": f"linspace[0.1:1:{RATES}]", "seed": f"range[{seeds}]"}
    queue.cli("up", "--gpus", "0,1")
    stage(queue, command=["awk", "-v", "lr={lr}", "-v", "seed={seed}", program], params=params, minimize="loss")
    if not queue.client.wait(sweep=1).all_completed:
        raise RuntimeError("the sweep's runs did not all complete")


def measure(page: Page, queue: Queue, seeds: int, repeats: int) -> None:
    runs, stopwatch = RATES * seeds, Stopwatch(page, queue)
    narrowings = {
        "to half, by a parameter": ("where=lr<0.55", runs // 2),
        "to a tenth, by a parameter": ("where=lr%3D1", seeds),
        "by a metric that all runs meet": ("where=loss<100", runs),
        "to means over the seeds": ("over=seed", RATES),
    }
    print(f"{runs:,} runs, opened for the first time: {stopwatch.open('sweep=1', drawn(runs)):.2f} s")
    # They take turns, so that other load on the machine falls on all alike.
    opened, narrowed = [], {name: list[float]() for name in narrowings}
    for _ in range(repeats):
        for name, (address, curves) in narrowings.items():
            opened.append(stopwatch.open("sweep=1", drawn(runs)))
            narrowed[name].append(page.evaluate(CHANGE, [f"sweep=1&{address}", drawn(curves)]) / 1000)
    opening = statistics.median(opened)
    print(f"opened: {opening:.2f} s")
    for name, times in narrowed.items():
        seconds = statistics.median(times)
        verdict = "" if seconds / opening < TARGET else f"  MISSES the target of {TARGET} times"
        print(f"narrowed {name}: {seconds:.2f} s, {seconds / opening:.1f} times{verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help=f"a multiple of {RATES}, up to 2,000")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with new_queue() as queue, chromium() as browser:
        run_sweep(queue, options.runs // RATES)
        with contextlib.closing(browser.new_page(viewport={"width": 1400, "height": 1000})) as page:
            measure(page, queue, options.runs // RATES, options.repeats)
    print(f"load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
