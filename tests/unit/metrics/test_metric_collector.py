"""Following a run's files through restarts, retries and rewrites, within bounds."""

import itertools
import math
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpuq.metrics.curves.run_metrics import MAX_CURVE_POINTS, MAX_CURVES_FOR_SCORES, MAX_POINTS
from gpuq.metrics.curves.scoring import summary_of
from gpuq.metrics.reading import discovery
from gpuq.metrics.reading.state import MetricsState
from gpuq.model import Ranking
from tests.support.event_files import scalar_record
from tests.support.reporting_run import ReportingRun, latest

SAMPLES = Path(__file__).with_name("metric_samples")
KINDS = ["log", "json", "csv appended", "csv for each attempt", "events"]


@pytest.fixture
def run(tmp_path):
    return ReportingRun(tmp_path, "loss")


def report(run, kind, points):
    attempt = len(run.logs)
    if kind == "log":
        run.print(*(f"step {step} loss {value}" for step, value in points))
    elif kind == "json":
        run.write("metrics.jsonl", "".join(f'{{"step": {step}, "loss": {value}}}\n' for step, value in points))
    elif kind == "events":
        run.write(f"out/tfevents.{attempt}", b"".join(scalar_record("loss", *point) for point in points))
    else:
        name = "out/metrics.csv" if kind == "csv appended" else f"out/version_{attempt}/metrics.csv"
        run.write(name, "step,loss\n" + "".join(f"{step},{value}\n" for step, value in points))


@pytest.mark.parametrize(
    ("sample", "name"),
    [
        ("lightning.log", "1.log"),
        ("keras.log", "1.log"),
        ("transformers.log", "1.log"),
        ("lightning.csv", "out/metrics.csv"),
        ("events/events.out.tfevents.0", "out/tfevents"),
    ],
)
def test_a_worker_killed_at_any_byte_changes_nothing(tmp_path, sample, name):
    data, rng = (SAMPLES / sample).read_bytes(), random.Random(0)
    whole, pieces = ReportingRun(tmp_path / "whole"), ReportingRun(tmp_path / "pieces")
    whole.write(name, data)
    while data:
        size = rng.randint(1, 40)
        pieces.write(name, data[:size])
        data = data[size:]
        pieces.poll()
    expected = repr(whole.finish().curves())
    assert repr(pieces.finish().curves()) == repr(pieces.finish().curves()) == expected


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("resumes_at", [1, 2, 3, 4])
def test_a_retry_replaces_the_steps_that_it_repeats(run, kind, resumes_at):
    report(run, kind, [(1, 5), (2, 4), (3, 1)])
    run.finish(was_killed=True)
    run.retry()
    again = [(step, 10 + step) for step in range(resumes_at, 6)]
    report(run, kind, again)
    expected = [(1, 5), (2, 4), (3, 1)][: resumes_at - 1] + again
    values = [value for _, value in expected]
    metrics = run.finish()
    assert metrics.curves() == {"loss": expected}
    score = summary_of(metrics, Ranking("loss")).score
    assert (score.reports, score.best) == (5, min(values))


@pytest.mark.parametrize("kind", KINDS)
def test_attempts_that_nobody_read_are_read_later(run, kind):
    report(run, kind, [(1, 1), (2, 2), (3, 3)])
    for path in run.root.rglob("*"):
        os.utime(path, (1, 1))
    run.retry()
    report(run, kind, [(2, 2), (3, 3), (4, 4)])
    assert run.finish().curves() == {"loss": [(1, 1), (2, 2), (3, 3), (4, 4)]}


@pytest.mark.parametrize(("second", "expected"), [([9, 7, 6], [9, 7, 6]), ([7, 6], [9, 8, 7, 6])])
def test_with_no_steps_a_retry_starts_over_if_it_begins_where_the_first_began(run, second, expected):
    run.print("loss=9", "loss=8")
    run.finish()
    run.retry()
    run.print(*(f"loss={value}" for value in second))
    assert run.finish().curves()["loss"] == list(enumerate(expected, 1))


