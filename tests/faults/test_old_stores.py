"""Each directory of stores/ was written by a released format. It is never changed, and must always open."""

import json
import shutil
from pathlib import Path

import pytest

from gpuq.store.connection import FORMAT

STORES = Path(__file__).with_name("stores")


def is_within(old, new):
    """Later versions may add fields."""
    if isinstance(old, dict):
        return all(is_within(value, new[name]) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_an_old_store_opens_whole_and_its_backlog_runs(make_queue, machine, version):
    queue = make_queue(machine, GPUQ_HOST="node1")
    shutil.copytree(STORES / str(version) / "home", queue.home)
    (queue.home / "id").symlink_to((STORES / str(version) / "home-id").read_text())
    for old in json.loads((STORES / str(version) / "runs.json").read_text()):
        assert is_within(old, queue.run(old["id"])), queue.run(old["id"])
    assert queue.cli("logs", 1, "--raw", text=False).stdout == b"a b\ncaf\xc3\xa9 \xff\n"
    assert queue.log(2) == "ValueError: attempt 1\nValueError: attempt 2\n"
    assert "rebooted" in queue.ended(3)["reason"]

    queue.up().cli("release", "--state", "held")
    queue.cli("wait", "4-8")
    assert [queue.log(run) for run in range(4, 9)] == [
        "<007>|--y|1.10|",
        "<a b>|--y|1.10|",
        "value\n",
        "frozen\n",
        "job 8\n",
    ]
    assert queue.post(["true"]) == 10
