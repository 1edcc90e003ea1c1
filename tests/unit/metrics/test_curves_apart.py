"""Two things are never read as one curve, and the ranking metric finds the one that is meant, or none."""

import math
import os
import random
import time

import pytest

from gpuq.metrics.curves.scoring import summary_of
from gpuq.metrics.reading import collector, file_search
from gpuq.model import Ranking
from tests.support import corpus
from tests.support.event_files import scalar_record
from tests.support.reporting_run import ReportingRun

# By epoch: training loss and accuracy, then those of validation. The best epoch is the third.
EPOCHS = [(0.9, 0.61, 0.95, 0.55), (0.5, 0.83, 0.62, 0.68), (0.3, 0.94, 0.51, 0.74), (0.1, 0.99, 0.58, 0.71)]


@pytest.fixture
def run(tmp_path):
    return ReportingRun(tmp_path)


def train(run, template):
    for epoch, (tl, ta, vl, va) in enumerate(EPOCHS, 1):
        run.print(template.format(e=epoch, tl=tl, ta=ta, vl=vl, va=va))


def summary(run, name, **ranking):
    return summary_of(run.finish(), Ranking(name, **ranking))


def values(run):
    return {name: [value for _, value in points] for name, points in run.finish().curves().items()}


@pytest.mark.parametrize("kind", corpus.kinds(), ids=lambda kind: kind.name)
def test_real_output_gives_the_true_objective(kind):
    for truth in corpus.rankings(kind):
        verdict, score = corpus.judge(kind, truth)
        is_ambiguous = (kind.name, truth["metric"]) == ("pycocotools_summary", "AP")  # there are six
        assert verdict is (corpus.Verdict.REFUSED if is_ambiguous else corpus.Verdict.RIGHT), (truth, score)


BAR = "\r{}: 50%|#  | 1/2 [00:01<00:01, 1it/s, {}]\r{}: 100%|###| 2/2 [00:02<00:00, 1it/s, {}]"


