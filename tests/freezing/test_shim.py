"""What the shim makes of a freeze."""

import os
import threading
from unittest import mock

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


@pytest.mark.parametrize(("paused_s", "has_stalled"), [(0, True), (4500, False)])
def test_frozen_time_does_not_count_towards_a_stall(tmp_path, paused_s, has_stalled):
    path, log, notes = str(tmp_path / "record"), tmp_path / "log", {}
    log.touch()
    rules = StopRules(None, 30, None, None, None, stall=(1000, str(log), ([], [], str(tmp_path), None)))
    watchdog = Watchdog(rules, path, 0, notes.update, list, list, list)

    def look_until_scanned():
        for _ in range(2):
            before = set(threading.enumerate())
            watchdog.step(should_stop=False)
            for scan in set(threading.enumerate()) - before:
                scan.join()

    with mock.patch.object(procs, "uptime", return_value=100) as uptime:
        look_until_scanned()
        with journal.locked(path) as steps:
            steps.write(Entry(paused_s=paused_s))
        uptime.return_value = 5000
        look_until_scanned()
    assert ("stalled" in notes) == has_stalled


def test_no_freeze_can_take_the_grace_of_a_run_whose_slurm_job_is_ending(tmp_path):
    path, notes = str(tmp_path / "record"), {}
    rules = StopRules(None, 3600, None, None, None, deadline=procs.uptime() + 1800)
    Watchdog(rules, path, procs.uptime(), notes.update, list, list, list).step(should_stop=False)
    assert notes["cut_off"]
    assert journal.read(path).step is Step.ENDING


def test_a_run_that_is_lost_or_abandoned_is_ended(tmp_path):
    assert notes_after(Entry(Step.LOST, why="no room"), tmp_path)["lost_to_freezing"] == "no room"
    assert notes_after(Entry(Step.ABANDONED), tmp_path, should_stop=True)["was_told_to_stop"]


def test_a_frozen_run_holds_no_gpus_lock_and_a_freeze_that_the_store_has_lost_is_undone(cuda, freezer, queue):
    queue.up(0)
    run_id = queue.post(TRAIN, freezable=True)
    eventually(lambda: "step 2" in queue.log(run_id))
    ((path, facts),) = record.read_all(Home(queue.home))
    index = queue.run(run_id)["gpus"][0]
    holders = [psutil.Process(pid) for pid in (facts.shim[0], queue.gpus()[index]["worker_pid"])]

    def hold_lock():
        return [any("gpuq-GPU-" in file.path for file in each.open_files()) for each in holders]

    queue.client.freeze(run_id)
    eventually(lambda: hold_lock() == [False, False])
    queue.client.thaw(run_id)
    queue.until(run_id, lambda run: not run["reason_code"])
    eventually(lambda: hold_lock() == [True, True])

    eventually(lambda: freezer("freeze", root=facts.command[0], record=str(path), gpu=index).get("step") == "frozen")
    eventually(lambda: journal.read(str(path)).step is Step.RUNNING)
    queue.client.cancel(run_id)
    queue.ended(run_id)
    assert queue.log(run_id).endswith("whole\n")
    eventually(lambda: not list(path.parent.iterdir()))
