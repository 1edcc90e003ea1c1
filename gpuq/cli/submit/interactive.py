"""Runs that are attached to this terminal. They are ordinary runs, under a shim, that borrow its streams."""

import contextlib
import os
import select
import signal
import socket
import sys
import tempfile
import termios
import tty
from typing import Any

import click

from gpuq.base import settings
from gpuq.cli.common import remark
from gpuq.cli.submit.flags import request_fields, shell_flags
from gpuq.client import Client
from gpuq.errors import GpuqError, Unavailable
from gpuq.views import Run, State

POLL_S = 0.5


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@shell_flags()
@click.option("--borrow", type=click.IntRange(1), metavar="RUN", help="Freeze that run of yours, and use its GPUs.")
def shell(command: tuple[str, ...], **options: Any) -> None:
    """Wait for GPUs, then hold them for an interactive shell.

    Leaving the shell frees them, and ends all that was started in it.

    \b
      gpuq shell --gpus 2
      gpuq shell --time 1h -- python
      gpuq shell --borrow 7
    """
    argv = list(command) or [os.environ.get("SHELL") or "/bin/sh"]
    fields, _ = request_fields(options)
    sys.exit(run_attached(Client(), **{"name": None if command else "shell", "command": argv, **fields}))


def run_attached(client: Client, **fields: Any) -> int:
    """Runs a command on this terminal, and returns the status to exit with. Takes the fields of RunSpec."""
    host = settings.host()
    if settings.url() and not any(gpu.host == host for gpu in client.gpus()):
        raise GpuqError(
            f"an interactive run needs a worker on this machine, {host}: log in to one of the queue's hosts"
        )
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="gpuq-", dir="/tmp") as directory,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{directory}/terminal")
        listener.listen()
        run = client.submit(**fields, host=host, attach=listener.getsockname())
        try:
            if _await_start(client, run, listener):
                with listener.accept()[0] as connection:
                    run = client.run(run.id)
                    if sys.stderr.isatty():
                        remark(f"run {run.id} has {'GPU ' + ','.join(run.gpus) if run.gpus else 'no GPU'}")
                    _lend_streams(connection)
            client.wait(run.id)
        except KeyboardInterrupt:
            client.cancel(run.id)
            return 128 + signal.SIGINT
    run = client.run(run.id)
    ending = run.attempts[-1] if run.attempts else None
    if run.state is State.CANCELLED or (ending and ending.cause in ("time_limit", "not_started", "lost")):
        remark(f"run {run.id} {run.state}: {run.reason}")
        return run.exit_code or 1
    return 1 if run.exit_code is None else run.exit_code


def _await_start(client: Client, run: Run, listener: socket.socket) -> bool:
    last_reason = None
    while not select.select([listener], [], [], POLL_S)[0]:
        with contextlib.suppress(Unavailable):
            run = client.run(run.id)
        if run.state.has_ended:
            return False
        if run.reason and run.reason != last_reason:
            remark(f"run {run.id}: {run.reason}")
        last_reason = run.reason
    return True


def _lend_streams(connection: socket.socket) -> None:
    """Connects the run to these streams until it ends. A terminal has one session, so the run gets a new one."""
    if not (os.isatty(0) and os.isatty(1)):
        socket.send_fds(connection, [b"."], [0, 1, 2])
        connection.recv(1)
        return
    ours, theirs = os.openpty()
    before = termios.tcgetattr(0)
    termios.tcsetattr(theirs, termios.TCSANOW, before)

    def resize(*_: object) -> None:
        termios.tcsetwinsize(ours, termios.tcgetwinsize(0))

    resize()
    signal.signal(signal.SIGWINCH, resize)
    socket.send_fds(connection, [b"."], [theirs, theirs, theirs if os.isatty(2) else 2])
    os.close(theirs)
    tty.setraw(0, termios.TCSANOW)
    try:
        with contextlib.suppress(OSError):  # reading a terminal whose other end is closed fails
            _relay(ours, connection.fileno())
    finally:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        os.close(ours)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _relay(terminal: int, connection: int) -> None:
    os.set_blocking(terminal, False)
    typed = b""
    while True:
        readable, writable, _ = select.select(
            [terminal, connection, *([] if typed else [0])], [terminal] * bool(typed), []
        )
        if terminal in readable:
            sys.stdout.buffer.write(os.read(terminal, 2**16))
            sys.stdout.flush()
        elif connection in readable:
            return
        if writable:
            typed = typed[os.write(terminal, typed) :]
        elif 0 in readable and not (typed := os.read(0, 4096)):
            return
