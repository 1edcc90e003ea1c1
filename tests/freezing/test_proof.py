"""A host's own test of freezing."""

import os

import psutil
import pytest

from tests.support.cuda import build_cuda_stand_in
from tests.support.cuda_freezer import STAND_INS_PROOF
from tests.support.queue import eventually

IMPATIENT = {"gpuq.devices.checkpoint.proof.LEAVE_S": 0, "gpuq.devices.checkpoint.child.EXIT_S": 0.5}


def test_a_host_proves_freezing_on_the_gpu_that_it_is_asked_about_and_leaves_nothing(machine, cuda, freezer):
    machine.set(0, unlisted=2048)
    assert freezer("prove", gpu="1") == {"why_not": None, "is_postponed": False, **STAND_INS_PROOF}
    assert cuda.calls() == ["Lock", "Checkpoint", "Restore", "Unlock"]
    assert not list((machine.directory / "processes").iterdir())


def test_a_gpu_in_use_is_left_alone(start, cuda, freezer):
    run = start()
    proof = freezer("prove")
    assert proof["is_postponed"]
    assert f"process {run.pid} computes on GPU 0" in proof["why_not"]
    assert [path.name for path in cuda.directory.iterdir()] == [str(run.pid)]


def test_a_host_that_fails_says_why(machine, cuda, freezer, tmp_path):
    def why_not(**options):
        proof = freezer("prove", constants=IMPATIENT, **options)
        assert not proof["is_postponed"]
        return proof["why_not"]

    for fault, words in {
        "error_Init": "cuInit failed with CUDA_ERROR_NOT_SUPPORTED",
        "error_Restore": "cuCheckpointProcessRestore failed with CUDA_ERROR_NOT_SUPPORTED",
        "corrupt": "a thawed process found its GPU memory changed",
        "stay": "a frozen process stayed on the GPU",
    }.items():
        cuda.set(**{fault: 801})
        assert why_not() == words
        cuda.set(**{fault: 0})
    machine.set(0, no_process_memory=1)
    assert "does not tell a process's GPU memory" in why_not()
    cuda.use(build_cuda_stand_in(tmp_path, is_old=True))
    assert "570 or later" in why_not()
    machine.split(1, "1g.5gb")
    assert "MIG" in why_not(gpu="1:0")


def test_a_driver_that_hangs_fails_the_proof(cuda, freezer):
    cuda.set(hang_Checkpoint=1)
    proof = freezer("prove", constants=IMPATIENT | {"gpuq.devices.checkpoint.driver.CALL_S": 0.1})
    assert proof["why_not"].startswith("the driver did not answer Checkpoint")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_the_driver_is_called_as_the_owner_and_with_nothing_of_gpuqs_environment(machine, cuda, freezer, scratch):
    library = scratch / "cuda.so"
    library.write_bytes((machine.directory / "libcuda.so.1").read_bytes())
    cuda.use(library)
    nvml = "libnvidia-ml.so.1"
    with open(f"{machine.env['LD_LIBRARY_PATH'].partition(':')[0]}/{nvml}", "rb") as original:
        (machine.directory / nvml).write_bytes(original.read())
    scratch.chmod(0o755)
    for directory in cuda.directory, machine.directory / "processes":
        directory.chmod(0o777)
    cuda.set(hang_Checkpoint=1)
    proving = psutil.Process(freezer.begin("prove", user="nobody"))
    eventually(lambda: "Checkpoint" in cuda.calls())
    assert [each.username() for each in proving.children()] == ["nobody"] * 2
    for child in proving.children():
        assert set(child.environ()) <= {"LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"}
    cuda.set(hang_Checkpoint=0)
    assert freezer.answer()["why_not"] is None
