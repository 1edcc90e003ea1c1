"""`gpuq top`, in a pipe and in a terminal."""

import os
import pty
import select
import termios

import click

from tests.support.queue import GPUQ, eventually

HOSTILE = "\x1b]0;title\x07[bold]name"


def test_in_a_pipe_it_prints_cards_and_queue_once(queue):
    run_id = queue.up(1).post(queue.gated("--mib", 6144), name=HOSTILE)
    queue.post(["true"])
    queue.until_gpu(0, lambda gpu: gpu["processes"])
    text = queue.cli("top").stdout
    assert text.startswith("1 of 1 GPU with runs · 1 running, 1 staged")
    for part in ("██░░░░░░", f"pid {queue.started(run_id)['pid']}", r"\x1b]0;title\x07[bold]name", "busy with run 1"):
        assert part in text
    assert "\x1b" not in text


def test_in_a_terminal_it_follows_scrolls_and_leaves_all_as_it_was(queue):
    queue.up(1)
    ours, theirs = pty.openpty()
    before, seen = termios.tcgetattr(theirs), bytearray()
    env = {"TERM": "xterm", "LINES": "12"}
    top = queue.spawn(*GPUQ, "top", env=env, stdin=theirs, stdout=theirs, stderr=theirs)

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 2**16))
        return text in click.unstyle(seen.decode(errors="replace"))

    try:
        eventually(lambda: shows("No runs."))
        for _ in range(12):
            queue.post(["true"], name=HOSTILE, hold=True)
        eventually(lambda: shows("12 held") and shows("[bold]name") and shows("lines 1-11 of"))
        os.write(ours, b"j\x1b[B")
        eventually(lambda: shows("lines 3-13 of"))
        os.write(ours, b"q")
        assert eventually(lambda: (shows(""), top.poll() is not None)[1])
        assert (top.returncode, termios.tcgetattr(theirs)) == (0, before)
        assert b"\x1b]0;" not in seen
    finally:
        os.close(ours)
        os.close(theirs)
