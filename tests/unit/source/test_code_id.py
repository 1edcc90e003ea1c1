"""Which changes give a directory's code another id, with real git."""

import shutil

import pytest

from gpuq.model import StoredSource
from gpuq.source import stamp
from gpuq.source.snapshot import freeze
from gpuq.source.state import inspect
from gpuq.source.version import submitted_version
from gpuq.wire.requests import RunSpec
from tests.unit.source.test_source import commit, git

CODE = {
    "train.py": "print(1)\n",
    "config.yaml": "lr: 1\n",
    "configs/a.yaml": "lr: 2\n",
    "src/model.py": "layers = 2\n",
    "src/losses/__init__.py": "",
    "src/losses/dice.py": "smooth = 1\n",
    "src/large.py": "#" * 2**21,
}
NO_CODE = {
    "README": "notes",
    "README.md": "notes",
    "results.csv": "loss",
    "data/train.json": "[]",
    "out/1/config.yaml": "lr: 3",
    "out/1/model.pt": "weights",
}
SAVED_BY_RUNS = {
    "config.json": "{}",
    "outputs/1/train.py": "print('of an older version')\n",
    "wandb/run-1/files/code/train.py": "print(0)\n",
    "exp/train.py": CODE["train.py"],
    "exp/src/losses/__init__.py": "",
    "exp/src/losses/dice.py": CODE["src/losses/dice.py"],
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def code_id(root):
    return submitted_version(inspect(root)).id


@pytest.fixture(params=["outside git", "untracked", "committed"])
def project(request, tmp_path):
    write(tmp_path, CODE)
    if request.param != "outside git":
        git(tmp_path, "init", "-q")
    if request.param == "committed":
        commit(tmp_path)
    return tmp_path


def test_equal_code_has_one_id_frozen_or_not_committed_or_not(project):
    before = code_id(project)
    assert len(before) == 8
    assert submitted_version(freeze(RunSpec(["true"], cwd=str(project)), {"PATH": ""})).id == before
    write(project, NO_CODE)
    git(project, "init", "-q")
    commit(project)
    assert code_id(project) == before


def test_data_and_what_runs_write_leave_the_id(project):
    before = code_id(project)
    write(project, NO_CODE | SAVED_BY_RUNS)
    assert code_id(project) == before


def test_each_change_of_code_changes_the_id_and_undoing_it_brings_it_back(project):
    before = code_id(project)
    for name, text in CODE.items():
        write(project, {name: f"{text}#"})
        assert code_id(project) != before, name
        write(project, {name: text})
    assert code_id(project) == before


def test_edits_inside_a_submodule_differ(tmp_path):
    write(tmp_path / "library", {"a.py": "1"})
    for root in (tmp_path / "library", tmp_path):
        git(root, "init", "-q")
        commit(root)
    ids = {code_id(tmp_path)}
    for text in "23":
        write(tmp_path / "library", {"a.py": text})
        ids.add(code_id(tmp_path))
    assert len(ids) == 3


@pytest.mark.parametrize("digest", ["", "\x1b[2J", '{"code":[1],"uncommitted":null}'])
def test_a_digest_that_gpuq_did_not_make_is_no_id(digest):
    assert submitted_version(StoredSource("/", digest)).id is None


def test_a_stamp_follows_code_and_commits_and_not_outputs(tmp_path, monkeypatch):
    write(tmp_path, CODE | {"out/1": ""})
    git(tmp_path, "init", "-q")
    assert stamp.stamp_of(tmp_path, CODE) is None  # the files are too new
    monkeypatch.setattr(stamp, "SETTLED_S", -1)
    stamps = [stamp.stamp_of(tmp_path, CODE)]
    write(tmp_path, {"out/2": "", "results.csv": ""})
    assert stamp.stamp_of(tmp_path, CODE) == stamps[0]
    for change in (
        lambda: commit(tmp_path),
        lambda: write(tmp_path, {"train.py": "print(2)\n"}),
        lambda: write(tmp_path, {"src/new.py": ""}),
        lambda: (tmp_path / "config.yaml").unlink(),
        lambda: shutil.rmtree(tmp_path / ".git"),
    ):
        change()
        stamps.append(stamp.stamp_of(tmp_path, CODE))
    assert len(set(stamps) - {None}) == 6
