"""What the stand-in for libcuda can't show. These need an idle GPU, driver 570 or later, and PyTorch."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from gpuq.attempt.freezing import freezer
from gpuq.attempt.freezing.target import NotFreezable, NotThawed, Obstacle, Target
from gpuq.devices import nvml
from gpuq.devices.checkpoint import memory
from gpuq.devices.checkpoint.proof import prove
from gpuq.errors import GpuqError
from gpuq.linux import procs
from tests.support.cuda import TRAIN
from tests.support.queue import eventually
from tests.support.real_gpu import PYTHON, idle_cards

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
# For the context of the process that is to fill the GPU.
CONTEXT_MIB = 1024


@pytest.fixture
def gpu():
    """It takes turns with the other tests of real GPUs."""
    with open(HERE / "test_real_card.py") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        try:
            found = idle_cards()[0]
        except GpuqError as error:
            pytest.skip(str(error))
        if int(nvml.driver_version().partition(".")[0]) < 570:
            pytest.skip("freezing needs driver 570 or later")
        yield found
        eventually(lambda: not any(each.is_compute for each in nvml.sample(found).processes or ()))


@pytest.fixture
def proof(gpu):
    found = prove(gpu)
    assert found.why_not is None
    return found


class Program:
    def __init__(self, gpu, record, command):
        self._log = record.with_suffix(".log")
        with self._log.open("w") as log:
            variables = os.environ | {"CUDA_VISIBLE_DEVICES": gpu.uuid}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=variables, cwd=record.parent)
        self.target = Target(str(record), self.processes, [gpu])

    def processes(self):
        return [procs.identify(self.process.pid), *procs.descendants([self.process.pid], procs.table())]

    def says(self, words):
        eventually(lambda: words in self._log.read_text() or self.process.poll() is not None, 300)
        assert words in self._log.read_text(), self._log.read_text()

    def last_line(self):
        assert self.process.wait(300) == 0, self._log.read_text()
        return self._log.read_text().splitlines()[-1]


@pytest.fixture
def start(gpu, scratch):
    programs = []

    def start(*command):
        programs.append(Program(gpu, scratch / f"record-{len(programs)}", list(map(str, command))))
        return programs[-1]

    yield start
    for program in programs:
        program.process.kill()
        program.process.wait()


def test_a_training_that_lends_the_whole_gpu_twice_ends_with_the_same_weights(gpu, proof, start, scratch):
    for epoch in 0, 1:
        (scratch / f"open-{epoch}").touch()
    expected = start(PYTHON, HERE / "train_with_loaders.py", scratch / "open").last_line()
    eventually(lambda: memory.why_no_room(gpu, 0, alone=True) is None)
    whole_mib = memory.free_mib(gpu, nvml.sample(gpu))

    run = start(PYTHON, HERE / "train_with_loaders.py", scratch / "gate")
    for epoch in 0, 1:
        run.says(f"in epoch {epoch}")
        assert freezer.freeze(run.target, proof).size_mib > CONTEXT_MIB
        assert len(run.processes()) >= 3
        assert all(map(procs.is_suspended, run.processes()))
        eventually(lambda: memory.free_mib(gpu, nvml.sample(gpu)) > whole_mib - 64)

        guest = start(PYTHON, HERE / "hold.py", "--mib", whole_mib - CONTEXT_MIB, "--until", scratch / f"go-{epoch}")
        guest.says("uuids")
        with pytest.raises(NotThawed):
            freezer.thaw(run.target)
        (scratch / f"go-{epoch}").touch()
        guest.last_line()
        eventually(lambda: memory.why_no_room(gpu, whole_mib - 64, alone=True) is None)
        freezer.thaw(run.target)
        (scratch / f"gate-{epoch}").touch()
    assert run.last_line() == expected


def test_a_run_that_fills_its_gpu_is_thawed(gpu, proof, start):
    run = start(*TRAIN, "--mib", memory.free_mib(gpu, nvml.sample(gpu)) - CONTEXT_MIB)
    run.says("step 2")
    try:
        freezer.freeze(run.target, proof)
    except NotFreezable as refusal:
        if refusal.obstacle not in (Obstacle.HOST_MEMORY, Obstacle.MEMORY_LIMIT):
            raise
        pytest.skip(str(refusal))
    freezer.thaw(run.target)
    run.process.terminate()
    assert run.last_line() == "whole"


def test_managed_memory_is_noticed_before_anything_is_touched(proof, start):
    run = start(*TRAIN, "--managed")
    run.says("step 2")
    with pytest.raises(NotFreezable) as refusal:
        freezer.freeze(run.target, proof)
    assert refusal.value.obstacle is Obstacle.MANAGED_MEMORY
    run.process.terminate()
    assert run.last_line() == "whole"
