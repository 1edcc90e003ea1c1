"""`srun` inside a job: it starts tasks on the job's GPUs, and waits for them."""

import fcntl
import math
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from typing import IO

from gpuq.base import files
from gpuq.base.text import count
from gpuq.devices.cuda_variables import MASK
from gpuq.errors import GpuqError, InvalidRequest
from gpuq.linux import procs
from gpuq.slurm.parse import resources, values
from gpuq.slurm.parse.options import Options
from gpuq.slurm.runtime import environment, log_mirror, output_files
from gpuq.slurm.runtime.job import JobDirectory

POLL_S = 0.05
GRACE_S = 30
_FORWARDED_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_JOB_VARIABLE_PREFIXES = ("SLURM", "CUDA_", "MASTER_", "PYTHONUNBUFFERED")


@dataclass(frozen=True)
class StepOptions:
    """How a step runs its tasks, apart from their number and GPUs."""

    label: bool
    unbuffered: bool
    overlap: bool
    kill_on_bad_exit: bool
    input: str | None
    output: str | None
    error: str | None
    append: bool | None
    chdir: str | None
    export: values.Export | None
    time_s: int | None

    @classmethod
    def read(cls, options: Options) -> "StepOptions":
        options.refuse("multi-prog", "it is not supported: choose the program by $SLURM_PROCID")
        options.refuse("test-only", "it is not supported: `sbatch --test-only` is")
        options.flag("pty")  # the first task has srun's terminal in any case
        return cls(
            label=options.flag("label"),
            unbuffered=options.flag("unbuffered"),
            overlap=options.flag("overlap"),
            kill_on_bad_exit=options.read("kill-on-bad-exit", str) not in (None, "0"),
            input=options.text("input"),
            output=options.text("output"),
            error=options.text("error"),
            append=options.read("open-mode", values.appends),
            chdir=options.text("chdir"),
            export=options.read("export", values.export),
            time_s=options.read("time", values.time_limit),
        )


