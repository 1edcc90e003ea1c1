import shlex
import shutil
import sys
from pathlib import Path

import psutil

from tests.support.queue import WAIT_S, eventually


def occupant(queue):
    return [sys.executable, "-S", str(Path(__file__).with_name("occupant.py")), str(queue.directory)]


def stage(queue, count, *options):
    return queue.submit("-p", f"n=range[{count}]", *options, "--", *occupant(queue))


def events(queue, event):
    return [entry for entry in queue.ledger() if entry["event"] == event]


def started(queue, count):
    """Waits until so many attempts have started, and returns their entries."""
    return eventually(lambda: len(found := events(queue, "start")) >= count and found)


def start(queue, *options, max_jobs=1, idle="1s", poll="1s", **keywords):
    own = ["--max-jobs", max_jobs, "--idle", idle, *(["--poll", poll] if poll else [])]
    return queue.cli("cluster", "start", *own, "--", *options, **keywords)


def until(queue, condition, timeout=WAIT_S):
    """Waits until the cluster's status meets a condition, and returns it."""
    try:
        return eventually(lambda: condition(status := queue.client.cluster_status()) and status, timeout)
    except AssertionError:
        raise AssertionError(f"the cluster never got there: {queue.client.cluster_status()}") from None


def finish(queue):
    """Lets every run end, and returns them, all completed."""
    queue.open_gate("all")
    queue.cli("wait", "--timeout", "90s")
    runs = queue.runs()
    assert {run["state"] for run in runs.values()} == {"completed"}
    return runs


def preempt(queue, site, job):
    """A job in the partition `spot`, by one that needs both nodes. That one is gone as soon as it has started."""
    site.run("sbatch", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")


def await_step(site, job):
    """gpuq's own, without which it would not hear what Slurm tells only steps."""
    eventually(lambda: f"{job}.0" in site.run("squeue", "--steps", "--noheader", "--format=%i").split())


def signals_of(queue, run):
    return sorted(entry["event"] for entry in queue.ledger() if entry["run"] == run and entry["event"][:3] == "SIG")


def wrap(queue, name, line):
    """Puts a script before one of Slurm's programs on the queue's PATH. In its line, $real is that program."""
    directory = queue.directory / "bin"
    directory.mkdir(exist_ok=True)
    real = shlex.quote(shutil.which(name))
    (directory / name).write_text(f'#!/bin/sh\nreal={real}\n[ "$1" != --version ] || exec $real --version\n{line}\n')
    (directory / name).chmod(0o755)
    queue.env["PATH"] = f"{directory}:{queue.env['PATH']}"


def on_the_nodes(queue):
    """The queue's processes that Slurm started, however far down."""
    found = []
    for process in queue.processes():
        try:
            found += [process] if "SLURM_JOB_ID" in process.environ() else []
        except psutil.Error:
            continue
    return found
