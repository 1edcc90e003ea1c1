"""What the shim makes of a freeze."""

import os
import signal

import psutil
import pytest

from gpuq.attempt import record
from gpuq.attempt.freezing import journal
from gpuq.attempt.freezing.journal import Entry, Step
from gpuq.attempt.watchdog import StopRules, Watchdog
from gpuq.base.settings import Home
from gpuq.linux import procs
from tests.support.cuda import TRAIN
from tests.support.queue import eventually


def notes_after(entry, directory, *, began_s_ago=0, should_stop=False):
    """What a watchdog with a limit of an hour notes when the journal ends with the entry, and is then deleted."""
    path, notes = str(directory / "record"), {}
    with journal.locked(path) as steps:
        steps.write(entry)
    began = procs.uptime() - began_s_ago
    watchdog = Watchdog(StopRules(3600, 30, None, None, None), path, began, notes.update, list, list, list)
    watchdog.step(should_stop=should_stop)
    os.unlink(journal.path_of(path))
    watchdog.step(should_stop=should_stop)
    return notes


@pytest.mark.parametrize(
    ("entry", "is_over"),
    [
        (Entry(), True),
        (Entry(paused_s=1300), True),
        (Entry(paused_s=1500), False),
        (Entry(Step.FROZEN, paused_at=1), False),
        (Entry(Step.RESTORING, paused_at=1), False),
    ],
)
def test_frozen_time_does_not_count_towards_the_time_limit(tmp_path, entry, is_over):
    assert ("timed_out" in notes_after(entry, tmp_path, began_s_ago=5000)) == is_over


def test_a_run_that_is_lost_or_abandoned_is_ended(tmp_path):
    assert notes_after(Entry(Step.LOST, why="no room"), tmp_path)["lost_to_freezing"] == "no room"
    assert notes_after(Entry(Step.ABANDONED), tmp_path, should_stop=True)["was_told_to_stop"]


def test_the_shim_gives_up_the_gpus_lock_for_a_freeze_and_keeps_a_stop_for_the_thaw(cuda, freezer, queue):
    queue.up(0)
    run_id = queue.post(TRAIN)
    eventually(lambda: "step 2" in queue.log(run_id))
    ((path, facts),) = record.read_all(Home(queue.home))
    shim = psutil.Process(facts.shim[0])
    attempt = {"root": facts.command[0], "record": str(path), "gpu": queue.run(run_id)["gpus"][0]}

    def holds_lock():
        return any(file.path.endswith(".lock") for file in shim.open_files())

    for is_stopped in False, True:
        eventually(holds_lock)
        assert freezer("freeze", **attempt)["step"] == "frozen"
        if is_stopped:
            shim.send_signal(signal.SIGUSR1)
        eventually(lambda: not holds_lock())
        assert psutil.Process(facts.command[0]).status() == psutil.STATUS_STOPPED
        assert freezer("thaw", **attempt)["step"] == "running"
    queue.ended(run_id)
    assert queue.log(run_id).endswith("whole\n")
    eventually(lambda: not list(path.parent.iterdir()))