def test_the_count_stays_exact_when_a_thinned_curve_is_resumed(run):
    report(run, "log", [(step * 10, 1) for step in range(1, 5001)])
    run.finish()
    run.retry()
    report(run, "log", [(step * 10, 1) for step in range(3004, 6001)])
    assert run.finish().named()["loss"].count == 6000


def test_the_state_carries_on_at_another_host(run, tmp_path):
    report(run, "json", [(1, 3), (2, 2)])
    run.finish()
    other = ReportingRun(tmp_path / "other", run.wanted)
    other.retry()
    report(other, "json", [(2, 2.5), (3, 1)])
    collector = other.collector(carried=run.collector().state.dumps())
    collector.finish(60)
    assert MetricsState.load(other.checkpoint).metrics.curves() == {"loss": [(1, 3), (2, 2.5), (3, 1)]}


def test_a_table_that_is_rewritten_with_more_columns_doubles_nothing(run):
    run.write("out/metrics.csv", "loss,step\n5,0\n4,1\n")
    run.poll()
    run.write("out/metrics.csv", "", "wb")
    assert run.poll().named()["loss"].count == 2
    run.write("out/metrics.csv", "acc,loss,step\n,5,0\n,4,1\n0.5,,1\n,3,2\n")
    assert run.poll().curves() == {"loss": [(0, 5), (1, 4), (2, 3)], "acc": [(1, 0.5)]}


@pytest.mark.parametrize("reads_before", range(14))
@pytest.mark.parametrize("is_partly_read", [False, True])
def test_a_table_may_be_rewritten_at_any_point_of_a_reading(run, monkeypatch, reads_before, is_partly_read):
    run.write("out/metrics.csv", "step,loss\n0,5\n")
    if is_partly_read:
        run.poll()
    run.write("out/metrics.csv", "1,4\n")
    wider, reads, pread = "step,loss,acc\n0,5,\n1,4,\n1,,0.5\n2,3,\n", itertools.count(), os.pread

    def pread_beside_the_writer(*arguments):
        if next(reads) == reads_before:
            run.write("out/metrics.csv", wider, "wb")
        return pread(*arguments)

    monkeypatch.setattr(os, "pread", pread_beside_the_writer)
    run.poll()
    run.write("out/metrics.csv", wider, "wb")  # in case that took fewer reads
    assert run.finish().curves() == {"loss": [(0, 5), (1, 4), (2, 3)], "acc": [(1, 0.5)]}


def test_a_file_for_each_process_doubles_nothing(run):
    for step in range(3):
        for rank in range(2):
            run.write(f"out/tfevents.{rank}", scalar_record("loss", step, 1 + rank))
        run.poll()
    assert [step for step, _ in run.finish().curves()["loss"]] == [0, 1, 2]


@pytest.mark.parametrize(("name", "text"), [("1.log", "loss=1\nloss=0.3"), ("out/a.csv", "step,loss\n1,1\n2,0.3")])
@pytest.mark.parametrize(("was_killed", "last"), [(True, 1), (False, 0.3)])
def test_an_unfinished_line_counts_only_after_a_clean_exit(run, name, text, was_killed, last):
    run.write(name, text)
    assert latest(run.poll()) == {"loss": 1}
    assert latest(run.finish(was_killed)) == {"loss": last}


def test_a_retry_s_first_line_is_not_spoiled_by_a_half_written_one(run):
    run.write("metrics.jsonl", '{"step": 1, "loss": 1}\n{"lo')
    run.finish(was_killed=True)
    run.retry()
    run.write("metrics.jsonl", '{"step": 2, "loss": 2}\n')
    assert run.finish().curves() == {"loss": [(1, 1), (2, 2)]}


def test_thinning_keeps_the_ends_and_the_best(run):
    report(run, "log", [(step, abs(step - 7778)) for step in range(1, 20_001)])
    metrics = run.finish()
    curve = metrics.curves()["loss"]
    assert MAX_CURVE_POINTS / 3 <= len(curve) <= MAX_CURVE_POINTS + 1
    assert {(1, 7777), (7778, 0), (20_000, 12_222)} <= set(curve)


