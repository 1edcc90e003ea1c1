"""What is read from each format. The samples are the output of the scripts in tests/frameworks/scripts."""

import math
import shutil
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuq.metrics.names import MAX_NAME
from tests.support.event_files import nested, record, scalar_record, value_record
from tests.support.reporting_run import ReportingRun, latest

SAMPLES = Path(__file__).with_name("metric_samples")


@pytest.fixture
def run(tmp_path):
    return ReportingRun(tmp_path)


@pytest.mark.parametrize(
    ("line", "step", "values"),
    [
        ("loss: 0.31", 1, {"loss": 0.31}),
        ("loss: 3", 1, {"loss": 3}),
        ("val_loss=3.1e-2", 1, {"val_loss": 0.031}),
        ("lr 1e-05", 1, {"lr": 1e-5}),
        ("Epoch 3/10 | loss 0.31 | acc 91.2%", 3, {"loss": 0.31, "acc": 91.2}),
        ("step 2,000: train loss 4.2, val loss 4.3", 2000, {"train_loss": 4.2, "val_loss": 4.3}),
        ("iter 7: loss 2.5, time 31.2ms, mfu 12.5%", 7, {"loss": 2.5, "mfu": 12.5}),
        ("Epoch: [4][50/50] Loss 0.5 (0.6) Acc@1 76.1", 4, {"Loss": 0.6, "Acc@1": 76.1}),
        ("Train Epoch: 2 [640/60000 (1%)]\tLoss: 1.25", 2, {"Loss": 1.25}),
        ("episode 9 reward -120", 9, {"reward": -120}),
        ("2026-01-01 12:00:01,123 INFO train.py:41 step=5 val/f1=.5", 5, {"val/f1": 0.5}),
        ("\x1b[32mloss\x1b[0m: \x1b[1m0.31\x1b[0m\r", 1, {"loss": 0.31}),
        ("loss: tensor(0.31, device='cuda:0', grad_fn=<MeanBackward0>)", 1, {"loss": 0.31}),
        ("{'acc': np.float64(0.5), 'epoch': 2}", 2, {"acc": 0.5}),
        ("The final accuracy: 0.93.", 1, {"final_accuracy": 0.93}),
        ('{"step": 8, "val": {"loss": 0.5}, "ok": true, "pid": 3, "tag": "a"}', 8, {"val/loss": 0.5}),
        ("loss=0.9\rloss=0.8\rloss=0.7", 1, {"loss": 0.7}),
        ("loss -inf", 1, {"loss": -math.inf}),
    ],
)
def test_a_printed_line_gives_its_metrics(run, line, step, values):
    run.print(line)
    assert run.poll().curves() == {name: [(step, value)] for name, value in values.items()}


def test_the_closing_summary_of_wandb_doubles_no_point_and_gives_what_was_not_printed(run):
    run.print("epoch 0 val_loss 0.5", "epoch 1 val_loss 0.333333333")
    run.print("wandb: Run summary:", "wandb:    epoch 1", "wandb:  val_acc 0.9", "wandb: val_loss 0.33333")
    assert run.poll().curves() == {"val_loss": [(0, 0.5), (1, 0.333333333)], "val_acc": [(1, 0.9)]}


@pytest.mark.parametrize(
    "line",
    [
        "Python 3.11.7, torch: 2.1.0, CUDA Version: 12.4",
        "took 3.5 seconds; elapsed: 00:01:02; data: 0.5s; rate: 3.6it/s; used: 1.5 GB",
        "batch_size=32 seed=1 num_workers=4 rank=0 step_time=0.31",
        '  File "train.py", line 12, in <module>',
        "train.py:12: UserWarning: lr=0.1 is large",
        "listening on localhost:8080 with cuda:0",
        "Namespace(lr=0.1, betas=(0.9, 0.99), dropout=0.5)",
        "python train.py --lr=0.1 --dropout 0.5",
        "Found 3 files, classes: 10, correct: 9800/10000",
        "Epoch 2: val_loss improved from 0.5 to 0.4",
        "Saved val_loss=0.31.ckpt and checkpoints/epoch=1-step=8.ckpt",
        "loss: information is missing",
    ],
)
def test_other_numbers_are_no_metrics(run, line):
    run.print(line)
    assert run.poll().curves() == {}


