"""Who gets a run's signal, and when: a watchdog over real processes."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from gpuq.attempt.watchdog import StopRules, Watchdog
from gpuq.linux import procs
from tests.support.queue import MARK, eventually

# Counts its signals, and takes a while to save. Its child inherits the handler, as a forked data loader does.
TRAINER = """
import os, signal, sys, time
def note(text):
    with open("events", "a") as file:
        print(text, file=file)
got = []
for number in signal.SIGTERM, signal.SIGUSR1:
    signal.signal(number, lambda number, _: got.append(signal.Signals(number).name))
if not (loader := os.fork()):
    with open("/proc/self/comm", "w") as name:
        name.write(os.environ.get("LOADER_NAME", "python"))
    open("ready", "w").close()
    while not got:
        time.sleep(0.01)
    os._exit(0)
while not got:
    time.sleep(0.01)
until = time.monotonic() + float(os.environ.get("SAVE_S", 0.3))
while time.monotonic() < until:
    pass
print("last words", flush=True)
note(f"saved on {' '.join(got)}" if os.waitpid(loader, os.WNOHANG) == (0, 0) else "lost its loader")
os.kill(loader, signal.SIGKILL)
"""
LAUNCHER = """
import os, signal, subprocess, sys
def handle(number, _):
    if "forwards" in sys.argv[1]:
        child.send_signal(number)
    if "leaves" in sys.argv[1]:
        os._exit(0)
for number in signal.SIGTERM, signal.SIGUSR1:
    signal.signal(number, handle)
child = subprocess.Popen(sys.argv[2:])
child.wait()
"""
PYTHON = f"{shlex.quote(sys.executable)} -S"
TRAIN, LAUNCH = f"{PYTHON} train.py", f"{PYTHON} launch.py"
SAVED = "saved on SIGTERM"


class Run:
    def __init__(self, directory, line, **variables):
        self.directory, self.detached, self.was_killed = directory, [], False
        (directory / "train.py").write_text(TRAINER)
        (directory / "launch.py").write_text(LAUNCHER)
        (directory / "events").touch()
        env = {**os.environ, MARK: str(directory), **variables}
        argv = ["env", "--default-signal", "bash", "-c", line]  # as under a shim
        self.command = subprocess.Popen(argv, cwd=directory, env=env, start_new_session=True)
        eventually((directory / "ready").exists)

    def processes(self):
        return [entry.process for entry in procs.table() if entry.session == self.command.pid and not entry.ended]

    def kill(self):
        self.was_killed = True
        procs.send(self.processes(), signal.SIGKILL)

    def detach(self, processes):
        self.detached += [procs.name(each.pid) for each in processes]

    def end(self, *, number=None, grace_s=120, is_warning=False, **rules):
        """Stops it or warns it, and returns what it did until it ended by itself."""
        rules = StopRules(600, grace_s, number, 599.999 if is_warning else None, None, **rules)
        record = str(self.directory / "record")
        watchdog = Watchdog(rules, record, procs.uptime() - 1, dict, self.processes, self.kill, self.detach)
        while self.processes():
            if self.command.poll() is not None:
                watchdog.command_has_ended()
            time.sleep(min(0.05, max(0, watchdog.step(should_stop=not is_warning) - procs.uptime())))
        self.command.wait()
        assert not self.was_killed
        return (self.directory / "events").read_text().splitlines()


@pytest.mark.parametrize(
    ("line", "events"),
    [
        (TRAIN, [SAVED]),
        (f"{TRAIN} && echo went on >> events", [SAVED]),
        (f"for seed in 1 2; do {TRAIN}; done", [SAVED]),
        (f"{TRAIN} | tee log; echo went on >> events", [SAVED]),
        (f"sh -c '{TRAIN}; echo went on >> events'; echo went on >> events", [SAVED]),
        (f"trap 'echo cleaned up >> events' EXIT; {TRAIN}; true", [SAVED, "cleaned up"]),
        (f"trap 'echo copied >> events; exit' TERM; {TRAIN}; true", [SAVED, "copied"]),
        (f"trap 'kill $!; wait' TERM; {TRAIN} & wait", [SAVED]),
        (f"trap 'kill $!; exit' TERM; {TRAIN} & wait", [SAVED]),
        (f"trap 'kill -USR1 $!; wait' TERM; {TRAIN} & wait", ["saved on SIGUSR1"]),
        (f"timeout 1h {TRAIN}", [SAVED]),
        (f"{LAUNCH} forwards-and-leaves {TRAIN}", [SAVED]),
        (f"{LAUNCH} leaves {TRAIN}", [SAVED]),
    ],
    ids=lambda value: value.replace(PYTHON, "python") if isinstance(value, str) else "",
)
def test_a_program_gets_the_signal_once_and_its_script_neither_cleans_up_early_nor_goes_on(scratch, line, events):
    assert Run(scratch, line).end() == events
    with contextlib.suppress(FileNotFoundError):
        assert (scratch / "log").read_text() == "last words\n"


def test_a_launcher_that_does_nothing_with_the_signal_is_passed(scratch):
    assert Run(scratch, f"{LAUNCH} waits {TRAIN}").end(grace_s=6) == [SAVED]


def test_a_slow_save_gets_no_second_signal_and_keeps_its_loader(scratch):
    assert Run(scratch, f"{LAUNCH} forwards {TRAIN}", SAVE_S="3").end(grace_s=6) == [SAVED]


@pytest.mark.parametrize("line", ["bash job.sh", "bash job.sh & wait"])
def test_a_trap_is_not_kept_waiting_by_a_program_that_handles_nothing(scratch, line):
    (scratch / "job.sh").write_text("trap 'echo copied >> events; exit' TERM; touch ready; sleep 600; true")
    run = Run(scratch, line)
    eventually(lambda: "sleep" in [procs.name(each.pid) for each in run.processes()])
    assert run.end() == ["copied"]
    assert run.detached == ["sleep"]


@pytest.mark.parametrize(
    ("line", "events"),
    [
        (f"trap 'echo cleaned up >> events' EXIT; {TRAIN}; echo went on >> events", ["went on", "cleaned up"]),
        (f"trap 'kill -USR1 $!; wait; echo trapped >> events' USR1; {TRAIN} & wait", ["trapped"]),
    ],
    ids=["exit trap", "forwarding trap"],
)
def test_a_warning_reaches_the_program_once_and_ends_no_script(scratch, line, events):
    assert Run(scratch, line).end(number=signal.SIGUSR1, is_warning=True) == ["saved on SIGUSR1", *events]


def test_a_warned_program_may_save_after_its_launcher_has_left(scratch):
    run = Run(scratch, f"{LAUNCH} forwards-and-leaves {TRAIN}", SAVE_S="1.5")
    assert run.end(number=signal.SIGUSR1, is_warning=True) == ["saved on SIGUSR1"]


def test_a_batch_job_is_signalled_as_a_whole(scratch):
    assert Run(scratch, TRAIN, SAVE_S="1").end(signals_all=True) == ["lost its loader"]


@pytest.mark.parametrize("line", [TRAIN, f"{TRAIN}; echo went on >> events", f"timeout 1h {TRAIN}; true"])
def test_a_batch_jobs_program_keeps_the_data_loaders_of_pytorch(scratch, line):
    assert Run(scratch, line, SAVE_S="1", LOADER_NAME="pt_data_worker").end(signals_all=True) == [SAVED]
