"""A run that holds a lock on its id and on each of its GPUs, and writes to the ledger if one is taken.

It goes on until its gate is open. On TERM or USR1 it takes a second to save, or SAVE_S, and then exits with 0.
"""

import fcntl
import json
import os
import signal
import socket
import sys
import time
from pathlib import Path

directory, run, node = Path(sys.argv[1]), int(os.environ["GPUQ_RUN_ID"]), socket.gethostname()
mask, signals = os.environ["CUDA_VISIBLE_DEVICES"], []


def note(event):
    slurm = {name: os.environ.get(f"SLURM_{name.upper()}") for name in ("job_id", "ntasks")}
    entry = {"event": event, "run": run, "pid": os.getpid(), "node": node, "mask": mask, "at": time.monotonic()}
    with (directory / "ledger").open("a") as ledger:
        ledger.write(json.dumps(entry | slurm) + "\n")


for number in (signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: signals.append(signal.Signals(number).name))
for name in (f"run-{run}", *(f"{node}-{gpu}" for gpu in mask.split(","))):
    try:
        fcntl.flock(os.open(directory / f"held-{name}", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        note("clash")
attempt = int(os.environ["GPUQ_ATTEMPT"])
print(f"attempt {attempt}\nloss={1 / attempt}")
with open(os.environ["GPUQ_METRICS"], "a") as metrics:
    metrics.write(json.dumps({"step": attempt, "score": attempt}) + "\n")
note("start")
while not signals and not any((directory / f"gate-{name}").exists() for name in (run, "all")):
    time.sleep(0.05)
if signals:
    time.sleep(float(os.environ.get("SAVE_S", 1)))
    for name in signals:
        note(name)
note("saved" if signals else "end")
