"""Takes docs/dashboard.png and docs/sweep.png: the real service, workers and dashboard, on eight simulated GPUs.

    python -m scripts.screenshot [--all DIRECTORY]

It takes three minutes, for the plots and the timeline fill in real time.
"""

import argparse
import collections
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from tests.support.browser import chromium
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue

# Stands in for training: it shows up on its cards, draws a progress bar, and pauses to evaluate.
TRAIN = r"""
import os, random, sys, time
from pathlib import Path

seconds, gib, util = map(float, os.environ["LOAD"].split())
machine, run = Path(os.environ["NVML_STAND_IN"]), int(os.environ.get("GPUQ_RUN_ID", 0))
random.seed(run)
seconds *= random.uniform(0.75, 1.25)
for step in range(1, int(seconds) + 1):
    now = util * (0.2 if step % 23 in (0, 1) or step < 3 else random.uniform(0.88, 1))
    for index in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
        draft = machine / f".{os.getpid()}"
        draft.write_text(f"{index} {os.getpid()} {gib * 1024 * min(1, step / 5):.0f} C {now:.0f}\n")
        draft.replace(machine / "processes" / f"{os.getpid()}-{index}")
    if step % 5 == 0:
        print(f"\rstep {step * 40}  loss {2.4 / step**0.4 + random.random() / 20:.4f}")
    (left, rest), share = divmod(int(seconds) - step, 60), step / int(seconds)
    bar = f"{share:4.0%}|{'█' * int(share * 20):20}| {step}/{int(seconds)} [00:00<{left:02}:{rest:02}, 1.00it/s]"
    print(f"\r{bar}", end="")
    time.sleep(1)
    if "512" in sys.argv and step == 12:
        sys.exit("\ntorch.OutOfMemoryError: CUDA out of memory. Tried to allocate 6.12 GiB")
"""
# Stands in for a training whose loss depends on its parameters.
LEARN = r"""
import math, random, sys, time

options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
random.seed(str(options))
floor = 0.3 + (math.log10(float(options["--lr"])) + 3) ** 2 / 5 + (float(options["--dropout"]) - 0.2) ** 2 * 3
floor += 0.2 * (options["--optimizer"] == "sgd")
for epoch in range(1, 41):
    print(f"epoch {epoch} val_loss {floor + 2 / epoch**0.7 + random.random() / 25:.4f}")
    time.sleep(0.15)
"""
VIEWS = {"wide": (1440, 1290), "narrow": (320, 700)}
DOCS = Path(__file__).parent.parent / "docs"


def simulate(queue, seconds):
    (queue.work / "train.py").write_text(TRAIN)
    queue.up(8, name="NVIDIA A100-SXM4-80GB", total=81920)

    def stage(name, owner, load, **fields):
        body = {"command": ["python", "train.py"], "name": name, "owner": owner, "env": {"LOAD": load}, **fields}
        status, answer = queue.http("POST", "/v1/sweeps" if "params" in fields else "/v1/runs", body)
        assert status == 201, answer

    def notebook():
        queue.spawn(sys.executable, "train.py", env={"LOAD": "3000 21 35", "CUDA_VISIBLE_DEVICES": "6"})

    grid = {"lr": "3e-4,1e-3", "batch": "128,256", "seed": "1,2,3"}
    script = [
        (0, lambda: stage("llm-finetune", "language", "900 71 99", gpus=2, on="0,1")),
        (0, lambda: stage("vit-base", "vision", "34 46 94", on="2,3", params=grid)),
        (0, lambda: stage("probe", "speech", "42 17 38", on="4", per_gpu=2, params={"layer": "4,8,12,16,20,24"})),
        (0, lambda: stage("eval", "language", "16 30 70", on="6")),
        (0.05, lambda: stage("diffusion", "vision", "200 78 90", on="5", params={"batch": "512"})),
        (0.15, lambda: stage("export", "speech", "26 12 55", on="7")),
        (0.35, notebook),
        (0.45, lambda: stage("diffusion", "vision", "400 58 97", on="5", params={"batch": "256"})),
        (0.55, lambda: stage("ablation", "language", "14 33 80", on="7")),
        (0.9, lambda: stage("eval", "language", "60 30 70", on="6", priority=1)),
        (1, lambda: None),
    ]
    start, loads = time.monotonic(), collections.Counter()
    for share, action in script:
        while time.monotonic() - start < share * seconds:
            for index, gpu in queue.gpus().items():
                load = max(gpu["utilization"] or 0, loads[index] - 3)
                loads[index] = load
                queue.machine.set(index, temperature=33 + load * 2 // 5, power=61_000 + load * 3100)
            time.sleep(0.5)
        action()


def search(queue):
    """Returns a sweep that has found its best run."""
    (queue.work / "learn.py").write_text(LEARN)
    queue.client.cancel(state=["running", "staged"])
    params = {"lr": "loguniform[1e-5:1e-1]", "dropout": "uniform[0:0.5]", "optimizer": "adamw,sgd"}
    options = {"trials": 40, "seed": 1, "minimize": "val_loss", "early_stop": 40, "cwd": str(queue.work)}
    sweep = queue.client.sweep([sys.executable, "-S", "learn.py"], name="tune", params=params, **options)
    queue.client.wait(sweep=sweep.id)
    return sweep.id


@contextlib.contextmanager
def opened(browser, queue, view, scheme, sweep=None):
    width, height = VIEWS[view]
    options = {"viewport": {"width": width, "height": height}, "color_scheme": scheme, "has_touch": view == "narrow"}
    with contextlib.closing(browser.new_page(**options)) as page:
        page.goto(queue.cli("web").stdout.strip() + (f"&sweep={sweep}" if sweep else ""))
        for part in ("#sweep-curves [data-drawn]",) if sweep else (".plot .line", ".span", "#runs tbody tr"):
            page.wait_for_selector(part, state="attached")
        page.wait_for_timeout(1500)
        yield page


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="DIRECTORY", help="also wide and narrow, light and dark, in here")
    parser.add_argument("--seconds", type=int, default=90)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gpuq-") as name:
        scratch = Path(name)
        machine = Machine(scratch / "machine", build_stand_in(scratch))
        with (
            contextlib.closing(Queue(scratch / "queue", machine, GPUQ_HOST="simulated")) as queue,
            chromium() as browser,
        ):
            simulate(queue, options.seconds)
            with opened(browser, queue, "wide", "light") as page:
                page.screenshot(path=DOCS / "dashboard.png")
            for view in VIEWS if options.all else ():
                for scheme in ("light", "dark"):
                    with opened(browser, queue, view, scheme) as page:
                        page.screenshot(path=options.all / f"{view}-{scheme}.png", full_page=True)
                        page.locator("#runs tbody a").first.click()
                        page.wait_for_selector("#log:has-text('loss')")
                        page.screenshot(path=options.all / f"{view}-{scheme}-run.png")
            sweep = search(queue)
            with opened(browser, queue, "wide", "light", sweep) as page:
                page.screenshot(path=DOCS / "sweep.png", clip={"x": 0, "y": 0, "width": 1440, "height": 1200})
            for view in VIEWS if options.all else ():
                with opened(browser, queue, view, "dark", sweep) as page:
                    page.screenshot(path=options.all / f"{view}-sweep.png", full_page=True)


if __name__ == "__main__":
    main()
