"""The command of a batch job's attempt: it runs the script on its files, and signals ahead of the time limit."""

import contextlib
import os
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from gpuq.attempt.watchdog import read_time_limit
from gpuq.linux import procs
from gpuq.slurm.parse.script import interpreter
from gpuq.slurm.runtime import commands, log_mirror, output_files
from gpuq.slurm.runtime.job import JobDirectory, JobFacts

POLL_S = 0.2
_SH = ("/bin/sh", "/usr/bin/sh")


def _argv(directory: JobDirectory, command: list[str]) -> list[str]:
    """Returns the command to run. A stored script, with its interpreter, takes the place of the first word."""
    if not directory.script.exists():
        return command
    words = interpreter(os.fsdecode(directory.script.read_bytes())) or ["/bin/sh"]
    if os.path.basename(words[0]) == "env" and words[1:] == ["sh"]:
        words = ["/bin/sh"]
    is_shell = any(re.fullmatch(r"(.*/)?(ba|da|z|k)?sh", word) for word in words[:3])
    if is_shell and any(re.fullmatch(r"--login|-[a-z]*l[a-z]*", word) for word in words):
        # A login shell's profile may set PATH anew, which would lose srun.
        first, last = (
            shlex.quote(str(directory.home / name))
            for name in (commands.COMMANDS_DIRECTORY, commands.FALLBACK_DIRECTORY)
        )
        words += ["-c", f'case :$PATH in :{first}:*) ;; *) PATH={first}:$PATH:{last} ;; esac; . "$0"']
    elif not os.path.isabs(words[0]):
        words[0] = os.path.abspath(words[0])
    return [*words, str(directory.script), *command[1:]]


def _executable(program: str) -> str:
    """Replaces `sh` by bash, which it is on most clusters. Started under that name, bash acts as it does there."""
    if program not in _SH:
        return program
    return shutil.which("bash", path=os.defpath) or shutil.which("bash") or program


def _start(directory: JobDirectory, facts: JobFacts, command: list[str]) -> subprocess.Popen[bytes]:
    job, cwd = facts.job, os.getcwd()

    def output(pattern: str, *, is_error: bool) -> int:
        path = facts.identity.path(pattern, cwd)
        # If a file has this job's id already, it is from another queue or a cluster, whose ids are their own.
        descriptor = output_files.open_output(
            path, append=job.append or (output_files.has_job_id(pattern) and not job.truncate)
        )
        log_mirror.announce(directory.outputs, path, descriptor, is_error=is_error)
        return descriptor

    stdin = os.open(facts.identity.path(job.input or os.devnull, cwd), os.O_RDONLY)  # before any file is emptied
    stdout = output(job.output, is_error=False) if job.output else log_mirror.LOG
    stderr = output(job.error, is_error=True) if job.error else stdout
    argv = _argv(directory, command)
    # In a group of its own, so that a script's `kill 0` leaves this process to tell how it ended.
    return subprocess.Popen(
        argv, executable=_executable(argv[0]), stdin=stdin, stdout=stdout, stderr=stderr, process_group=0
    )


def run(directory: JobDirectory, command: list[str]) -> int:
    """Runs the script, and returns its status, negative for a signal."""
    facts, stops = directory.facts(), list[int]()
    job = facts.job
    log = log_mirror.LogMirror(directory.outputs, is_only_writer=bool(job.output))
    began, time_s, signalled_for_s = time.monotonic(), facts.time_s, None
    # The shim sends TERM to every process of the job, so there is nothing to pass on.
    signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
    try:
        script = _start(directory, facts, command)
    except OSError as error:
        print(f"gpuq: the job could not start: {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    directory.record_script(script.pid)
    if stops:
        script.terminate()
    waiter = threading.Thread(target=script.wait, daemon=True)
    waiter.start()
    while waiter.is_alive():
        waiter.join(POLL_S)
        log.catch_up()
        time_s = read_time_limit(str(directory.record), time_s) if job.signal else None
        if (
            job.signal
            and time_s
            and time_s != signalled_for_s
            and time.monotonic() >= began + time_s - job.signal_before_s
        ):
            signalled_for_s = time_s
            if not directory.signal(job.signal, script=job.signal_script, steps=not job.signal_script):
                with contextlib.suppress(OSError):
                    os.write(log_mirror.LOG, b"gpuq: --signal reached nothing, as no srun step was running\n")
    # Tasks may outlast the script while they save a checkpoint, and what they say belongs in the log.
    while stops and len(procs.descendants([os.getppid()], procs.table())) > 1 and procs.is_alive(directory.shim()):
        time.sleep(POLL_S)
        log.catch_up()
    log.catch_up()
    return script.returncode


def main(path: str, *command: str) -> None:
    directory = JobDirectory(Path(path))
    status = run(directory, list(command))
    directory.remove()
    if status < 0:  # the shim records how its own child ended
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