@pytest.mark.parametrize(
    "template",
    [
        "train Loss: {tl} Acc: {ta}\nval Loss: {vl} Acc: {va}",
        "Train: loss {tl} acc {ta} | Val: loss {vl} acc {va}",
        "{{'train': {{'loss': {tl}, 'acc': {ta}}}, 'val': {{'loss': {vl}, 'acc': {va}}}}}",
        '{{"split": "train", "loss": {tl}, "acc": {ta}}}\n{{"split": "val", "loss": {vl}, "acc": {va}}}',
        "epoch {e} loss={tl} acc={ta} split=train\nepoch {e} loss={vl} acc={va} split=dev",
        "loss {tl} (train) loss {vl} (valid) acc {ta} (train) acc {va} (valid)",
        "Epoch {e} loss (train): {tl} acc (train): {ta} loss (val): {vl} acc (val): {va}",
        "Epoch {e}\nloss: {tl} acc: {ta}\n--- Validation ---\nloss: {vl} acc: {va}",
        "loss: {tl}\nacc: {ta}\nEvaluating...\n\nloss: {vl}\nacc: {va}",
        "Epoch {e}\nTraining scores:\nloss: {tl} acc: {ta}\nEvaluating on 872 dev samples\nloss: {vl} acc: {va}",
        "epoch {e} train/val loss: {tl}/{vl} train/val acc: {ta}/{va}",
        "epoch {e} loss: {tl} (train) {vl} (val) acc: {ta} (train) {va} (val)",
        "Epoch {e}\n| metric | train | val |\n| loss | {tl} | {vl} |\n| acc | {ta} | {va} |",
        '{{"event": "train_end", "loss": {tl}, "acc": {ta}}}\n{{"event": "val_end", "loss": {vl}, "acc": {va}}}',
        "Training acc at epoch {e}: {ta}\nValidation acc at epoch {e}: {va}\nValidation loss for epoch {e} is {vl}",
        "Epoch {e} loss {tl} acc {ta}\nTest set: loss {vl} acc {va}",
        "[{e}] train_loss {tl} acc {ta} val_loss {vl} acc {va}",
        "12:00:0{e} | INFO | train | epoch {e} | loss {tl} | acc {ta}\n"
        "12:00:0{e} | INFO | valid | epoch {e} | loss {vl} | acc {va}",
        "Training accuracy is {ta}, acc {ta}, with a loss of {tl}\nAcc on the validation set: {va}, loss: {vl}",
        "epoch  split  loss  acc\n{e}  train  {tl}  {ta}\n{e}  val  {vl}  {va}",
        "Train: [{e}][1/2] Loss 9 (9.5) Acc 0 (0.1)\nTrain: [{e}][2/2] Loss 0 ({tl}) Acc 1 ({ta})\n"
        "Test: [1/2] Loss 0.01 (0.01) Acc 1.0 (1.0)\nTest: [2/2] Loss 0.02 ({vl}) Acc 1.0 ({va})",
        BAR.format("train", "loss=2, acc=0", "train", "loss={tl}, acc={ta}")
        + "\n"
        + BAR.format("val", "loss=0.01, acc=1", "val", "loss={vl}, acc={va}"),
    ],
)
def test_the_validation_split_is_found_however_it_is_labelled(run, template):
    train(run, template)
    found = summary(run, "acc", maximize=True)
    assert (found.score.best, found.score.reports, found.score.is_held_out) == (0.74, 4, True)
    assert len(found.score.candidates) >= 2
    assert 0.51 in found.at_best.values()
    assert summary(run, "loss").score.best == 0.51


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("Top-1 accuracy: {ta} Top-5 accuracy: {va}", ("Top-1_accuracy", "Top-5_accuracy")),
        ("top 1 accuracy {ta} top 5 accuracy {va}", ("top_1_accuracy", "top_5_accuracy")),
        ("[D accuracy: {ta}] [G accuracy: {va}]", ("D_accuracy", "G_accuracy")),
        ("teacher: accuracy {ta} | student: accuracy {va}", ("teacher_accuracy", "student_accuracy")),
        (
            "epoch {e} cifar10 accuracy={ta}\nepoch {e} cifar100 accuracy={va}",
            ("cifar10_accuracy", "cifar100_accuracy"),
        ),
        ("class 0 accuracy {ta}\nclass 1 accuracy {va}", ("class_0_accuracy", "class_1_accuracy")),
        ("epoch {e} accuracy {ta}\nepoch {e} accuracy {va}", ("accuracy#1", "accuracy#2")),
        ("epoch {e} k=5 accuracy {ta}\nepoch {e} k=1 accuracy {va}", ("accuracy#1", "accuracy#2")),
        ("epoch {e} accuracy {ta} accuracy {va}", ("accuracy#1", "accuracy#2")),
        ("Epoch {e}\n accuracy: {ta} 391/391\n accuracy: {va} 100/100", ("accuracy#1", "accuracy#2")),
        ("epoch {e} accuracy {ta} lr 0.1\nepoch {e} accuracy {va} f1 0.5", ("accuracy#1", "accuracy#2")),
    ],
)
def test_where_it_can_t_be_told_nothing_is_ranked_and_each_can_be_chosen(run, template, names):
    train(run, template)
    score = summary(run, "accuracy", maximize=True).score
    assert (score.best, score.metric, score.candidates) == (None, None, names)
    assert [summary(run, name, maximize=True).score.best for name in names] == [0.99, 0.74]


@pytest.mark.parametrize(
    "lines",
    [
        ["val_loss 0.9 *best*", "val_loss 0.5 *best*", "val_loss 0.6", "val_loss 0.4 (new best, saved to a/b1.pt)"],
        ["epoch 1 val_loss 0.9 hooray", "epoch 2 val_loss 0.5", "epoch 3 val_loss 0.6", "wow epoch 4 val_loss 0.4"],
        ["epoch 1 val_loss 0.9", "epoch 2 best val_loss 0.5", "epoch 3 val_loss 0.6", "epoch 4 best val_loss 0.4"],
        ["Mon Dec 31 val_loss 0.9", "Mon Dec 31 val_loss 0.5", "Tue Jan 1 val_loss 0.6 f1 0.3", "val_loss 0.4"],
    ],
)
def test_the_variants_of_a_line_are_one_curve(run, lines):
    run.print(*lines)
    assert values(run)["val_loss"] == [0.9, 0.5, 0.6, 0.4]


def test_a_line_that_repeats_the_best_does_not_make_the_name_ambiguous(run):
    for epoch, (_, _, loss, _) in enumerate(EPOCHS, 1):
        run.print(f"epoch {epoch} val_loss {loss}", *([f"  keeping it, val_loss={loss}"] if epoch < 4 else []))
    assert values(run) == {"val_loss": [0.95, 0.62, 0.51, 0.58]}


def test_the_epoch_s_line_keeps_the_name_that_its_batches_share(run):
    train(run, "epoch {e} step 1 loss 0.01\nepoch {e} step 2 loss 2.0\nepoch {e} loss {tl}")
    assert values(run) == {"step_loss": [0.01, 2.0] * 4, "loss": [0.9, 0.5, 0.3, 0.1]}


