import os
import pty
import re
import select
import subprocess

import click
import pytest
from click.testing import CliRunner

from gpuq.cli import gpuq
from tests.support.queue import GPUQ, eventually, is_alive


class Terminal:
    def __init__(self, queue, *arguments):
        self._ours, theirs = pty.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = queue.spawn(
            "setsid", "-cw", *GPUQ, *arguments, env={"TERM": "xterm", "NO_COLOR": "", "PS1": "$ "}, **streams
        )
        os.close(theirs)
        self._screen = b""

    def expect(self, pattern):
        while not (match := re.search(pattern.encode(), self._screen)):
            assert select.select([self._ours], [], [], 60)[0], f"no {pattern} in {self._screen}"
            self._screen += os.read(self._ours, 4096)
        self._screen = self._screen[match.end() :]
        return match

    def type(self, text):
        os.write(self._ours, text.encode())

    def close(self):
        os.close(self._ours)


@pytest.mark.parametrize("name", gpuq.list_commands(click.Context(gpuq)))
def test_each_commands_help_has_an_example(name):
    result = CliRunner().invoke(gpuq, [name, "--help"], prog_name="gpuq")
    assert result.exit_code == 0
    assert re.search(rf"^ {{4}}.*gpuq {name}", result.output, re.MULTILINE)


def test_a_mistake_gets_a_message_and_no_traceback(queue):
    cases = [
        (["submit"], 2, "name a command"),
        (["submit", "--time", "soon", "true"], 2, "not a duration"),
        (["submit", "--env", "A", "true"], 2, "K=V"),
        (["submit", "--after", "", "true"], 2, "empty"),
        (["submit", "--max-parallel", "2", "true"], 2, "for a sweep"),
        (["submit", "--params", "nowhere.csv", "true"], 2, "nowhere.csv"),
        (["show", "9"], 1, "run 9 does not exist"),
        (["logs", "9"], 1, "run 9 does not exist"),
        (["wait", "9"], 1, "run 9 does not exist"),
        (["wait", ""], 2, "empty"),
        (["submit", "--gpus", "0,1", "true"], 2, "--on 0,1"),
        (["cancel"], 2, "name the runs"),
        (["cancel", "9-3"], 2, "not a run id"),
        (["ls", "--state", "done"], 2, "staged, held, running"),
        (["pause", "4"], 1, "GPU 4 not found"),
    ]
    for arguments, status, message in cases:
        result = queue.cli(*arguments, status=status)
        assert message in result.stderr
        assert (result.stdout, "Traceback" in result.stderr) == ("", False)
    assert "can't use" in queue.cli("ls", env={"GPUQ_HOME": "/dev/null/home"}, status=1).stderr


def test_submitting_with_no_worker_says_how_to_start_one(queue):
    result = queue.cli("submit", "true")
    assert result.stdout == "1\n"
    assert "gpuq up" in result.stderr
    queue.cli("wait", "--timeout", 0.2, status=124)
    queue.cli("hold", 1)
    queue.cli("wait", status=1)
    (dependant,) = queue.submit("--after", 1, "true")
    assert "waiting for run 1 to end, and run 1 is held" in queue.cli("wait", dependant, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "doubt"),
    [
        (["-p", "lr=1", "bash", "-c", "python t.py"], "put {lr} where it belongs"),
        (["-p", "lr=1", "--shell", "python t.py | tee out"], "put {lr} where it belongs"),
        (["--shell", "python t.py &"], "ends in &"),
        (["A=1", "true"], "--env A=1"),
        (["--env", "CUDA_VISIBLE_DEVICES=1", "true"], "--on"),
        (["-p", "lr=logspace[1e-5:1e-2:3]", "true"], "exponents"),
        (["-p", "lr=1", "--shell", "python t.py --lr {lr} 2>&1 | tee out"], None),
        (["-p", "lr=1", "--shell", "python -c 'a; b' > out"], None),
    ],
)
def test_a_likely_slip_gets_a_warning(arguments, doubt):
    result = CliRunner().invoke(gpuq, ["submit", "--dry-run", *arguments])
    assert result.exit_code == 0
    assert doubt in result.stderr if doubt else "warning" not in result.stderr


def test_users_text_cannot_drive_the_terminal(queue):
    run = queue.post(["echo", "\x1b[2J"], name="\x1b]0;owned\x07\n" + "名前" * 60)
    for shown in (queue.cli("ls").stdout, queue.cli("show", run).stdout):
        assert "\\x1b]0;owned\\x07\\n" in shown
        assert not re.search("[\x1b\x07]", shown)
    assert max(len(line) + line.count("名") + line.count("前") for line in queue.cli("ls").stdout.splitlines()) <= 80


def test_watch_follows_changes_in_colour_on_a_terminal(queue):
    run = queue.up().post(queue.gated())
    terminal = Terminal(queue, "ls", "--watch")
    terminal.expect(r"\x1b\[36mrunning")
    queue.open_gate(run)
    terminal.expect("1 completed")
    terminal.type("\x03")
    assert terminal.process.wait(30) == 0
    terminal.close()


def test_completion_offers_commands(queue):
    script = (
        'eval "$(gpuq completion bash)"; COMP_WORDS=(gpuq sub); COMP_CWORD=1; _gpuq_completion gpuq; echo $COMPREPLY'
    )
    assert subprocess.check_output(["bash", "-c", script], env=queue.env, text=True) == "submit\n"


def test_shell_waits_for_a_card_and_holds_it_until_it_is_left(queue):
    before = queue.up().post(queue.gated())
    terminal = Terminal(queue, "shell", "--", "bash", "--norc")
    terminal.expect("busy with run 1")
    queue.open_gate(before)
    terminal.expect(r"[$#] ")
    after = queue.post(["true"])
    terminal.type("echo mask=$CUDA_VISIBLE_DEVICES.; sleep 600 & echo pid=$!.; tr 1 2\n")
    terminal.expect(r"mask=0\.")
    background = int(terminal.expect(r"pid=(\d+)\.")[1])
    terminal.type("1111x\n")
    terminal.expect("2222x\\r")
    terminal.type("\x03")
    terminal.expect(r"[$#] ")
    assert queue.run(after)["state"] == "staged"
    terminal.type("exit 5\n")
    assert terminal.process.wait(60) == 5
    terminal.close()
    queue.until(after, "completed")
    assert not is_alive(background)


def test_shell_frees_its_card_when_its_terminal_is_killed(queue):
    client = queue.up().spawn(*GPUQ, "shell", "--", *queue.gated())
    pid = queue.started(1)["pid"]
    client.kill()
    queue.ended(1)
    eventually(lambda: not is_alive(pid))
    assert queue.cli("shell", "--", "cat", input="piped").stdout == "piped"