class Step:
    def __init__(self, directory: JobDirectory, options: Options) -> None:
        self._directory, self._facts, self._options = directory, directory.facts(), StepOptions.read(options)
        job, has = self._facts.job, len(self._facts.mask)
        if options.text("jobid") not in (None, str(self._facts.identity.id)):
            options.refuse("jobid", "srun starts steps only in the job that it is called from")
        asked = resources.read(options, job.tasks)
        if asked.nodes > 1:
            raise InvalidRequest(f"the step asks for {asked.nodes} nodes, and a job has one: write --nodes=1")
        if (asked.gpus or 0) > has:
            raise InvalidRequest(
                f"the step asks for {count(asked.gpus or 0, 'GPU')}, and its job has {has}: ask for more in the job"
            )
        self._size = asked.tasks or job.tasks
        self._bind = asked.gpu_bind or (job.gpu_bind if asked.gpus is None else None)
        implied = resources.gpus_bound(self._bind, self._size) or has
        # None is all of the job's GPUs, in common with any other step.
        self._wanted = implied if asked.gpus is None and implied < has else asked.gpus
        self._cpus = options.peek("cpus-per-task", values.count)
        self._tasks_per_node = options.peek("ntasks-per-node", values.count)
        self._tasks: list[subprocess.Popen[bytes]] = []
        self._outputs: dict[str, int] = {}
        self._labelled: list[tuple[IO[bytes], int, bytes]] = []

    def run(self, command: list[str]) -> int:
        """Runs the tasks, and returns their highest status."""
        places, number = self._take_gpus(), self._directory.record_step()
        signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED_SIGNALS, signal.SIGCHLD})
        try:
            for rank in range(self._size):
                self._start(command, number, rank, places)
        except OSError as error:
            self._signal(signal.SIGKILL)
            raise GpuqError(f"srun could not start a task: {error.filename or command[0]}: {error.strerror}") from None
        writing = threading.Lock()
        copiers = [threading.Thread(target=_label, args=(*each, writing), daemon=True) for each in self._labelled]
        for copier in copiers:
            copier.start()
        self._wait()
        deadline = time.monotonic() + GRACE_S  # what a task left running may hold its pipe open
        for copier in copiers:
            copier.join(max(0, deadline - time.monotonic()))
        for rank, task in enumerate(self._tasks):
            if code := task.returncode:
                ending = f"Exited with exit code {code}" if code > 0 else signal.strsignal(-code)
                print(f"srun: error: {self._facts.identity.host}: task {rank}: {ending}", file=sys.stderr)
        return max(task.returncode if task.returncode >= 0 else 128 - task.returncode for task in self._tasks)

    def _take_gpus(self) -> list[int]:
        """Waits for free GPUs, and returns their places in the job's mask. Each is locked until this process ends."""
        places = range(len(self._facts.mask))
        if self._wanted is None or self._options.overlap or not self._wanted:
            return list(places[: self._wanted])
        # The steps that a step starts take turns among themselves, or they would wait for their own parent.
        family = os.environ.get("SLURM_STEP_ID", "").replace("/", "")
        taken: list[int] = []
        # One step gathers at a time, so that two can't each hold half of what the other needs.
        with (self._directory.path / f"turn-{family}").open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            while True:
                for place in places:
                    lock = self._directory.path / f"gpu-{family}-{place}"
                    if place not in taken and files.try_lock(lock) is not None:
                        taken.append(place)
                        if len(taken) == self._wanted:
                            return sorted(taken)
                time.sleep(POLL_S)

    def _start(self, command: list[str], number: int, rank: int, places: list[int]) -> None:
        options, cwd = self._options, os.path.abspath(self._options.chdir or ".")

        def path(pattern: str) -> str:
            return self._facts.identity.path(pattern, cwd, number, rank)

        stdout = self._output(path(options.output), is_error=False) if options.output else 1
        stderr = self._output(path(options.error), is_error=True) if options.error else stdout if options.output else 2
        with open(path(options.input or os.devnull), "rb") as stdin:
            task = subprocess.Popen(
                command,
                cwd=cwd,
                env=self._variables(number, rank, places),
                stdin=stdin if options.input or rank else None,
                stdout=subprocess.PIPE if options.label else stdout,
                stderr=subprocess.PIPE if options.label else stderr,
                preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, []),
            )
        self._tasks.append(task)
        if task.stdout and task.stderr:
            prefix = f"{rank:>{len(str(self._size - 1))}}: ".encode()
            self._labelled += [(task.stdout, stdout, prefix), (task.stderr, stderr, prefix)]

    def _output(self, path: str, *, is_error: bool) -> int:
        if path not in self._outputs:
            append = self._facts.job.append if self._options.append is None else self._options.append
            self._outputs[path] = output_files.open_output(path, append=append)
            log_mirror.announce(self._directory.outputs, path, self._outputs[path], is_error=is_error)
        return self._outputs[path]

    def _variables(self, number: int, rank: int, places: list[int]) -> dict[str, str]:
        facts = self._facts
        found: dict[str, object] = {
            **dict.fromkeys(["PROCID", "LOCALID"], rank),
            **dict.fromkeys(["STEP_ID", "STEPID"], number),
            **dict.fromkeys(["NTASKS", "NPROCS", "TASKS_PER_NODE"], self._size),
            **dict.fromkeys(["STEP_NUM_TASKS", "STEP_TASKS_PER_NODE"], self._size),
            "STEP_NUM_NODES": 1,
            "STEP_NODELIST": facts.identity.host,
            "STEP_GPUS": ",".join(facts.gpus[place] for place in places) or None,
            "GTIDS": ",".join(map(str, range(self._size))),
            "LAUNCH_NODE_IPADDR": "127.0.0.1",
            "CPUS_PER_TASK": self._cpus,
            "NTASKS_PER_NODE": self._tasks_per_node,
        }
        mask = resources.bind(self._bind, rank, [facts.mask[place] for place in places])
        return {
            **{name: value for name, value in os.environ.items() if name.startswith(_JOB_VARIABLE_PREFIXES)},
            **environment.exported(self._options.export, os.environ),
            **environment.slurm_variables(found),
            **({"PYTHONUNBUFFERED": "1"} if self._options.unbuffered else {}),
            MASK: ",".join(mask),
        }

    def _wait(self) -> None:
        shim, limit = self._directory.shim(), self._options.time_s or math.inf
        due = time.monotonic() + limit if limit < (self._facts.time_s or math.inf) else math.inf
        next_signal = signal.SIGTERM
        while None in (codes := [task.poll() for task in self._tasks]):
            has_failed_task = self._options.kill_on_bad_exit and any(codes) and next_signal == signal.SIGTERM
            if has_failed_task or time.monotonic() >= due:
                self._signal(next_signal)
                due, next_signal = time.monotonic() + GRACE_S, signal.SIGKILL
            caught = signal.sigtimedwait({*_FORWARDED_SIGNALS, signal.SIGCHLD}, 1)
            if caught and caught.si_signo in _FORWARDED_SIGNALS:
                # The shim and a terminal's keys reach the tasks by themselves, and twice would cut a clean-up short.
                is_from_keys = not caught.si_pid and caught.si_signo != signal.SIGHUP
                if caught.si_pid != shim.pid and not is_from_keys:
                    self._signal(caught.si_signo)

    def _signal(self, number: int) -> None:
        procs.send(procs.descendants([os.getpid()], procs.table()), number)


def _label(source: IO[bytes], target: int, prefix: bytes, writing: threading.Lock) -> None:
    with source:
        while line := source.readline(2**16):
            rest = prefix + line.removesuffix(b"\n") + b"\n"
            with writing:
                while rest:
                    try:
                        rest = rest[os.write(target, rest) :]
                    except OSError:
                        return  # closing the pipe tells the task, as writing there itself would have
