"""Standard streams that may be closed, or lose their reader."""

import os
import select
import sys

import click


def open_missing() -> None:
    """Puts /dev/null in the place of each closed stream, or the next socket to be opened would get its number."""
    for descriptor, name, mode in ((0, "stdin", "r"), (1, "stdout", "w"), (2, "stderr", "w")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace", closefd=False))


def has_lost_its_reader(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, 0)
    return bool(poll.poll(0))


def discard(descriptor: int) -> None:
    """Drops what is still buffered for the stream and all that follows, so that Python's last flush succeeds."""
    null = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, descriptor)
    os.close(null)


def write_result(text: str, *, colour: bool = False) -> None:
    """Writes a line to stdout. A reader that has left, as `head` does, does not change how the command ends."""
    try:
        click.echo(text, color=colour)
    except BrokenPipeError:
        discard(1)


def write_remark(text: str) -> None:
    try:
        click.echo(text, err=True)
    except OSError:
        discard(2)