def test_an_evaluation_after_the_training_is_not_its_last_epoch(run):
    train(run, "{{'eval_loss': {vl}, 'epoch': {e}}}")
    run.print("{'eval_loss': 0.2, 'epoch': 4}")
    assert summary(run, "eval_loss").score.best == 0.51


@pytest.mark.parametrize("layout", ["{split}/events.out.tfevents.1", "{split}.csv", "logs_{split}/history.csv"])
def test_files_with_the_same_names_in_them_are_curves_of_their_own(run, layout):
    for epoch, (tl, _, vl, _) in enumerate(EPOCHS, 1):
        for split, loss in ("Train", tl), ("Val", vl):
            table = "epoch,loss\n" * (epoch == 1) + f"{epoch},{loss}\n"
            run.write(
                f"out/{layout.format(split=split)}", table if "csv" in layout else scalar_record("loss", epoch, loss)
            )
        run.poll()
    assert summary(run, "loss").score.best == summary(run, "val_loss").score.best == pytest.approx(0.51)
    assert summary(run, "train_loss").score.best == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("header", "row"),
    [("epoch,phase,loss", "{e},train,{tl}\n{e},val,{vl}"), ("step,metric,value", "{e},loss,{tl}\n{e},val_loss,{vl}")],
)
def test_a_column_may_say_what_a_row_is_of(run, header, row):
    rows = (row.format(e=epoch, tl=tl, vl=vl) for epoch, (tl, _, vl, _) in enumerate(EPOCHS, 1))
    run.write("out/log.csv", "\n".join([header, *rows, ""]))
    assert summary(run, "val_loss").score.best == 0.51


FOLDS = [[0.9, 0.5, 0.6], [0.8, 0.1, 0.3], [1.0, 0.7, 0.6]]


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("Fold {f}/3", "epoch {e} val_loss {v}"),
        ("", "fold{f} epoch {e} val_loss {v}"),
        ("==== FOLD {f} ====", "val_loss {v}"),
        ("seed {f}", "step {e} val_loss {v}"),
        ("", "epoch {e} val_loss {v}"),
        ("", '{{"fold": {f}, "epoch": {e}, "val_loss": {v}}}'),
        ("", "out/fold_{f}/log.csv"),
        ("", "out/version_{f}/log.csv"),
    ],
)
def test_folds_count_by_the_mean_of_their_bests(run, heading, line):
    for fold, losses in enumerate(FOLDS):
        run.print(heading.format(f=fold))
        for epoch, loss in enumerate(losses, 1):
            if line.endswith(".csv"):
                run.write(line.format(f=fold), "epoch,val_loss\n" * (epoch == 1) + f"{epoch},{loss}\n")
            else:
                run.print(line.format(f=fold, e=epoch, v=loss))
            run.poll()
    assert summary(run, "val_loss").score.best == pytest.approx(0.4)
    assert summary(run, "val_loss", by_last=True).score.best == pytest.approx(0.5)
    assert [point.fold for point in run.finish().named()["val_loss"].points] == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_second_stage_that_counts_from_1_again_is_no_fold(run):
    run.print(*(f"epoch {epoch} loss {loss}" for epoch, loss in [(1, 0.9), (2, 0.6), (3, 0.5), (1, 0.45), (2, 0.3)]))
    assert run.finish().curves() == {"loss": [(1, 0.9), (2, 0.6), (3, 0.5), (4, 0.45), (5, 0.3)]}


def test_stages_with_losses_of_another_size_are_not_averaged(run):
    run.print(*(f"epoch {epoch} loss {loss}" for epoch, loss in [(1, 0.09), (2, 0.01), (1, 2.3), (2, 1.5)]))
    assert summary(run, "loss").score.candidates == ("loss#1", "loss#2")


def test_files_that_another_run_may_have_written_are_not_taken_for_folds(tmp_path):
    run = ReportingRun(tmp_path, globs=("logs/*/metrics.csv",))
    for version, losses in enumerate(FOLDS[:2]):
        run.write(
            f"logs/version_{version}/metrics.csv", "step,loss\n" + "".join(f"{s},{v}\n" for s, v in enumerate(losses))
        )
    assert summary(run, "loss").score.best is None


