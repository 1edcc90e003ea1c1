"""Noticing changed code, and the directory of a snapshot, with real git."""

import base64
import json
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from gpuq.errors import GpuqError
from gpuq.source import git as gpuq_git
from gpuq.source.changes import compare
from gpuq.source.snapshot import freeze
from gpuq.source.state import Fingerprint, inspect
from gpuq.source.tree import DamagedTree, HandBack, Tree
from gpuq.wire.requests import RunSpec
from tests.support.queue import eventually, is_alive

FILES = {
    "train.py": "print(1)\n",
    "configs/a.yaml": "lr: 1\n",
    "results.csv": "loss\n",
    "results/metrics.json": "{}\n",
    "README.md": "notes\n",
}
DATA = ["results.csv", "results/metrics.json", "README.md"]


def git(project, *words):
    options = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *options, *words], cwd=project, text=True).strip()


def change_since(source):
    return compare(Path(source.root), source).warning


def commit(project):
    git(project, "add", ".")
    git(project, "commit", "-qm", "More")
    return git(project, "rev-parse", "HEAD")


def append(project, *names):
    for name in names:
        with (project / name).open("a") as file:
            file.write("more\n")


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "code/project"
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "init", "-q")
    commit(root)
    return root


def test_tracked_data_is_no_change_of_code(project):
    append(project, "results.csv", "train.py")
    source = inspect(project)
    append(project, *DATA)
    assert change_since(source) is None
    commit(project)
    assert change_since(source) is None


def test_a_change_of_code_names_its_files(project):
    append(project, "train.py", "unchanged.py", "gone.py")
    source = inspect(project)
    append(project, "configs/a.yaml", "new.py", *DATA)
    (project / "gone.py").unlink()
    git(project, "checkout", "-q", "train.py")
    assert "start (configs/a.yaml, gone.py, new.py, train.py): " in change_since(source)
    now = commit(project)
    assert f"new.py, train.py; commit {source.commit[:8]} then, {now[:8]} now): " in change_since(source)


def test_a_change_outside_git_names_its_files(project):
    shutil.rmtree(project / ".git")
    append(project, "other.py")
    source = inspect(project)
    append(project, "train.py", *DATA)
    assert "start (train.py): " in change_since(source)


def test_a_digest_of_other_files_warns_only_if_code_has_changed_since_the_commit(project):
    source = replace(inspect(project), digest=Fingerprint("0" * 32, {}).dumps())
    append(project, *DATA)
    assert change_since(source) is None
    append(project, "train.py")
    assert "start (train.py): " in change_since(source)


def test_git_that_hangs_is_ended_with_what_it_started(project):
    hang = ["-c", "alias.hang=!sleep 600 & echo $! > pid; wait", "hang"]
    with pytest.raises(GpuqError, match="git took more than 3 s"):
        gpuq_git.run(project, hang, wait_s=3)
    eventually(lambda: not is_alive(int((project / "pid").read_text())))


@pytest.fixture
def lay_out(tmp_path):
    """Returns the tree and the directory in which its run starts."""

    def lay_out(source):
        tree = Tree(tmp_path / "trees/1", source)
        tree.build(source.archive, source.root)
        return tree, tmp_path / "trees/1/tree" / os.path.basename(source.root)

    return lay_out


def snapshot(project):
    return freeze(RunSpec(["true"], cwd=str(project)), {"PATH": ""})


@pytest.mark.parametrize("is_second_work_tree", [False, True])
def test_git_inside_a_snapshot_sees_the_snapshots_commit(project, lay_out, is_second_work_tree):
    if is_second_work_tree:
        git(project, "worktree", "add", "-q", "../second")
        project = project.with_name("second")
    git(project, "remote", "add", "origin", "/nowhere")
    append(project, "train.py")
    source = snapshot(project)
    append(project, "README.md")
    later = commit(project)
    tree, root = lay_out(source)

    assert git(root / "configs", "rev-parse", "HEAD") == source.commit != later
    assert git(root, "status", "--porcelain") == "M train.py"
    assert git(root, "remote", "get-url", "origin") == "/nowhere"
    assert tree.hand_back(1) == HandBack()
    assert (git(project, "rev-parse", "HEAD"), git(project, "status", "--porcelain")) == (later, "")


