"""Calling git, with a bounded wait."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from gpuq.errors import GpuqError

WAIT_S = 30.0
# A worker asks with a GPU held for it, and can do without the answer.
WORKER_WAIT_S = 10.0
_REAP_S = 1.0
# A file system monitor would start a daemon, and a hook is the user's program.
_OPTIONS = ["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}"]


def repository_of(directory: Path) -> Path | None:
    root = next((each for each in (directory, *directory.parents) if os.path.exists(each / ".git")), None)
    return root if root and shutil.which("git") else None


def run(root: Path, *commands: list[str], wait_s: float = WAIT_S) -> list[str]:
    """Runs the commands side by side, and returns what each printed."""
    deadline = time.monotonic() + wait_s
    with contextlib.ExitStack() as stack:
        processes = []
        for arguments in commands:
            processes.append(_start(root, arguments))
            stack.callback(_end, processes[-1])
        try:
            results = [process.communicate(timeout=max(0, deadline - time.monotonic())) for process in processes]
        except subprocess.TimeoutExpired:
            raise GpuqError(f"git took more than {wait_s:g} s in {root}") from None
    for process, (_, errors) in zip(processes, results, strict=True):
        if process.returncode:
            first_line, _, _ = os.fsdecode(errors).strip().partition("\n")
            raise GpuqError(f"git failed in {root}: {first_line}")
    return [os.fsdecode(output) for output, _ in results]


def entries(output: str) -> list[str]:
    """Splits the output of a command that was given -z."""
    return output.split("\0")[:-1]


def _start(root: Path, arguments: list[str]) -> subprocess.Popen[bytes]:
    # Variables such as GIT_DIR would point git at another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.Popen(
        ["git", *_OPTIONS, "-C", root, *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        process_group=0,
    )


def _end(process: subprocess.Popen[bytes]) -> None:
    """Ends git with the filters that it started. One that hangs on a file system can't be waited for."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_REAP_S)
    for pipe in filter(None, (process.stdout, process.stderr)):
        pipe.close()