@pytest.mark.parametrize("line", ["epoch {e} val_loss {v}", "val_loss {v}"])
@pytest.mark.parametrize(
    ("second", "expected"),
    [([0.33, 0.36], [0.9, 0.5, 0.3, 0.35, 0.33, 0.36]), ([0.92, 0.55, 0.4], [0.92, 0.55, 0.4])],
    ids=["resumes", "starts over"],
)
def test_a_retry_that_counts_from_the_start_is_told_by_its_level(run, line, second, expected):
    run.print(*(line.format(e=epoch, v=loss) for epoch, loss in enumerate([0.9, 0.5, 0.3, 0.35], 1)))
    run.finish(was_killed=True)
    run.retry()
    run.print(*(line.format(e=epoch, v=loss) for epoch, loss in enumerate(second, 1)))
    assert run.finish().curves() == {"val_loss": list(enumerate(expected, 1))}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Test set: Average loss: 0.0412, Accuracy: 9870/10000 (99%)", {"Average_loss": 0.0412, "Accuracy": 98.7}),
        ("Accuracy of the network on the 10000 test images: 55 %", {"Accuracy": 55}),
        ("Accuracy: 0.85 (0.02)", {"Accuracy": 0.85}),
        ("[2/4] val_acc: 0.78 (0.012)", {"val_acc": 0.78}),
        ("Val Iter [19/19] acc 70.0 (avg: 85.0)", {"acc": 85}),
        ("val_loss: 0.9 -> 0.52, loss: 0.01 + 0.1 = 0.11", {"val_loss": 0.52, "loss": 0.11}),
        ("val loss/acc: 0.5/0.7", {"val_loss": 0.5, "acc": 0.7}),
        ("PSNR: 28.3dB perplexity: 1,046.8", {"PSNR": 28.3, "perplexity": 1046.8}),
        ("val_loss: tf.Tensor(0.52, shape=(), dtype=float32)", {"val_loss": 0.52}),
        ("global_step=9, episodic_return=[21.]", {"episodic_return": 21}),
        ("eval/score_t+64: 0.52", {"eval/score_t+64": 0.52}),
        ("1|10|Loss: 1.23:  10%|#   | 10/100 [00:01<00:09,  3.60it/s]", {"Loss": 1.23}),
        ("lm loss: 7.1E+00 | loss scale: 1.0", {"lm_loss": 7.1, "loss_scale": 1}),
        ("Average episodic cost: 3.2", {"Average_episodic_cost": 3.2}),
        ("[4]\tvalid's l2: 0.24", {"valid_l2": 0.24}),
        ("| rollout/        |     |\n|    ep_rew_mean  | 21  |", {"rollout/ep_rew_mean": 21}),
        ("│    test_acc    │    0.91    │", {"test_acc": 0.91}),
        (
            " Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.374",
            {"Average_Precision_AP_@IoU_0.50:0.95_area_all_maxDets_100": 0.374},
        ),
        ("wandb:      lr 0.0\nwandb: tiny_loss 3e-05\nwandb:  acc 0.91\nwandb:     +3 ...", {"acc": 0.91}),
    ],
)
def test_names_are_whole_and_numbers_the_right_ones(run, line, expected):
    run.print(line)
    assert values(run) == {name: [value] for name, value in expected.items()}


def test_several_evaluations_in_an_epoch_are_one_curve(run):
    noise = random.Random(0)
    run.print(*(f"epoch {n // 4} val_loss {1 / (n + 1) + noise.gauss(0.3, 0.02):.4f}" for n in range(40)))
    assert summary(run, "val_loss").score.reports == 40


@pytest.mark.parametrize(
    "before",
    ["{'lr': 0.001, 'val_loss': 0.01}", "Loaded teacher (epoch 200, val_loss: 0.01)", "epoch 0 val_loss: 0.0"],
)
def test_a_number_from_before_the_training_is_not_its_best(run, before):
    run.print(before)
    train(run, "epoch {e} val_loss: {vl}")
    assert summary(run, "val_loss").score.best == 0.51


def test_the_lowest_rank_speaks_for_a_training(run):
    train(run, "[rank1]: epoch {e} val_loss: {tl}\n[rank0]: epoch {e} val_loss: {vl}")
    assert values(run) == {"val_loss": [0.95, 0.62, 0.51, 0.58]}


def test_a_retry_that_starts_over_is_known_where_the_curve_has_come_back_to_its_start(run):
    run.print(*(f"epoch {epoch} loss {loss}" for epoch, loss in enumerate([0.5, 0.4, 0.52, 0.53])))
    run.finish(was_killed=True)
    run.retry()
    run.print(*(f"epoch {epoch} loss {loss}" for epoch, loss in enumerate([0.53, 0.45, 0.55, 0.58])))
    assert summary(run, "loss").score.best == 0.45


