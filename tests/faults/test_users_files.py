"""The user's own files, when their disk is full or hangs."""

import contextlib
import fcntl
import os
import signal

import pytest

from tests.support.disk import CannotMount, SmallDisk
from tests.support.queue import eventually, kill

SAVE = "head -c 2000000 /dev/zero > saving && mv saving best.pt && echo done > log.txt"


@pytest.fixture
def disk(queue):
    try:
        mounted = SmallDisk(queue.work / "project", 8)
    except CannotMount as error:
        pytest.skip(str(error))
    (mounted.path / "train.py").write_text("code")
    (mounted.path / "best.pt").write_text("old")
    yield mounted
    queue.close()
    mounted.close()


def test_a_run_whose_files_do_not_fit_fails_and_both_checkpoints_are_whole(queue, disk):
    disk.fill(leave_bytes=2**20)
    (run,) = queue.up().submit("--snapshot", "--retries", 2, "--shell", SAVE, cwd=disk.path)
    dependant = queue.post(["true"], after=[run])
    queue.cli("wait", run, status=1)

    failed = queue.run(run)
    (kept,) = queue.home.glob("trees/*/tree/project")
    assert (failed["reason_code"], failed["exit_code"], failed["attempt"]) == ("files_not_returned", 0, 1)
    assert f"(No space left on device). It is kept on its host, as 2 files in {kept}" in failed["reason"]
    assert {path.name: path.stat().st_size for path in kept.iterdir()} == {"best.pt": 2_000_000, "log.txt": 5}
    assert sorted(os.listdir(disk.path)) == [".filler", "best.pt", "train.py"]
    assert (disk.path / "best.pt").read_text() == "old"
    assert (queue.ended(dependant)["reason_code"], queue.run(dependant)["attempt"]) == ("dependency_failed", 0)
    assert "could not be moved" in queue.cli("report").stdout

    queue.cli("rm", run)
    assert (kept / "best.pt").exists()


def test_a_run_does_not_start_again_without_what_it_saved(queue, disk):
    disk.fill()
    line = f'[ "$GPUQ_ATTEMPT" = 2 ] || {{ {SAVE}; exit 3; }}'
    (run,) = queue.up().submit("--snapshot", "--retries", 1, "--shell", line, cwd=disk.path)
    held = queue.until(run, "held")
    assert (held["reason_code"], held["attempts"][0]["exit_code"]) == ("unreturned_files", 3)
    assert "No space left on device" in held["warnings"][0]
    queue.cli("release", run)
    queue.until(run, "completed")


@contextlib.contextmanager
def hanging(path):
    """Whoever opens the file waits, for the 45 s that Linux gives the holder of a lease."""
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with path.open("r+") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield
    signal.signal(signal.SIGIO, before)


@pytest.mark.parametrize("has_worker", [True, False])
def test_a_gpu_is_free_while_moving_files_back_hangs(queue, has_worker):
    (queue.work / "notes.yaml").write_text("old")
    queue.env["GPUQ_HOST_MEMORY"] = "4G"
    line = f"echo new > notes.yaml; {' '.join(queue.gated())}"
    (slow,) = queue.up().submit("--snapshot", "--mem", "3G", "--shell", line)
    beside, dependant = queue.post(queue.gated(), gpus=0), queue.post(["true"], after=[slow])
    following = queue.post(["true"], mem="3G")
    queue.started(slow)
    queue.started(beside)
    with hanging(queue.work / "notes.yaml"):
        if not has_worker:
            kill(queue.gpus()["0"]["worker_pid"])
        queue.open_gate(slow)
        if not has_worker:
            eventually(lambda: "moved back" in (queue.run(slow)["reason"] or ""))
            queue.cli("cancel", beside)
            queue.until(beside, "cancelled")
            queue.cli("up")
        queue.until(following, "completed")
        returning = queue.run(slow)
        assert (returning["state"], returning["reason_code"]) == ("running", "returning_files")
        assert queue.run(dependant)["state"] == "staged"

    ended = queue.until(slow, "completed")
    assert (ended["gpus"], ended["elapsed_s"]) == (["0"], pytest.approx(returning["elapsed_s"], abs=0.01))
    assert (queue.work / "notes.yaml").read_text() == "new\n"
    queue.until(dependant, "completed")
