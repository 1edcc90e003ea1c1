"""Runs an interactive command on the streams of the terminal that asked for it, and ends it if that goes."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import termios
import threading

HANG_UP_S = 5


def _take_terminal() -> None:
    if os.isatty(0):
        with contextlib.suppress(PermissionError):  # it is the user's own, not one made for this run
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def main(address: str, *argv: str) -> int:
    terminal = socket.socket(socket.AF_UNIX)
    try:
        terminal.connect(address)
        stdin, stdout, stderr = socket.recv_fds(terminal, 1, 3)[1]
    except (OSError, ValueError):
        print("gpuq: the terminal that asked for this run has gone", file=sys.stderr)
        return 1
    try:
        command = subprocess.Popen(
            argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True, preexec_fn=_take_terminal
        )
    except OSError as error:
        os.write(stderr, os.fsencode(f"gpuq: {argv[0]}: {error.strerror}\n"))
        return 127

    def hang_up_when_left() -> None:
        with contextlib.suppress(OSError):
            terminal.recv(1)
        command.send_signal(signal.SIGHUP)
        threading.Event().wait(HANG_UP_S)
        os._exit(128 + signal.SIGHUP)  # the shim ends what is left

    # An interactive shell ignores TERM, and leaves on HUP.
    signal.signal(signal.SIGTERM, lambda *_: os.kill(command.pid, signal.SIGHUP) if os.isatty(stdin) else None)
    threading.Thread(target=hang_up_when_left, daemon=True).start()
    code = command.wait()
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
