"""Moving a snapshot's files back: whatever fails and whenever, each name has the old file or the new one, whole."""

import errno
import itertools
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest

from gpuq.source.inspection import Snapshot
from gpuq.source.snapshot import freeze
from gpuq.source.tree import Tree
from gpuq.wire.requests import RunSpec

OLD = {
    "train.py": "code",
    "best.pt": "old best",
    "last.pt": "old last",
    "notes.yaml": "old notes",
    "latest": "old best",
}
NEW = {
    **OLD,
    "best.pt": "new best",
    "previous.pt": "old best",
    "last.pt": "new last",
    "notes.yaml": "new notes",
    "out/new.txt": "new",
    "latest": "new last",
}
STEPS = {"open", "os.link", "os.rename", "os.remove", "os.mkdir", "os.symlink", "os.chmod", "os.utime"}
KILLED, FAILED = 9, 8


@pytest.fixture(params=["one disk", "two disks"])
def trees(request, tmp_path):
    with tempfile.TemporaryDirectory(dir=tmp_path if request.param == "one disk" else "/dev/shm") as directory:
        yield Path(directory)


def after_a_tick(path):
    """Files' times are coarse: returns once a new file would be younger than this one."""
    probe = path.with_name("probe")
    while probe.touch() or probe.stat().st_ctime_ns <= path.lstat().st_ctime_ns:
        pass
    probe.unlink()


def lay_out(project, trees):
    shutil.rmtree(project, ignore_errors=True)
    (project / "data").mkdir(parents=True)
    for name in ("train.py", "best.pt", "last.pt", "notes.yaml"):
        (project / name).write_text(OLD[name])
    (project / "latest").symlink_to("best.pt")
    after_a_tick(project / "latest")
    source = freeze(RunSpec(["true"], cwd=str(project)), {"PATH": ""})
    tree = Tree(trees / "1", source)
    tree.build(source.archive, source.root)
    return tree, source


def save(path, text):
    path.with_name("saving").write_text(text)
    path.with_name("saving").replace(path)


def train(root):
    (root / "best.pt").rename(root / "previous.pt")
    (root / "out").mkdir()
    for name in ("best.pt", "last.pt", "notes.yaml", "out/new.txt"):
        save(root / name, NEW[name])
    (root / "latest").unlink()
    (root / "latest").symlink_to("last.pt")


