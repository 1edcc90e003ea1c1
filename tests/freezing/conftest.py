import os
import signal
import subprocess

import psutil
import pytest

from gpuq.attempt.freezing import journal
from tests.support.cuda import TRAIN, Cuda, build_cuda_stand_in, is_whole
from tests.support.cuda_freezer import Freezer
from tests.support.queue import eventually


class Attempt:
    """A command with a record's path, as if a shim had started it."""

    def __init__(self, command, directory, variables, freezer):
        directory.mkdir()
        self.record, self._log, self._freezer = str(directory / "1-record"), directory / "log", freezer
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=directory, env=os.environ | variables, start_new_session=True
            )
        self.pid = self.process.pid

    def __call__(self, verb, **options):
        return self._freezer(verb, root=self.pid, record=self.record, **options)

    def begin(self, verb, **options):
        return self._freezer.begin(verb, root=self.pid, record=self.record, **options)

    @property
    def step(self):
        return journal.read(self.record).step

    def processes(self):
        return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]

    def stopped(self):
        return [process.status() == psutil.STATUS_STOPPED for process in self.processes()]

    def lines(self):
        return self._log.read_text().splitlines()

    def goes_on(self):
        before = len(self.lines())
        return eventually(lambda: len(self.lines()) > before + 1)

    def ends_whole(self):
        """Stops a training, which has then printed each step once and found its weights right."""
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.lines()[-5:]
        return is_whole(self._log.read_text())


@pytest.fixture(scope="session")
def cuda_stand_in(tmp_path_factory):
    return build_cuda_stand_in(tmp_path_factory.mktemp("cuda"))


@pytest.fixture
def cuda(machine, cuda_stand_in):
    """Two GPUs of 2 GiB."""
    return Cuda(machine.add(2, total=2048), cuda_stand_in)


@pytest.fixture
def one_gpu(machine, cuda, make_queue):
    """A queue on one GPU, which is large enough for the host's test to be made beside a run."""
    machine.set(0, total=8192)
    return make_queue(machine, CUDA_VISIBLE_DEVICES="0", GPUQ_HOST_MEMORY="1G", GPUQ_PREEMPT_AFTER="0").up(0)


@pytest.fixture
def freezer(machine, cuda, scratch):
    made = Freezer(machine.env, scratch)
    yield made
    made.close()


@pytest.fixture
def start(machine, freezer, scratch):
    """Starts a command, by default the training with these arguments, and waits for its first lines."""
    attempts = []

    def start(*arguments, command=None, mask="0"):
        variables = machine.env | {"CUDA_VISIBLE_DEVICES": mask}
        directory = scratch / f"attempt-{len(attempts)}"
        attempts.append(Attempt(command or [*TRAIN, *map(str, arguments)], directory, variables, freezer))
        attempts[-1].goes_on()
        return attempts[-1]

    yield start
    for attempt in attempts:
        attempt.process.kill()
        attempt.process.wait()