def test_git_inside_a_snapshot_finds_its_submodules(project, lay_out):
    git(project, "clone", "-q", ".", "../library")
    git(project, "submodule", "add", "-q", str(project.with_name("library")), "library")
    commit(project)
    _, root = lay_out(snapshot(project))
    assert git(root, "status", "--porcelain") == ""


def replace_with(make):
    def damage(path):
        path.unlink()
        make(path)

    return damage


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (os.unlink, "is gone"),
        (lambda path: os.truncate(path, 0), "is empty or cut short"),
        (lambda path: os.truncate(path, 20), "is empty or cut short"),
        (lambda path: path.write_bytes(b"\xff\xfe\xfd"), "is empty or cut short"),
        (lambda path: path.write_text("[]"), "is not a list of files"),
        (replace_with(os.mkdir), "is not a file"),
        (replace_with(os.mkfifo), "is not a file"),
        (replace_with(lambda path: path.symlink_to(path)), "can't be read"),
    ],
)
def test_a_damaged_manifest_is_named_and_costs_no_result(project, lay_out, tmp_path, damage, cause):
    source = snapshot(project)
    _, root = lay_out(source)
    (root / "model.bin").write_text("weights")
    damage(tmp_path / "trees/1/manifest.json")
    with pytest.raises(DamagedTree, match=f"manifest.json {cause}.* stays in {root}"):
        Tree(tmp_path / "trees/1", source).hand_back(1)
    assert (root / "model.bin").read_text() == "weights"

    tree, _ = lay_out(source)
    assert (tree.hand_back(1), tree.hand_back(1), os.listdir(tmp_path / "trees")) == (HandBack(), HandBack(), [])


def test_a_tree_that_is_deleted_under_its_run_is_named(project, lay_out, tmp_path):
    tree, root = lay_out(snapshot(project))
    shutil.rmtree(tmp_path / "trees")
    with pytest.raises(DamagedTree, match=f"{root} is gone"):
        tree.hand_back(1, was_built=True)


@pytest.mark.parametrize("remnant", [b"", b"pri", bytes(9)])
def test_a_frozen_file_that_lost_its_content_never_replaces_the_users(project, lay_out, remnant):
    tree, root = lay_out(snapshot(project))
    (root / "train.py").write_bytes(remnant)
    (warning,) = tree.hand_back(1).warnings
    assert "train.run1.py" in warning
    assert (project / "train.py").read_text() == FILES["train.py"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-4],
        lambda data: data[:40] + bytes(20) + data[60:],
        lambda data: data[:-8] + bytes(4) + data[-4:],
    ],
    ids=["missing", "halved", "cut at its end", "zeroed", "with another checksum"],
)
def test_a_damaged_archive_is_named_and_leaves_nothing(project, lay_out, tmp_path, damage):
    source = snapshot(project)
    archive = base64.b64encode(damage(base64.b64decode(source.archive))).decode()
    with pytest.raises(DamagedTree, match=r"its snapshot is (missing|damaged)"):
        lay_out(replace(source, archive=archive))
    assert list(tmp_path.glob("trees/*")) == []


def test_an_installers_damaged_note_does_not_stop_a_snapshot(project, tmp_path):
    notes = {"cut": "{", "odd": "[]", "whole": json.dumps({"url": "file:///lib", "dir_info": {"editable": True}})}
    for name, text in notes.items():
        directory = tmp_path / f"venv/lib/python3.11/site-packages/{name}-1.dist-info"
        directory.mkdir(parents=True)
        (directory / "direct_url.json").write_text(text)
    (warning,) = freeze(RunSpec([f"{tmp_path}/venv/bin/python"], cwd=str(project)), {}).warnings
    assert "elsewhere: whole (" in warning
