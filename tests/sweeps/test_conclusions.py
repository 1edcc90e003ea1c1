"""Every view names the same best run, and a table has only what the numbers support."""

import csv
import sys
from pathlib import Path

import pytest

from tests.support.queue import eventually

SPLITS = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/splits.py")]


def sweep(queue, *options, arguments=()):
    ids = queue.submit(*options, "--max-failures", 0, "--", *SPLITS, *arguments)
    queue.cli("wait", *ids, status=None)
    return ids


def best_runs(queue, sweep=1):
    """By compare, report, sweeps and the dashboard."""
    page = queue.http("GET", f"/v1/dashboard/sweeps/{sweep}")[1]
    return {
        queue.client.compare(sweep=sweep).best_run,
        queue.client.report(sweep=sweep).best_run,
        queue.client.sweeps()[sweep - 1].best_run,
        page["order"]["best_run"],
    }


def test_failed_and_diverged_runs_are_marked_and_are_in_no_mean(queue):
    options = "-p", "top=0.7,0.9", "-p", "seed=0,1,2", "--maximize", "Acc"
    sweep(queue.up(2), *options, arguments=["--fault", "crash:0.9:2+nan:0.9:1"])
    runs = queue.json("compare")
    assert [run["id"] for run in runs] == [4, 3, 2, 1, 6, 5]
    assert best_runs(queue) == {4}
    assert (runs[0]["objective_metric"], runs[0]["objective"], runs[-1]["diverged"]) == ("val_Acc", 0.9, True)
    assert (runs[0]["metrics_at_best"]["val_Loss"], runs[0]["metrics"]["val_Loss"]) == (0.3, 0.4)
    assert "'Acc' is taken to mean 'val_Acc'" in runs[0]["warnings"][0]
    assert all("diverged" in queue.cli(*command).stdout for command in (["ls"], ["compare"], ["show", 5]))

    groups = queue.json("compare", "--over", "seed")
    assert [(each["run_ids"], each["n"], each["left_out"]) for each in groups] == [([4], 1, [5, 6]), ([1, 2, 3], 3, [])]
    assert groups[1]["objective"] == pytest.approx({"mean": 0.71, "std": 0.01})
    assert "2 runs: 5 (diverged); 6 (failed)" in queue.cli("compare", "--over", "seed").stdout
    for at, loss in ("best", "0.3"), ("last", "0.4"):
        (row,) = csv.DictReader(queue.cli("compare", "--csv", "--top", 1, "--at", at).stdout.splitlines())
        assert (row["id"], row["val_Loss"]) == ("4", loss)

    queue.cli("rm", "1-4")
    assert "best: run 6 (failed)" in queue.cli("report").stdout
    assert "6 (failed)" in queue.cli("sweeps").stdout


def test_the_latest_run_of_a_seed_counts_and_each_version_of_the_code_has_a_row(queue):
    script = queue.work / "train.py"
    script.write_text("import sys; print('loss', 1.5 + int(sys.argv[-1]))")
    queue.up().submit("-p", "seed=0,1", "--minimize", "loss", "--wait", "--", sys.executable, "train.py")
    queue.cli("rerun", 1, "--wait")
    script.write_text("import sys; print('loss', 0.25 + int(sys.argv[-1]))")
    queue.cli("rerun", "--sweep", 1, "--wait")
    groups = queue.json("compare", "--over", "seed")
    assert [(each["run_ids"], each["left_out"], each["objective"]["mean"]) for each in groups] == [
        ([4, 5], [], 0.75),
        ([2, 3], [1], 2),
    ]
    assert [run["id"] for run in queue.json("ls", "--where", f"code={groups[0]['code'][:5]}")] == [4, 5]
    assert [run["id"] for run in queue.json("compare", "--sweep", 1, "--sweep", 3)] == [4, 5, 1, 2]


