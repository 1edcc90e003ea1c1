"""Code as it was."""

import json
import shutil
import subprocess
import sys

import pytest
import redis

from gpuq.source.stamp import stamp_of
from tests.support.queue import eventually

MAIN = """
import os, pathlib, helper, untracked
print(helper.VALUE, untracked.VALUE, os.path.getsize("data/big"), open("../beside").read())
pathlib.Path("out").mkdir(exist_ok=True)
pathlib.Path("out", os.environ["GPUQ_RUN_ID"]).write_text("result")
"""


def git(project, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *words], cwd=project, text=True).strip()


@pytest.fixture
def project(queue):
    root = queue.work
    (root / "main.py").write_text(MAIN)
    (root / "helper.py").write_text("VALUE = 'committed'")
    (root / ".gitignore").write_text("data/\n__pycache__/\n")
    (root / "data").mkdir()
    with (root / "data/big").open("wb") as file:
        file.truncate(10 * 2**30)
    (root.parent / "beside").write_text("near")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(root, *words)
    (root / "untracked.py").write_text("VALUE = 'untracked'")
    return root


def test_a_snapshot_runs_the_old_code_and_a_plain_run_is_warned(queue, project):
    (project / "helper.py").write_text("VALUE = 'old'")
    frozen = queue.submit("--snapshot", "-p", "n=1,2", "python", "main.py")
    (plain,) = queue.submit("python", "main.py")
    (project / "helper.py").write_text("VALUE = 'edited'")
    (project / "untracked.py").write_text("VALUE = 'edited'")
    queue.up().cli("wait", *frozen, plain)

    for run in frozen:
        assert queue.log(run) == f"old untracked {10 * 2**30} near\n"
        assert (project / "out" / str(run)).read_text() == "result"
        assert queue.run(run)["warnings"] == []
    assert queue.log(plain).startswith("edited edited")
    assert "changed between submit and start" in queue.run(plain)["warnings"][0]
    assert (queue.run(plain)["git_commit"], queue.run(plain)["git_dirty"]) == (git(project, "rev-parse", "HEAD"), True)
    assert (project / "helper.py").read_text() == "VALUE = 'edited'"
    assert not list((queue.home / "trees").iterdir())
    with redis.Redis.from_url(queue.json("status")["redis_url"]) as connection:
        assert len(connection.keys("gpuq:blob:*")) == 2  # one environment, one snapshot


def test_committing_or_writing_results_is_no_change_of_code(queue, project):
    ids = queue.submit("-p", "n=1,2", "python", "main.py")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Second")
    (clean,) = queue.submit("true")
    queue.up().cli("wait", *ids, clean)
    assert [queue.run(run)["warnings"] for run in ids] == [[], []]
    assert queue.run(clean)["git_dirty"] is False

    (project / "helper.py").write_text("VALUE = 'fixed'")
    rerun = queue.ended(int(queue.cli("rerun", clean).stdout))
    assert (rerun["git_dirty"], rerun["warnings"]) == (True, [])


def test_what_a_snapshot_writes_never_destroys_a_newer_file(queue, project):
    for name in ("kept.txt", "edited.txt"):
        (project / name).write_text("before")
    (run,) = queue.submit(
        "--snapshot", "--shell", "echo run | tee kept.txt edited.txt; mkdir empty; ln -s kept.txt last"
    )
    (project / "edited.txt").write_text("by the user")
    queue.up().cli("wait", run)
    contents = {name: (project / name).read_text() for name in ("kept.txt", "edited.txt", "edited.run1.txt", "last")}
    assert contents == {"kept.txt": "run\n", "edited.txt": "by the user", "edited.run1.txt": "run\n", "last": "run\n"}
    assert (project / "empty").is_dir()
    assert "edited.run1.txt" in queue.run(run)["warnings"][0]


