"""Running a `--notify-cmd`."""

import contextlib
import os
import signal
import subprocess

LIMIT_S = 60


def run(line: str, event: str, cwd: str, environment: dict[str, str], umask: int | None) -> str | None:
    """Runs a line of shell with the event on its stdin, and returns why that failed.

    Its output is dropped, since that may repeat a secret.
    """
    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", line],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=cwd if os.path.isdir(cwd) else "/",
            env=environment,
            umask=-1 if umask is None else umask,
            start_new_session=True,
        )
    except OSError as error:
        return f"it can't be started: {error.strerror}"
    with process:
        try:
            process.communicate(f"{event}\n".encode(), LIMIT_S)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            return f"it took more than {LIMIT_S} s"
    if process.returncode < 0:
        return f"signal {-process.returncode}"
    return f"exit status {process.returncode}" if process.returncode else None