@pytest.mark.parametrize(("name", "line"), [("step_time", "step_time 3"), ("val_loss", "Val Loss: 3")])
def test_the_objective_is_read_whatever_it_looks_like(tmp_path, name, line):
    run = ReportingRun(tmp_path, name)
    run.print(line)
    assert latest(run.poll()) == {name: 3}


def test_steps_that_do_not_rise_give_way_to_the_count_of_reports(run):
    for epoch in 5, 6:
        run.print(f"Epoch {epoch}", "batch 10 loss 0.5", "batch 20 loss 0.5", "val_loss 0.25")
    curves = run.poll().curves()
    assert [step for step, _ in curves["loss"]] == [1, 2, 3, 4]
    assert [step for step, _ in curves["val_loss"]] == [5, 6]


def test_a_bar_reports_when_its_numbers_change(run):
    for done, loss in (1, "0.9"), (2, "0.9"), (2, "nan"), (3, "nan"), (3, "0.7"):
        run.write("1.log", f"\r 10%|#   | {done}/9 [00:01<00:09,  3.60it/s, loss={loss}]")
    assert [repr(value) for _, value in run.finish().curves()["loss"]] == ["0.9", "nan", "0.7"]


def test_a_line_printed_straight_after_a_bar_is_read(run):
    run.print("\r 10%|#   | 1/9 [00:01<00:09,  3.60it/s]epoch 4 loss 0.5")
    assert run.poll().curves() == {"loss": [(4, 0.5)]}


def test_lightning_s_bar_reports_once_an_epoch(run):
    run.write("1.log", (SAMPLES / "lightning.log").read_bytes())
    curves = run.finish().curves()
    assert set(curves) == {"train_loss", "val_loss"}
    assert curves["val_loss"][:2] == [(0, 2.12), (1, 1.37)]
    assert curves["val_loss"][4:] == [(4, 0.4)]


def test_an_epoch_that_was_cut_short_does_not_repeat_the_one_before(run):
    run.write("1.log", (SAMPLES / "lightning.log").read_bytes().partition(b"Epoch 1: 100%")[0])
    assert run.finish(was_killed=True).curves()["val_loss"] == [(0, 2.12)]


def test_a_file_s_exact_values_replace_the_bar_s(run):
    run.write("1.log", (SAMPLES / "lightning.log").read_bytes())
    run.poll()
    run.write("out/version_0/metrics.csv", (SAMPLES / "lightning.csv").read_bytes())
    curve = run.finish().curves()["val_loss"]
    assert (len(curve), curve[0]) == (5, (1, 2.124173402786255))


def test_a_closing_summary_does_not_hide_a_curve(run):
    run.print("loss=3", "loss=2")
    run.write("out/results.csv", "loss\n2\n")
    assert run.finish().curves() == {"loss": [(1, 3), (2, 2)]}


def test_transformers_output(run):
    run.write("1.log", (SAMPLES / "transformers.log").read_bytes())
    curves = run.finish().curves()
    assert set(curves) == {"loss", "grad_norm", "learning_rate", "eval_loss", "train_loss"}
    assert curves["eval_loss"] == [(1, 0.6921), (2, 0.6885), (3, 0.685)]


def test_keras_output(run):
    run.write("1.log", (SAMPLES / "keras.log").read_bytes())
    curves = run.finish().curves()
    assert set(curves) == {"loss", "mae", "val_loss", "val_mae"}
    assert curves["loss"] == [(1, 5.1785), (2, 4.1294), (3, 3.297)]


def test_pytorch_s_event_files(run):
    shutil.copytree(SAMPLES / "events", run.root / "out/tb")
    curves = run.finish().curves()
    assert math.isnan(curves.pop("diverged")[0][1])
    assert curves == {
        "loss": [(step, 1 / 2**step) for step in range(4)],
        "tensor/float": [(step, step / 4) for step in range(4)],
        "tensor/double": [(step, step / 10) for step in range(4)],
        "acc/train": [(step, step / 2) for step in range(4)],
        "acc/val": [(step, step / 8) for step in range(4)],
    }