def test_editable_installs_are_frozen_inside_the_project_and_named_outside(queue, project, scratch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", scratch / "venv"], check=True)
    (packages,) = scratch.glob("venv/lib/python*/site-packages")
    for name, place in ("inner", project), ("outer", scratch / "library"):
        (packages / f"{name}-1.dist-info").mkdir()
        origin = {"url": place.as_uri(), "dir_info": {"editable": True}}
        (packages / f"{name}-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    (packages / "inner.pth").write_text(str(project / "src"))
    (project / "src").mkdir()
    (project / "src/inner.py").write_text("print('old')")
    (project / "weights.bin").write_bytes(bytes(2**21))

    said = queue.cli(
        "submit", "--snapshot", scratch / "venv/bin/python", "-c", "import inner; open('weights.bin')"
    ).stderr
    assert f"outer ({scratch}/library)" in said
    assert "weights.bin" in said
    (project / "src/inner.py").write_text("print('edited')")
    queue.up().cli("wait", 1)
    assert queue.log(1) == "old\n"


def test_a_directory_outside_git_is_frozen_over_http_too(queue):
    script = queue.work / "main.py"
    script.write_text("print('old')")
    frozen, plain = (
        queue.post([sys.executable, "main.py"], cwd=str(queue.work), snapshot=each) for each in (True, False)
    )
    script.write_text("print('edited')")
    queue.up().cli("wait", frozen, plain)
    assert (queue.log(frozen), queue.log(plain)) == ("old\n", "edited\n")
    assert (queue.run(plain)["git_commit"], len(queue.run(plain)["warnings"])) == (None, 1)


def test_a_damaged_manifest_fails_its_run_and_no_other(queue, project):
    (damaged,) = queue.up().submit("--snapshot", *queue.gated())
    (following,) = queue.submit("--snapshot", "git", "rev-parse", "HEAD")
    submitted = git(project, "rev-parse", "HEAD")
    git(project, "commit", "-qm", "Later", "--allow-empty")
    queue.started(damaged)
    (manifest,) = queue.home.glob("trees/*/manifest.json")
    manifest.write_text("")
    queue.open_gate(damaged)
    assert f"{manifest} is empty or cut short" in queue.until(damaged, "failed")["reason"]
    queue.until(following, "completed")
    assert queue.log(following) == f"{submitted}\n"


def test_a_run_has_the_code_and_commit_that_it_started_with(queue, project):
    (frozen,) = queue.submit("--snapshot", "true")
    (held,) = queue.submit("--hold", "true")
    old = queue.run(frozen)
    assert (queue.run(held)["code"], old["git_dirty"]) == (old["code"], True)
    (project / "helper.py").write_text("VALUE = 'fixed'")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Fix")
    (editing,) = queue.submit("--after", held, "--shell", "echo >> helper.py")
    (following,) = queue.submit("--after", editing, "true")
    fixed = queue.run(editing)["code"]
    queue.up().cli("release", held)
    queue.cli("wait", frozen, following)

    def version(run):
        return tuple(map(queue.run(run).get, ("code", "git_commit", "git_dirty")))

    assert version(frozen) == (old["code"], old["git_commit"], True)
    assert version(held) == version(editing) == (fixed, git(project, "rev-parse", "HEAD"), False)
    assert len({old["code"], fixed, version(following)[0]}) == 3
    assert version(following)[2] is True
    assert f"{fixed}, commit " in queue.cli("show", held).stdout


def test_a_rerun_names_the_run_that_it_replaces(queue):
    first = queue.submit("-p", "lr=1,2", "-p", "seed=0,1", "true")
    (single,) = queue.submit("true")
    queue.cli("cancel", *first, single)

    def replaced(*words):
        ids = list(map(int, queue.cli(*words).stdout.split()))
        listed = {run["id"]: run["replaces"] for run in queue.json("ls", "--all")}
        assert [listed[run] for run in ids] == [queue.run(run)["replaces"] for run in ids]
        return [listed[run] for run in ids]

    assert replaced("rerun", *first) == first
    assert replaced("submit", "--extend", 2, "-p", "lr=3") == [None, None]
    assert replaced("rerun", *first, "-p", "lr=1,5") == [1, 3, 2, 4]
    assert replaced("rerun", single, "--time", "1h") == [single]
    assert "replaces  run 1" in queue.cli("show", single + 1).stdout


def test_an_extension_says_that_it_runs_the_old_code(queue, project):
    queue.submit("--snapshot", "-p", "n=1", "true")
    (project / "helper.py").write_text("VALUE = 'fixed'")
    assert "--current-code" in queue.cli("submit", "--extend", 1, "-p", "n=2").stderr
    assert "--current-code" not in queue.cli("submit", "--extend", 1, "-p", "n=3", "--current-code").stderr
    first, old, new = queue.json("ls", "--sweep", 1)
    assert first["code"] == old["code"] != new["code"]
    assert new["snapshot"]


@pytest.mark.parametrize(
    ("before", "command", "expected"),
    [
        ("true", "echo > results.csv", "submitted"),
        ("echo >> helper.py", "true", "edited"),
        ("true", "echo >> helper.py", None),
        ("true", "rm untracked.py", None),
        ("cp helper.py kept; echo >> helper.py", "cp kept helper.py", None),
    ],
)
def test_a_git_that_answers_after_the_start_never_gives_a_run_later_code(
    queue, project, scratch, before, command, expected
):
    gate, slow_git = scratch / "gate", scratch / "bin/git"
    slow_git.parent.mkdir()
    slow_git.write_text(f'#!/bin/sh\nuntil [ -e {gate} ]; do sleep 0.05; done\nexec {shutil.which("git")} "$@"\n')
    slow_git.chmod(0o755)
    (run_id,) = queue.submit("--shell", command)
    codes = {"submitted": queue.run(run_id)["code"], None: None}
    subprocess.run(before, shell=True, cwd=project, check=True)
    codes["edited"] = queue.run(*queue.submit("--hold", "true"))["code"]
    eventually(lambda: stamp_of(project, ["helper.py", "untracked.py"]))
    queue.env["PATH"] = f"{slow_git.parent}:{queue.env['PATH']}"
    queue.up()
    assert queue.ended(run_id)["code"] is None

    gate.touch()
    run = queue.until(run_id, lambda run: run["code"] or "git was slow" in str(run["warnings"]))
    assert run["code"] == codes[expected]


def test_outside_git_a_snapshot_has_every_kind_of_code(queue):
    names = ["kernel.cuh", "fast.pyx", "model.jsonnet", "prompt.jinja", "job.sbatch"]
    for name in names:
        (queue.work / name).write_text("old\n")
    (run_id,) = queue.submit("--snapshot", "cat", *names)
    for name in names:
        (queue.work / name).write_text("new\n")
    queue.up().ended(run_id)
    assert queue.log(run_id) == "old\n" * len(names)


def test_git_is_asked_again_only_when_the_code_has_changed(queue, project, scratch):
    calls, counting_git = scratch / "calls", scratch / "bin/git"
    counting_git.parent.mkdir()
    counting_git.write_text(f'#!/bin/sh\necho "$*" >> {calls}\nexec {shutil.which("git")} "$@"\n')
    counting_git.chmod(0o755)
    runs = queue.submit("-p", "n=range[10]", "--shell", "test {n} != 8 || echo >> helper.py")
    eventually(lambda: stamp_of(project, ["untracked.py"]))
    queue.env["PATH"] = f"{counting_git.parent}:{queue.env['PATH']}"
    queue.up().cli("wait", *runs)
    *same, edited = (run["code"] for run in queue.json("ls", "--sweep", 1))
    assert len(set(same)) == 1
    assert edited not in same
    assert calls.read_text().count(" status ") <= 4
