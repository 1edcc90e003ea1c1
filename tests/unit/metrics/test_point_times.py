"""A point's time is its source's own, or else that by which it was written."""

import json
import os
import struct

import pytest

from gpuq.metrics.reading.state import MetricsState
from tests.support.event_files import nested, record
from tests.support.reporting_run import ReportingRun

NOW = 1_800_000_000


@pytest.fixture
def run(tmp_path):
    return ReportingRun(tmp_path, "loss")


def write(run, name, data, at):
    run.write(name, data)
    os.utime(run.root / name, (at, at))
    return run.poll()


def times(metrics):
    return [point.time and point.time - NOW for point in metrics.named()["loss"].points]


def event(step, at):
    value = nested(1, b"loss") + b"\x15" + struct.pack("<f", 1 / step)
    return record(b"\x09" + struct.pack("<d", at) + bytes([0x10, step]) + nested(5, nested(1, value)))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("out/tfevents", event(1, NOW + 1.5) + event(2, NOW + 4)),
        ("out/metrics.csv", f"Wall time,step,loss\n{NOW + 1.5},1,0.9\n{NOW + 4},2,0.8\n"),
        ("metrics.jsonl", f'{{"loss": 0.9, "_timestamp": {NOW + 1.5}}}\n{{"loss": 0.8, "_timestamp": {NOW + 4}}}\n'),
        ("1.log", f'{{"loss": 0.9, "time": {NOW * 1000 + 1500}}}\n{{"loss": 0.8, "time": {NOW * 1000 + 4000}}}\n'),
    ],
    ids=["events", "csv", "json", "printed json in milliseconds"],
)
def test_a_source_gives_its_own_time(run, name, data):
    assert times(write(run, name, data, NOW + 60)) == [1.5, 4]


@pytest.mark.parametrize(
    ("name", "line"), [("1.log", "step %d loss 0.5\n"), ("metrics.jsonl", '{"step": %d, "loss": 0.5, "time": 0.2}\n')]
)
def test_other_points_have_the_time_by_which_they_were_written(run, name, line):
    write(run, name, line % 1, NOW + 1)
    assert times(write(run, name, line % 2 + line % 3, NOW + 5)) == [1, 5, 5]


def test_a_bar_is_timed_by_its_own_clock(run):
    def draw(done, clock):
        return f"\r {done}0%|#    | {done}/10 [{clock}<00:30, 1.0it/s, loss=0.{10 - done}]\n"

    write(run, "1.log", draw(1, "00:02"), NOW + 2)
    assert times(write(run, "1.log", draw(2, "00:07") + draw(3, "1:00:02"), NOW + 4000)) == [2, 7, 3602]


def test_a_pass_has_the_time_of_its_last_draw(run):
    collector = run.collector()
    for epoch in 1, 2:
        run.print(f"\rEpoch {epoch}: 100%|#| 5/5 [00:00<00:00, 9it/s, loss=0.{epoch}]")
        os.utime(run.logs[0], (NOW, NOW + 10 * epoch))
        collector.poll(60)
    collector.finish(60)
    assert times(collector.metrics) == [10, 20]


def test_a_best_step_that_is_printed_again_later_is_no_new_point(run):
    write(run, "1.log", "epoch 1 loss 0.9\nepoch 2 loss 0.5\nepoch 3 loss 0.7\n", NOW + 1)
    assert times(write(run, "1.log", "epoch 2 loss 0.5\n", NOW + 9)) == [1, 1, 1]


def test_points_of_format_1_have_no_time():
    curve = {"LOG": {"count": 1, "points": [[1, 1, None, 0.5]], "best": None}}
    stored = {"format": 1, "revision": 1, "metrics": {"by_source": {"loss": curve}}}
    assert times(MetricsState.loads(json.dumps(stored)).metrics) == [None]