def test_an_ambiguous_metric_ranks_and_stops_nothing_until_it_is_chosen(queue):
    options = "-p", "top=0.9,0.8,0.7,0.6,0.5,0.4,0.3", "--maximize", "Acc", "--early-stop", 4
    sweep(queue.up(), *options, arguments=["--labels", "teacher,student"])
    runs = queue.json("compare")
    assert {(run["state"], run["objective"]) for run in runs} == {("completed", None)}
    assert best_runs(queue) == {None}
    assert "could be any of teacher_Acc, student_Acc" in queue.cli("compare").stderr
    assert queue.cli("ls").stdout.count("could be any") == 1

    queue.cli("set", "--sweep", 1, "--maximize", "student_Acc")
    assert (best_runs(queue), queue.run(1)["objective"], queue.run(1)["warnings"]) == ({1}, 0.9, [])
    queue.cli("set", "--sweep", 1, "--rank-by", "last")
    assert queue.run(1)["objective"] == 0.85
    assert "last student_Acc" in queue.cli("compare").stdout
    queue.cli("set", "--sweep", 1, "--minimize", "teacher_Loss")
    assert (best_runs(queue), queue.run(7)["maximize"]) == ({7}, None)
    assert "Was 'teacher_Loss' meant?" in queue.cli("set", "--sweep", 1, "--minimize", "teacher_los").stderr
    assert "set them apart" in queue.cli("set", 1, "--rank-by", "best", "--priority", 1, status=2).stderr


def test_a_running_run_is_warned_at_its_first_report_and_follows_a_new_ranking(queue):
    report = "echo a: loss={}; echo b: loss={}".format
    command = f"{report(1, 2)}; until [ -e go ]; do sleep 0.05; done; {report(0.5, 1.5)}"
    (run,) = queue.up().submit("--minimize", "loss", "--", "sh", "-c", command)
    assert "gpuq set 1 --minimize NAME" in eventually(lambda: queue.run(run)["warnings"])[0]
    queue.cli("set", run, "--minimize", "b_loss")
    queue.until(run, lambda now: now["objective"] == 2)
    (queue.work / "go").touch()
    queue.until(run, lambda now: now["ended_at"] and now["objective"] == 1.5)


def test_an_extension_with_another_metric_is_ranked_alike_everywhere(queue):
    sweep(queue.up(), "-p", "top=0.9,0.5", "--minimize", "train_Loss")
    queue.cli("submit", "--extend", 1, "-p", "top=0.7", "--maximize", "val_Acc", "--wait")
    assert best_runs(queue) == {1}
    assert (queue.client.sweeps()[0].metric, queue.client.sweeps()[0].objective) == ("val_Acc", 0.85)


def test_tables_for_a_paper_keep_text_as_text(queue):
    queue.up().submit(
        "-p",
        r"note=a|b_&%\x",
        "-p",
        "seed=1,2",
        "--minimize",
        "val_loss",
        "--wait",
        "--",
        "sh",
        "-c",
        "echo val_loss=0.$4",
        "sh",
    )
    markdown, latex = (queue.cli("compare", "--over", "seed", form).stdout for form in ("--markdown", "--latex"))
    assert markdown.splitlines() == [
        "| RUNS | N | note | best val_loss |",
        "| --- | ---: | --- | ---: |",
        r"| 1-2 | 2 | a\|b\_\&%\\x | 0.15 ± 0.071 |",
    ]
    assert r"1-2 & 2 & a\textbar{}b\_\&\%\textbackslash{}x & 0.15 $\pm$ 0.071 \\" in latex.splitlines()


def test_a_loss_is_sorted_lowest_first_whatever_else_its_name_says(queue):
    queue.up().submit("-p", "x=2,1", "--wait", "--", "sh", "-c", "echo dice_loss={x} dice={x} top1={x}")
    assert [queue.json("compare", "--sort", name)[0]["id"] for name in ("dice_loss", "dice", "top1")] == [2, 1, 1]
