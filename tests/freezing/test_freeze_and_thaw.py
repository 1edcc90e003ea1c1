"""Freezing real processes, against the stand-in for libcuda."""

import os
import shlex
import signal

import psutil
import pytest

from gpuq.attempt.freezing import journal
from tests.support.cuda import TRAIN, build_cuda_stand_in
from tests.support.queue import eventually

MIB = 2**20
TICKS = "while :; do echo tick; sleep 0.02; done"
DRIVER, CHECKS = "gpuq.devices.checkpoint.driver", "gpuq.attempt.freezing.checks"


def listed(machine):
    """The MiB that NVML lists for each pid."""
    lines = (path.read_text().split() for path in (machine.directory / "processes").glob("[0-9]*"))
    return {int(pid): int(mib) for _, pid, mib, *_ in lines}


def test_a_training_with_data_loaders_lends_its_gpu_twice_and_loses_no_step(start, machine, cuda):
    machine.set(0, total=100)
    run = start("--mib", 64, "--workers", 2)
    size_mib, before = listed(machine)[run.pid], psutil.Process(run.pid).memory_info().rss
    for _ in range(2):
        assert run("freeze")["size_mib"] == size_mib
        assert run("freeze")["step"] == "frozen"
        assert run.stopped() == [True] * 3
        assert run.pid not in listed(machine)
        assert psutil.Process(run.pid).memory_info().rss - before > 64 * MIB
        lines = run.lines()
        assert start("--mib", 90).ends_whole()
        assert run.lines() == lines

        assert run("thaw")["step"] == run("thaw")["step"] == "running"
        assert listed(machine)[run.pid] == size_mib
        assert psutil.Process(run.pid).memory_info().rss - before < 8 * MIB
        assert run.goes_on()
    assert cuda.calls() == ["Lock", "Checkpoint", "Restore", "Unlock"] * 2
    assert journal.read(run.record).paused_s > 0
    assert run.ends_whole()


def test_a_run_with_no_gpu_process_freezes_on_a_host_that_can_not_freeze_gpus(start):
    """It forks all the time, and its shell has job control, so it would notice a child that was stopped first."""
    run = start(command=["bash", "-c", f"set -m; sleep 600 & sh -c '{TICKS}'; echo noticed"])
    sleeper = next(each for each in run.processes() if each.cmdline() == ["sleep", "600"])
    sleeper.suspend()
    eventually(lambda: sleeper.status() == psutil.STATUS_STOPPED)
    for _ in range(5):
        assert run("freeze", host={"why_not": "no driver"})["step"] == "frozen"
        assert {each.status() for each in run.processes()} <= {psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE}
        assert run("thaw")["step"] == "running"
        assert run.goes_on()
    assert sleeper.status() == psutil.STATUS_STOPPED
    assert "noticed" not in run.lines()


def test_what_is_not_known_to_work_is_refused_before_anything_is_touched(start, machine, cuda, tmp_path):
    run = start()

    def obstacle(attempt=run, **options):
        answer = attempt("freeze", **options)
        assert answer["error"] == "NotFreezable"
        assert os.path.getsize(journal.path_of(attempt.record)) == 0
        return answer["obstacle"]

    assert obstacle(host={"why_not": "its driver is too old"}) == "host"
    assert obstacle(is_mps_client=True) == "mps"
    assert obstacle(gpu="1") == "other_gpu"
    assert obstacle(booked_mib=5) == "host_memory"
    assert obstacle(constants={f"{CHECKS}.HOST_RESERVE_MIB": 2**30}) == "host_memory"
    for fault in "no_memory", "no_processes", "no_process_memory", "list_error":
        machine.set(0, **{fault: 999})
        assert obstacle() == "unknown_memory", fault
        machine.set(0, **{fault: 0})
    for kind, expected in ("M", "mps"), ("G", "graphics"), ("U", "unknown_memory"):
        machine.put_process(0, run.pid, 13, kind)
        assert obstacle() == expected
    machine.put_process(0, run.pid, 13)
    run.process.send_signal(signal.SIGSTOP)
    eventually(lambda: all(run.stopped()))
    assert obstacle() == "suspended"
    run.process.send_signal(signal.SIGCONT)
    assert obstacle(start("--managed")) == "managed_memory"
    two = start(command=["sh", "-c", f"{shlex.join(TRAIN)} >other & exec {shlex.join(TRAIN)}"])
    eventually(lambda: sum(each.pid in listed(machine) for each in two.processes()) == 2)
    assert obstacle(two) == "several_processes"
    cuda.use(build_cuda_stand_in(tmp_path, is_old=True))
    assert obstacle() == "driver"
    machine.split(0, "1g.5gb")
    machine.put_process("0:0", run.pid, 13)
    assert obstacle(gpu="0:0") == "mig"

    assert cuda.calls() == []
    assert run.ends_whole()


def test_a_thaw_is_tried_only_on_evidence_of_room(start, machine, cuda):
    run = start()
    assert run("freeze")["room_mib"] == {machine.uuid(0): 13 + 256}

    def why_not(**options):
        answer = run("thaw", **options)
        assert (answer["error"], run.step, run.stopped()) == ("NotThawed", "frozen", [True])
        return answer["why"]

    assert "only go on where it was" in why_not(gpu="1")
    for fault, value in ("no_memory", 1), ("no_processes", 1), ("list_error", 999), ("mode", 2), ("unlisted", 1000):
        machine.set(0, **{fault: value})
        assert "GPU 0" in why_not()
        machine.set(0, **{fault: 0})
    machine.put_process(0, os.getpid(), 1900)
    assert why_not(is_exclusive=False) == "GPU 0 has 148 MiB free, and 269 MiB are needed"
    machine.put_process(0, os.getpid(), 100)
    assert why_not() == f"process {os.getpid()} computes on GPU 0"
    assert "Restore" not in cuda.calls()
    assert run("thaw", is_exclusive=False)["step"] == "running"
    assert run.ends_whole()


