"""What reading and comparing metrics costs, through the real queue."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.harness import Harness, harness_of
from benchmarks.measures.sampling import MB, Size, medians
from benchmarks.results import Row, Target
from benchmarks.systems import Gpuq
from gpuq.model import MetricSummary, Score
from gpuq.reasons.metric_warnings import STILL_READING
from gpuq.store import Store
from gpuq.store.measured.metrics import MetricsUpdate

FLOOD_ROUNDS = 5
MOST_GROWTH_MB = 20
TEN_POINTS = "for step in {1..10}; do echo step $step, loss 0.$step; done"


def hand_over(size: Size) -> Iterator[Row]:
    """The points come at the very end, so all are read between the two runs."""
    with harness_of(Gpuq) as reporting, harness_of(Gpuq) as silent:

        def sample(harness: Harness[Any], seed: int) -> list[float]:
            last_words = TEN_POINTS if harness is reporting else ""
            return [1e3 * seconds for seconds in harness.hand_overs(size.hand_overs, seed, last_words)]

        figures = medians({"gpuq": reporting, "without-metrics": silent}, 2 * size.rounds, sample)
    yield Row("Hand-over after a run that reports ten points, median ms", figures, [Target(1.1, "without-metrics")])


def floods(size: Size) -> Iterator[Row]:
    points, names = size.output_bytes // 1000, size.output_bytes // 100_000
    programs = {
        f"{size.output_bytes / 1e9:g} GB": f"for _ in range({points}): print('a line of a log ' * 62 + 'and end')",
        f"{points:,} points": f"for step in range({points}): print(f'step {{step}} loss {{1 / (step + 1):.6f}}')",
        f"{names:,} names": f"for n in range({100 * names}): print(f'loss_{{n % {names}}}=0.5')",
    }
    for title, program in programs.items():
        with harness_of(Gpuq) as harness:
            harness.unblock()
            samples = [(*_flood(harness.system, program), _to_a_file(harness, program)) for _ in range(FLOOD_ROUNDS)]
        seconds, growths, plain = zip(*samples, strict=True)
        figures, growth_mb = {"gpuq": statistics.median(seconds), "to-a-file": statistics.median(plain)}, max(growths)
        yield Row(f"A run that prints {title}, median s", figures, [Target(1.1, "to-a-file")])
        yield Row(
            "Largest growth of a gpuq process until all is read, MB", {"gpuq": growth_mb}, [Target(MOST_GROWTH_MB)]
        )


def _to_a_file(harness: Harness[Gpuq], program: str) -> float:
    path = harness.new_path()
    with path.open("w") as output:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-u", "-c", program], stdout=output, check=True)
        seconds = time.perf_counter() - began
    path.unlink()
    return seconds


def _flood(system: Gpuq, program: str) -> tuple[float, float]:
    queue = system.queue
    queue.ended(queue.post(["echo", "loss=1"], on=[0]))
    watched = [system.service, psutil.Process(system.redis.info()["process_id"]), *system.workers()]
    before, growth = [process.memory_info().rss for process in watched], 0
    run_id = queue.post([sys.executable, "-c", program], on=[0])
    while not (run := queue.run(run_id))["ended_at"] or STILL_READING in run["warnings"]:
        growth = max(growth, *(each.memory_info().rss - rss for each, rss in zip(watched, before, strict=True)))
        time.sleep(0.2)
    queue.cli("rm", run_id)
    return run["elapsed_s"], growth / MB


def compare(size: Size) -> Iterator[Row]:
    runs = size.backlog // 10
    with harness_of(Gpuq) as harness:
        system = harness.system
        body = {"command": ["true"], "params": {"seed": f"range[{runs}]"}, "minimize": "loss", "hold": True}
        store = Store(system.queue.json("status")["redis_url"])
        store.connection.open()
        for run_id in system.post("/v1/sweeps", body)["run_ids"]:
            loss = run_id * 7919 % runs / runs
            summary = MetricSummary({"loss": loss, "acc": 1 - loss, "lr": 0.1}, Score("loss", best=loss, reports=9))
            store.metrics.put(MetricsUpdate.of(run_id, 1, 1, summary, None))

        def seconds(*arguments: str) -> float:
            began = time.perf_counter()
            system.call(system.command(*arguments, "--sweep", "1"))
            return time.perf_counter() - began

        commands = {"gpuq": ["compare"], "ls-all": ["ls", "--all"]}
        figures = {
            name: statistics.median(seconds(*words) for _ in range(size.rounds)) for name, words in commands.items()
        }
    yield Row(f"`gpuq compare` of {runs:,} runs, median s", figures, [Target(3, "ls-all")])