def test_values_that_are_not_finite_are_reports_but_never_the_best(tmp_path):
    run = ReportingRun(tmp_path, "acc")
    run.print("acc=nan", "acc=0.5", "acc=0.25", "acc=inf")
    run.poll()
    metrics = MetricsState.load(run.checkpoint).metrics
    score = summary_of(metrics, Ranking("acc", maximize=True)).score
    assert (score.reports, score.best) == (4, 0.5)
    assert math.isnan(metrics.curves()["acc"][0][1])
    assert summary_of(metrics, Ranking("accuracy")).score.metric is None


def test_many_names_are_bounded_and_leave_room_for_the_objective(run):
    run.print(*(f"setting_{number}=0.5" for number in range(1000)), "val_acc=0.5")
    run.print(*(f"loss_{number % 300}=0.5" for number in range(45_000)), "loss=1")
    metrics = run.finish()
    assert {"val_acc", "loss"} <= set(latest(metrics))
    assert metrics.left_out
    assert len(latest(metrics)) <= MAX_CURVES_FOR_SCORES + 1
    assert sum(map(len, metrics.curves().values())) <= MAX_POINTS


def test_one_call_reads_a_bounded_amount_and_no_source_waits_for_another(run):
    run.print(*["x" * 99] * 10_000, "loss=1")
    run.write("metrics.jsonl", '{"acc": 1}\n')
    collector = run.collector()
    assert not collector.poll(0)
    assert latest(collector.metrics) == {"acc": 1}
    run.write("out/a/b/history.csv", "step,f1\n1,1\n")
    while not collector.finish(0):
        pass
    assert set(latest(collector.metrics)) == {"acc", "loss", "f1"}


def test_a_run_with_no_metrics_leaves_no_file(run):
    run.print("hello")
    run.finish()
    assert sorted(os.listdir(run.root)) == ["1.log", "out"]


def test_pipes_directories_and_vanished_files_are_passed_over(run):
    run.write("out/gone.csv", "step,loss\n1,1\n")
    run.poll()
    (run.root / "out/gone.csv").unlink()
    for name in "1.log", "metrics.jsonl", "out/pipe.csv":
        os.mkfifo(run.root / name)
    (run.root / "out/tfevents").mkdir()
    (run.root / "out/loop.csv").symlink_to("loop.csv")
    assert latest(run.finish()) == {"loss": 1}


@pytest.mark.parametrize("text", ["", '{"metrics": {"by_so', "[]", '{"logs": [{}]}', '{"format": 99}'])
def test_a_damaged_checkpoint_is_rebuilt_from_the_files(run, text):
    run.print("loss=1")
    run.poll()
    run.checkpoint.write_text(text)
    assert run.finish().curves() == {"loss": [(1, 1)]}


def test_a_checkpoint_that_cannot_be_written_costs_no_metrics(run):
    run.checkpoint.mkdir()
    run.print("loss=1")
    assert latest(run.finish()) == {"loss": 1}


@pytest.mark.parametrize("pattern", ["logs/*/metrics.csv", "**/*.csv", "logs", "logs/**", "{root}/logs/v?"])
def test_globs_find_this_run_s_files_and_not_older_ones(tmp_path, pattern):
    run = ReportingRun(tmp_path / "[odd]", globs=(pattern.format(root=tmp_path / "[odd]"),), since=time.time() - 60)
    run.write("logs/v0/metrics.csv", "step,acc\n1,1\n")
    os.utime(run.root / "logs/v0/metrics.csv", (0, 0))
    run.write("logs/v1/metrics.csv", "step,loss\n1,1\n")
    assert run.finish().curves() == {"loss": [(1, 1)]}


def test_a_search_can_pause_between_files_that_do_not_match(run):
    for number in range(50):
        run.write(f"images/{number}.png", "")
    assert len(list(discovery.searches(discovery.Sources((), globs=("**/*.csv",), cwd=run.root))[0])) >= 50


def test_no_heavy_library_is_imported():
    code = "import sys, gpuq.metrics.reading.collector; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "google.protobuf", "pydantic", "tensorboard"} & set(modules)