def contents(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def interrupted(action, step, fault):
    """Runs `action` in a process that meets the fault before its file operation of that number."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    counter, status = itertools.count(), 1

    def hook(event, _):
        if event in STEPS and next(counter) == step:
            fault()

    try:
        sys.addaudithook(hook)
        action()
        status = FAILED if next(counter) > step else 0
    finally:
        os._exit(status)


def assert_all_whole(project):
    found = {name: text for name, text in contents(project).items() if ".gpuq-" not in name and name != "latest"}
    assert found.keys() >= OLD.keys() - {"latest"}
    assert all(text in (OLD.get(name), NEW[name]) for name, text in found.items()), found
    assert "old best" in found.values()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_cuts_nothing_and_the_next_try_finishes(tmp_path, trees):
    project = tmp_path / "work/project"
    for step in itertools.count():
        tree, source = lay_out(project, trees)
        train(tree.root)
        status = interrupted(lambda tree=tree: tree.hand_back(1), step, lambda: os._exit(KILLED))
        assert_all_whole(project)
        assert Tree(trees / "1", source).hand_back(1).failure is None
        (project / "previous.run1.pt").unlink(missing_ok=True)  # the second try may back best.pt up once more
        assert (contents(project), os.listdir(trees)) == (NEW, [])
        if status != KILLED:
            break
    assert (status, step > 30) == (0, True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_full_disk_at_any_step_loses_neither_the_old_files_nor_the_new(tmp_path, trees):
    def no_space():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    project, failures = tmp_path / "work/project", 0
    for step in itertools.count(1):  # the first reads the manifest
        tree, _ = lay_out(project, trees)
        train(tree.root)
        said = tmp_path / "said"
        said.unlink(missing_ok=True)
        descriptor = os.open(said, os.O_WRONLY | os.O_CREAT)

        def hand_back(tree=tree, descriptor=descriptor):
            os.write(descriptor, (tree.hand_back(1).failure or "").encode())

        status = interrupted(hand_back, step, no_space)
        os.close(descriptor)
        assert status in (0, FAILED)
        assert_all_whole(project)
        if failure := said.read_text():
            failures += 1
            assert str(tree.root) in failure
            assert contents(tree.root).items() >= {name: NEW[name] for name in ("best.pt", "out/new.txt")}.items()
        else:
            assert contents(project).items() >= NEW.items()
        if status == 0:
            break
    assert failures > 10


def test_a_directory_that_has_gone_fails_the_hand_back_and_only_the_outputs_are_kept(tmp_path, trees):
    tree, _ = lay_out(project := tmp_path / "work/project", trees)
    save(tree.root / "best.pt", "new best")
    shutil.rmtree(project)
    assert f"(the directory is gone). It is kept on its host, as 1 file in {tree.root}" in tree.hand_back(1).failure
    assert os.listdir(tree.root) == ["best.pt"]


def test_a_file_that_came_by_a_rename_meanwhile_is_not_replaced(tmp_path, trees):
    tree, _ = lay_out(project := tmp_path / "work/project", trees)
    (project / "last.pt").replace(project / "best.pt")
    save(tree.root / "best.pt", "new best")
    assert "best.run1.pt" in tree.hand_back(1).warnings[0]
    assert [(project / name).read_text() for name in ("best.pt", "best.run1.pt")] == ["old last", "new best"]


def test_a_file_that_changed_after_the_clock_stepped_back_is_not_replaced(tmp_path, trees):
    tree, _ = lay_out(project := tmp_path / "work/project", trees)
    os.utime(trees / "1/manifest.json", (time.time() + 3600,) * 2)
    (project / "best.pt").write_text("the user's")
    save(tree.root / "best.pt", "new best")
    tree.hand_back(1, age_s=60)
    assert (project / "best.pt").read_text() == "the user's"


def test_a_directory_that_the_run_moved_aside_keeps_its_files(tmp_path, trees):
    tree, source = lay_out(project := tmp_path / "work/project", trees)
    (project / "data/best.pt").write_text("old best")
    after_a_tick(project / "data/best.pt")
    tree.build(source.archive, source.root)
    (tree.root / "data").rename(tree.root / "data.old")
    (tree.root / "data").mkdir()
    save(tree.root / "data/best.pt", "new best")
    tree.hand_back(1)
    assert contents(project / "data.old") == {"best.pt": "old best", "best.run1.pt": "new best"}


@pytest.mark.parametrize(("has_completed", "expected"), [(True, "new"), (False, "old best")])
def test_a_much_smaller_file_replaces_the_users_only_if_the_run_completed(tmp_path, trees, has_completed, expected):
    tree, _ = lay_out(project := tmp_path / "work/project", trees)
    save(tree.root / "best.pt", "new")
    save(tree.root / "last.pt", "new last")
    tree.hand_back(1, has_completed=has_completed)
    assert [(project / name).read_text() for name in ("best.pt", "last.pt")] == [expected, "new last"]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_checkout_that_is_killed_shows_no_cut_file(tmp_path):
    _, source = lay_out(tmp_path / "work/project", tmp_path / "trees")
    snapshot = Snapshot(source.root, None, source.archive)
    for step in itertools.count():
        directory = tmp_path / f"checkout-{step}"
        status = interrupted(lambda to=directory: snapshot.write_to(to), step, lambda: os._exit(KILLED))
        shown = {name: text for name, text in contents(directory).items() if not name.startswith(".")}
        if not shown:
            snapshot.write_to(directory)
            assert contents(directory) == {"train.py": "code", "notes.yaml": "old notes"}
        assert shown.items() <= OLD.items()
        if status != KILLED:
            break
    assert (status, len(shown)) == (0, 2)