def test_tensors_with_the_same_tag_are_told_apart_by_their_folders(run):
    for folder, value in ("train", 0.5), ("validation", 0.75):
        tensor = b"\x08\x01" + nested(2, b"") + nested(4, struct.pack("<f", value))
        run.write(f"out/{folder}/events.out.tfevents.1", value_record("epoch_loss", 0, nested(8, tensor)))
    assert latest(run.poll()) == {"train/epoch_loss": 0.5, "validation/epoch_loss": 0.75}


@pytest.mark.parametrize(
    "between",
    [
        scalar_record("loss", 2, 9)[:5],
        scalar_record("loss", 2, 9)[:20],
        scalar_record("loss", 2, 9).replace(b"loss", b"lost"),
        bytes(100_000),
        record(b"\xff\xff"),
        record(bytes(100_000)),
        record(bytes(2_000_000)),
    ],
    ids=["cut in its header", "cut in its message", "changed", "zeros", "no event", "large", "very large"],
)
def test_a_damaged_or_foreign_record_costs_no_other(run, between):
    run.write("out/tfevents", scalar_record("loss", 1, 1) + between + scalar_record("loss", 3, 3))
    assert run.finish().curves() == {"loss": [(1, 1), (3, 3)]}


@pytest.mark.parametrize(
    "text",
    [
        "epoch,loss\n1,0.5\n2,0.25",
        "\ufeffEpoch , loss\r\n\r\n1 , 0.5\r\n2,0.25,\r\n",
        "Training loss\n\nepoch;loss\n1;0,5\n2;0,25\n",
        ',step,loss,note\n0,1,0.5,"a, b"\n1,2,0.25,\n',
        "step\tloss\n1\t0.5\nstep\tloss\n2\t0.25\n",
        'step,loss\n1,0.5\n7\n\0\0\0\n"oops\n7,1,2\n2,0.25\n',
    ],
)
def test_a_table_gives_its_rows(run, text):
    run.write("out/history.csv", text)
    assert run.finish().curves() == {"loss": [(1, 0.5), (2, 0.25)]}


def test_a_table_of_data_is_read_only_if_a_glob_names_it(tmp_path):
    found, named = ReportingRun(tmp_path / "a"), ReportingRun(tmp_path / "b", globs=("out/*.csv",))
    for run in found, named:
        run.write("out/predictions.csv", "x,y\nint,int\n1,2\n")
    assert (latest(found.finish()), latest(named.finish())) == ({}, {"x": 1, "y": 2})


def test_bad_json_lines_cost_only_themselves(run):
    bad = ['{"loss": 0.', "[1]", "[" * 100_000, '{"loss": null}', '{"loss": [1]}', '{"a": "' + "x" * 2_000_000 + '"}']
    run.write("metrics.jsonl", "\n".join(['{"loss": 1}', *bad, '{"step": NaN, "loss": "2"}', ""]))
    assert run.finish().curves() == {"loss": [(1, 1), (2, 2)]}


def test_names_are_bounded_and_printable(run):
    run.write("metrics.jsonl", '{"a\\u001b[2J\\ud800": 1, "' + "b" * 5000 + '": 2}\n')
    assert list(latest(run.poll())) == ["a\\x1b[2J\\ud800", "b" * MAX_NAME]


PIECES = ["loss", "step", "epoch", "1", "9" * 400, "1e999", "nan", " [00:01<00:02, 1it/s, ", "]", *' ,;:="{}\r\n\0.-']


@given(st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=4), max_size=60).map(b"".join))
def test_no_bytes_make_a_reader_raise(tmp_path_factory, data):
    run = ReportingRun(tmp_path_factory.mktemp("run"), "loss")
    for _ in range(2):
        for name in run.logs[-1], "metrics.jsonl", "out/a.csv":
            run.write(name, data)
        run.write("out/tfevents", record(data) + value_record("loss", 1, data) + data)
        assert all(math.isfinite(step) for curve in run.finish().curves().values() for step, _ in curve)
        run.retry()
