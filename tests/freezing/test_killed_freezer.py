"""Whoever comes after a freezer that was killed finishes or undoes its work."""

import itertools
import os
import signal

import psutil
import pytest

from tests.support.queue import eventually


def recovered(run):
    """The process that calls the driver keeps the journal's lock until it has ended."""
    return eventually(lambda: run("recover").get("step"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("verb", "has_gpu", "steps"),
    [
        ("freeze", True, {"running", "locking", "checkpointing", "suspending", "frozen"}),
        ("thaw", True, {"frozen", "waking", "restoring", "resuming", "running"}),
        ("freeze", False, {"running", "suspending", "frozen"}),
        ("thaw", False, {"frozen", "resuming", "running"}),
    ],
)
def test_no_step_is_lost_wherever_the_freezer_is_killed(start, machine, verb, has_gpu, steps):
    ticks = ["sh", "-c", "sleep 600 & while :; do echo tick; sleep 0.02; done"]
    run = start("--workers", 1) if has_gpu else start(command=ticks)
    listing, killed_at = machine.directory / "processes" / f"{run.pid}-0", set()
    for point in itertools.count(1):
        assert "step" in run("thaw" if verb == "freeze" else "freeze")
        if "killed" not in (answer := run(verb, die_at=point)):
            break
        killed_at.add(run.step)
        if recovered(run) == "frozen":
            assert {each.status() for each in run.processes()} <= {psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE}
            assert not listing.exists()
        else:
            assert run.goes_on()
            assert listing.exists() == has_gpu
    assert "step" in answer
    assert killed_at == steps
    run("thaw")
    assert run.ends_whole() if has_gpu else run.goes_on()


@pytest.mark.parametrize(
    ("call", "end"), [("Lock", "running"), ("Checkpoint", "frozen"), ("Restore", "running"), ("Unlock", "running")]
)
def test_a_call_outlasts_its_freezer_and_is_waited_for(start, cuda, freezer, call, end):
    run = start()
    if is_thaw := call in ("Restore", "Unlock"):
        run("freeze")
    cuda.set(**{f"hang_{call}": 1})
    pid = run.begin("thaw" if is_thaw else "freeze")
    eventually(lambda: call in cuda.calls())
    os.kill(pid, signal.SIGKILL)
    assert freezer.answer() == {"killed": True}
    assert run("recover")["why"] == "a freeze or thaw of it is still under way"
    cuda.set(**{f"hang_{call}": 0})
    assert recovered(run) == end
    run("thaw")
    assert run.ends_whole()