def test_room_that_goes_while_the_driver_starts_is_noticed(start, machine, cuda, freezer):
    run = start()
    run("freeze")
    cuda.set(hang_Init=1)
    thawing = psutil.Process(run.begin("thaw"))
    eventually(thawing.children)
    machine.set(0, unlisted=2048)
    cuda.set(hang_Init=0)
    assert freezer.answer()["error"] == "NotThawed"
    assert (run.step, run.stopped()) == ("frozen", [True])
    machine.set(0, unlisted=0)
    run("thaw")
    assert run.ends_whole()


def test_a_restore_without_room_is_final(start, machine, cuda, freezer):
    """No reading can rule out a stranger who comes during the call itself."""
    run = start()
    run("freeze")
    cuda.set(hang_Restore=1)
    run.begin("thaw")
    eventually(lambda: "Restore" in cuda.calls())
    machine.set(0, unlisted=2048)
    cuda.set(hang_Restore=0)
    answer = freezer.answer()
    assert answer["error"] == "Lost"
    assert "CUDA_ERROR_OUT_OF_MEMORY" in answer["why"]
    machine.set(0, unlisted=0)
    assert run("thaw") == run("recover") == answer


def test_a_call_that_fails_leaves_the_run_as_it_was(start, cuda):
    run = start("--workers", 1)
    quick = {f"{DRIVER}.LOCK_S": 0.05, "gpuq.devices.checkpoint.proof.LEAVE_S": 0}
    faults = {"busy": "gpu_busy", "stay": "still_on_gpu"} | dict.fromkeys(
        ("error_Init", "error_GetState", "error_Lock", "error_Checkpoint"), "driver"
    )
    for fault, obstacle in faults.items():
        cuda.set(**{fault: 801})
        assert run("freeze", constants=quick)["obstacle"] == obstacle
        cuda.set(**{fault: 0})
        assert run.step == "running"
        assert run.goes_on()
    run("freeze")
    for fault in "error_Init", "error_Restore":
        cuda.set(**{fault: 801})
        assert run("thaw")["error"] == "NotThawed"
        assert (run.step, run.stopped()) == ("frozen", [True, True])
        cuda.set(**{fault: 0})
    run("thaw")
    assert run.ends_whole()


def test_a_process_that_the_driver_has_broken_is_lost(start, cuda):
    run = start()
    cuda.set(fail_Checkpoint=304)
    assert run("freeze")["why"] == "the driver failed while it was checkpointing"
    assert run.step == "lost"


def test_a_run_that_can_not_be_unlocked_can_still_be_given_up(start, cuda):
    run = start()
    cuda.set(error_Checkpoint=801, error_Unlock=801)
    assert run("freeze")["error"] == run("recover")["error"] == "Unsettled"
    assert run("abandon")["why"] == "it was stuck while checkpointing"


def test_a_run_that_grows_past_its_booking_before_it_is_locked_is_unlocked_again(start, machine, cuda, freezer):
    run = start()
    cuda.set(hang_Lock=1)
    run.begin("freeze", booked_mib=100)
    eventually(cuda.calls)
    machine.put_process(0, run.pid, 101)
    cuda.set(hang_Lock=0)
    assert freezer.answer()["obstacle"] == "host_memory"
    assert cuda.calls() == ["Lock", "Unlock"]
    assert run.ends_whole()


@pytest.mark.parametrize(("call", "end"), [("Checkpoint", "frozen"), ("Restore", "running")])
def test_a_call_that_hangs_keeps_the_gpu_until_it_is_over(start, cuda, call, end):
    run = start()
    if call == "Restore":
        run("freeze")
    cuda.set(**{f"hang_{call}": 1})
    answer = run("thaw" if call == "Restore" else "freeze", constants={f"{DRIVER}.CALL_S": 1})
    assert (answer["error"], answer["why"]) == ("Unsettled", "the driver did not answer GetState in 1 s")
    assert journal.read(run.record).holds_gpus
    cuda.set(**{f"hang_{call}": 0})
    assert run("recover")["step"] == end
    run("thaw")
    assert run.ends_whole()


def test_a_frozen_run_whose_gpu_process_was_killed_goes_on_to_its_end(start):
    run = start(command=["sh", "-c", f"{shlex.join(TRAIN)}; exit 7"])
    os.kill(run("freeze")["gpu_process"][0], signal.SIGKILL)
    eventually(lambda: run.processes()[1].status() == psutil.STATUS_ZOMBIE)
    assert run("thaw")["step"] == "running"
    assert run.process.wait(60) == 7


def test_a_run_that_is_being_stopped_is_not_frozen_and_a_frozen_one_is_not_stopped(start):
    run = start()
    run("freeze")
    assert not journal.begin_ending(run.record)
    run("thaw")
    assert journal.begin_ending(run.record)
    assert run("freeze")["obstacle"] == "ending"
    assert run.ends_whole()


def test_on_a_full_disk_nothing_is_touched(start, cuda):
    run = start()
    os.symlink("/dev/full", journal.path_of(run.record))
    assert "No space left" in run("freeze")["why"]
    assert cuda.calls() == []
    assert run.ends_whole()
