"""The user's files in a chaos run: checkpoints that snapshot runs replace, and that must never be seen cut."""

import contextlib
import re
import threading
from pathlib import Path

MODELS = 3
# As chaos_job.sh writes one.
CHECKPOINT_BYTES = 65536
LAST_WORD = b"whole"


def write_checkpoints(project):
    for number in range(MODELS):
        (project / f"model-{number}.pt").write_bytes(LAST_WORD.rjust(CHECKPOINT_BYTES))


def cut_files(project):
    """Each checkpoint that is missing or not whole just now."""
    for path in {*project.glob("*.pt"), *(project / f"model-{number}.pt" for number in range(MODELS))}:
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            yield f"the user's file {path} was gone"
            continue
        if len(content) != CHECKPOINT_BYTES or not content.endswith(LAST_WORD):
            yield f"the user's file {path} was cut, at {len(content)} bytes"


@contextlib.contextmanager
def watching(project, violations):
    """Looks at the checkpoints all the time, and adds what it finds to the list."""
    found, is_over = set(), threading.Event()

    def watch():
        while not is_over.wait(0.05):
            found.update(cut_files(project))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
        violations += sorted({*found, *cut_files(project)})


def audit_outputs(project, runs, ledger):
    """What an attempt saved is with the user, or else where its run says, and the attempt has then not completed."""
    for entry in ledger:
        if entry.event != "saved" or entry.run not in runs:
            continue
        run, name = runs[entry.run], f"result-{entry.run}-{entry.attempt}.pt"
        if (project / name).exists():
            continue
        if (run["state"], run["attempt"]) == ("completed", entry.attempt):
            yield f"run {entry.run} has completed, though {name} did not arrive"
        places = re.findall(r"files? in (/\S+):", " ".join(run["warnings"]))
        if not any(Path(place, name).exists() for place in places):
            yield f"{name}, which run {entry.run} saved, is lost: {run['warnings']}"
    for draft in project.glob(".gpuq-*"):
        yield f"{draft} was left in the user's directory"
