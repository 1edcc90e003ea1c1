"""GPU-hours are one figure, wherever they are shown."""

import pytest


def test_a_shared_gpu_counts_by_the_runs_part_of_it(queue):
    runs = queue.up().submit("--per-gpu", 4, "-p", "n=1,2", "--params-as", "none", "sleep", "0.3")
    queue.cli("wait", *runs)
    hours = pytest.approx(sum(queue.run(run)["elapsed_s"] for run in runs) / 4 / 3600, abs=2e-6)
    for shown in (queue.json("report"), *queue.json("usage"), *queue.json("sweeps")):
        assert shown["gpu_hours"] == hours