def test_an_exact_name_stands_and_its_held_out_rival_is_named(run):
    train(run, "Epoch {e} loss: {tl}\nTest set: average loss: {vl}")
    score = summary(run, "loss").score
    assert (score.best, score.candidates) == (0.1, ("loss", "Test_average_loss"))


def test_a_name_is_not_found_in_that_of_something_else(run):
    run.print("loss scale: 1.0 aux_loss=0.1")
    assert summary(run, "loss").score.metric is None


def test_a_table_of_samples_is_no_curve_and_uses_up_no_limit(run, monkeypatch):
    monkeypatch.setattr(collector, "MAX_FILES", 3)
    for number in range(10):
        run.write(f"out/preds_{number}.csv", "label,loss\n1,0.001\n0,3.5\n")
    run.poll()
    run.write("out/metrics.csv", "epoch,loss\n1,0.5\n2,0.4\n")
    assert (values(run), summary(run, "loss").left_out) == ({"loss": [0.5, 0.4]}, ())


@pytest.mark.parametrize("is_followed", [False, True])
def test_a_file_for_each_epoch_is_one_curve(run, is_followed):
    for epoch in range(300):
        run.write(f"out/epoch_{epoch}.csv", f"epoch,val_loss\n{epoch},{300 - epoch}\n")
        if is_followed and epoch % 100 == 0:
            run.poll()
    assert run.finish().curves() == {"val_loss": [(epoch, 300 - epoch) for epoch in range(300)]}


def test_what_a_limit_drops_is_named(run, monkeypatch):
    monkeypatch.setattr(collector, "MAX_FILES", 1)
    run.write(
        "metrics.jsonl", "".join(f'{{"grad/layer{number}": 0.5}}\n' for number in range(300)) + '{"val_loss": 1}\n'
    )
    for name in "a", "b":
        run.write(f"out/{name}.csv", "epoch,acc\n1,0.5\n")
    found = summary(run, "val_loss")
    assert found.score.best == 1
    assert ["'b.csv'" in found.left_out[0], "'grad/layer250'" in found.left_out[1]] == [True, True]


def test_a_search_that_is_too_long_is_given_up_and_what_it_found_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(file_search, "MAX_ENTRIES", 20)
    run = ReportingRun(tmp_path, globs=("data/**/*.csv",))
    run.write("out/metrics.csv", "epoch,loss\n1,0.5\n")
    for number in range(50):
        run.write(f"data/{number}.png", "")
    found = summary(run, "loss")
    assert (found.score.best, "narrow --metrics-from" in found.left_out[0]) == (0.5, True)


def test_a_file_that_comes_after_the_clock_has_stepped_back_is_the_run_s(tmp_path):
    run, hour_ago = ReportingRun(tmp_path, since=time.time() - 1), (time.time() - 3600,) * 2
    run.write("out/older.csv", "epoch,acc\n1,0.5\n")
    os.utime(tmp_path / "out/older.csv", hour_ago)
    reader = run.collector()
    reader.poll(60)
    run.write("out/metrics.csv", "epoch,loss\n1,0.5\n")
    os.utime(tmp_path / "out/metrics.csv", hour_ago)
    reader.finish(60)
    assert list(reader.metrics.curves()) == ["loss"]


def test_a_row_has_the_values_of_the_best_step_however_long_the_curves_are(run):
    for step in range(1, 5001):
        run.print(f"step {step} loss {1 / step}", f"step {step} val_loss {abs(step - 1235)} val_acc {step / 1e4}")
    run.print("test_acc 0.5")
    found = summary(run, "val_loss")
    assert found.at_best == {"loss": 1 / 1235, "val_loss": 0, "val_acc": 0.1235, "test_acc": 0.5}
    assert found.latest["val_acc"] == 0.5


def test_a_metric_that_was_not_reported_at_the_best_step_is_not_taken_from_another(run):
    run.print("epoch 1 loss 0.9 bleu 1.0", "epoch 2 loss 0.1", "epoch 3 loss 0.5 bleu 3.0", "epoch 4 loss 0.6")
    assert summary(run, "loss").at_best == {"loss": 0.1}


def test_a_run_has_diverged_if_its_last_value_is_not_finite(run):
    run.print("loss nan", "loss 0.5")
    assert not summary(run, "loss").score.diverged
    run.print(f"loss {math.inf}")
    assert [
        (each.best, each.diverged) for each in (summary(run, "loss", by_last=last).score for last in (False, True))
    ] == [
        (0.5, True),
        (None, True),
    ]
