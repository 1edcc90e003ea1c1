"""`gpuq doctor` on machines that are well, and on machines that are ill in each way that it knows."""

import json
import os
import sys

import pytest

from gpuq.base import settings
from gpuq.cli.doctor import disk
from gpuq.redis_server.server import find_binary
from tests.support.machine import GPU_IS_LOST, NO_PERMISSION, VERSION_MISMATCH
from tests.support.queue import eventually

# As much of PyTorch as the probe asks for. It finds its card as CUDA would, unless FAULT says otherwise.
TORCH = """
import os, pathlib, types
fault, mask = os.environ.get("FAULT"), os.environ["CUDA_VISIBLE_DEVICES"]
if fault == "broken":
    raise ImportError("libcudnn.so.9: cannot open shared object file")
lines = pathlib.Path(os.environ["NVML_STAND_IN"], f"gpu-{0 if fault == 'astray' else mask}").read_text().splitlines()
card = dict(line.split(" ", 1) for line in lines)
__version__, version = "2.0", types.SimpleNamespace(cuda=None if fault == "cpu" else "12.4")
cuda = types.SimpleNamespace(
    is_available=lambda: fault not in ("cpu", "old driver"),
    device_count=lambda: len(mask.split(",")),
    get_device_properties=lambda _: types.SimpleNamespace(name=card["name"], uuid=card["uuid"].removeprefix("GPU-")),
)
print("a library's chatter")
"""


class Result:
    def __init__(self, queue, *arguments, status=0, **env):
        # The machine's own PyTorch and MPS daemon, if it has any, are no part of these tests.
        (queue.work / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
        env = {"PYTHONPATH": str(queue.work), "CUDA_MPS_PIPE_DIRECTORY": str(queue.work / "pipes"), **env}
        self.json = json.loads(queue.cli("doctor", "--json", *arguments, status=status, env=env).stdout)
        self.counts = [self.json[name] for name in ("physical_gpus", "mig_instances", "visible_devices")]
        assert self.json["ok"] == (status == 0)
        assert all(each["remedy"] for each in self.json["findings"] if each["level"] in ("warning", "error"))

    def said(self, check, level):
        chosen = [each for each in self.json["findings"] if (each["check"], each["level"]) == (check, level)]
        return "\n".join(f"{each['summary']} {each['remedy'] or ''}" for each in chosen)


def test_a_well_machine_passes_every_check(queue):
    result = Result(queue.up(2))
    assert result.counts == [2, 0, 2]
    checks = {each["check"] for each in result.json["findings"]} - {"logout"}  # only under systemd
    assert checks == {
        "driver",
        "devices",
        "mask",
        "mps",
        "disk",
        "service",
        "redis",
        "workers",
        "cgroups",
        "freezing",
        "pytorch",
    }
    assert "syncs every write" in result.said("redis", "ok")
    assert "2 workers" in result.said("workers", "ok")

    queue.cli("pause", 1)
    queue.machine.add(1)
    advice = Result(queue).said("workers", "warning")
    assert "no worker for GPU 2 of this machine Run `gpuq up`" in advice
    assert "gpuq resume 1" in advice


def test_a_card_of_another_queue_is_told_from_one_of_an_outsider(queue, make_queue, machine):
    other = make_queue(machine).up(1)
    machine.put_process(0, other.started(other.post(other.gated()))["pid"], 4000)
    machine.add(1).put_process(1, os.getpid(), 4000)
    queue.cli("up")
    queue.until_gpu(0, lambda gpu: "another gpuq queue" in (gpu["reason"] or ""))
    queue.until_gpu(1, "foreign")
    of_queue, of_outsider = Result(queue).said("workers", "note").splitlines()
    assert f"is in use by another gpuq queue, of user {settings.user()} Nothing needs doing" in of_queue
    assert "share the GPU with `--vram`" in of_outsider


def test_three_of_twelve_a16s_and_a_mask_of_all_are_explained(queue, machine):
    machine.add(3, "NVIDIA A16", 15356).add(9, "NVIDIA A16", 15356, error=NO_PERMISSION)
    job = {"SLURM_JOB_ID": "4242", "SLURM_GPUS_ON_NODE": "3"}
    result = Result(queue, CUDA_VISIBLE_DEVICES="0,1,2", **job)
    assert result.counts == [12, 0, 3]
    for reason in ("may not open GPU 3, 4,", "an A16 board is four physical GPUs", "cuda:0 to cuda:2"):
        assert reason in result.said("devices", "note")

    result = Result(queue, status=1, CUDA_VISIBLE_DEVICES="all", **job)
    assert result.counts == [12, 0, 0]
    assert "=all hides every GPU" in result.said("mask", "error")
    assert "Remove the line" in result.said("mask", "error")
    assert "hides 3 of the 3" in result.said("devices", "note")


def test_mig_and_a_mask_that_breaks_off_are_explained(queue, machine):
    machine.add(3, "NVIDIA A100", 40960)
    machine.split(1, "1g.5gb", "3g.20gb")
    machine.split(2)
    result = Result(queue)
    assert result.counts == [3, 2, 3]
    assert "counts as its 2 instances (1g.5gb, 3g.20gb)" in result.said("devices", "note")
    assert "GPU 2 is in MIG mode and has no instance" in result.said("devices", "warning")
    assert "'7' names no device" in Result(queue, CUDA_VISIBLE_DEVICES="0,7,1").said("mask", "warning")


def test_a_lost_and_a_hanging_card_are_named_and_the_rest_is_checked(queue, machine):
    machine.add(1).add(1, error=GPU_IS_LOST).add(1, hang=1)
    result = Result(queue, status=1)
    assert "GPU 1 can't be used: GPU is lost" in result.said("devices", "error")
    assert "GPU 2 can't be used: NVML did not answer" in result.said("devices", "error")
    assert result.said("redis", "ok")


def test_a_broken_driver_has_its_remedy(queue, machine):
    machine.break_driver(VERSION_MISMATCH)
    result = Result(queue, status=1)
    assert result.counts == [None] * 3
    assert "reboot" in result.said("driver", "error")


@pytest.mark.skipif(os.path.exists("/proc/driver/nvidia"), reason="this machine has a driver")
def test_no_driver_and_no_redis_are_told_in_plain_lines(make_queue):
    queue = make_queue(GPUQ_REDIS_SERVER="no-such-server")
    result = Result(queue, status=1)
    assert "no NVIDIA driver" in result.said("driver", "warning")
    assert result.said("service", "error")
    assert "apt install redis-server" in result.said("redis", "error")

    hostile = {"CUDA_VISIBLE_DEVICES": "\x1b[2J", "CUDA_MPS_PIPE_DIRECTORY": str(queue.work / "pipes")}
    text = queue.cli("doctor", status=1, env=hostile).stdout
    assert "\x1b" not in text
    assert "2 errors and" in text


@pytest.mark.skipif(os.path.exists("/proc/driver/nvidia"), reason="this machine has a driver")
def test_a_missing_driver_is_not_told_again_for_each_worker(make_queue):
    queue = make_queue()
    queue.cli("up", "--gpus", 0)
    assert Result(queue).said("workers", "warning") == ""


def test_a_state_directory_that_cannot_be_made_is_named(queue, machine):
    machine.add(1)
    (queue.work / "file").touch()
    result = Result(queue, status=1, GPUQ_HOME=str(queue.work / "file/home"))
    assert "GPUQ_HOME" in result.said("disk", "error")


@pytest.mark.parametrize(
    ("free_mib", "inodes", "level"), [(5000, 9, "ok"), (500, 9, "warning"), (1, 9, "error"), (5000, 0, "error")]
)
def test_disk_space_is_judged(scratch, monkeypatch, free_mib, inodes, level):
    monkeypatch.setenv("GPUQ_HOME", str(scratch))
    usage = os.statvfs_result((2**20, 2**20, 9000, free_mib, free_mib, 100, inodes, inodes, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda path: usage)
    assert next(disk.check_disk()).level == level


def test_a_redis_that_does_not_persist_is_a_warning(queue, machine):
    machine.add(1)
    socket = queue.directory / "other.sock"
    queue.spawn(find_binary(), "--port", 0, "--unixsocket", socket, "--save", "")
    eventually(socket.exists)
    assert "appendonly yes" in Result(queue, GPUQ_REDIS_URL=f"unix://{socket}").said("redis", "warning")


def test_mps_is_told_from_time_slicing_and_from_a_daemon_elsewhere(queue, machine):
    machine.add(2)
    for pid in (os.getpid(), os.getppid()):
        machine.put_process(0, pid, 500)
    machine.put_process(1, os.getpid(), 500, kind="M")
    result = Result(queue)
    assert "GPU 0 is time-sliced" in result.said("mps", "note")
    assert f"MPS is in effect on GPU 1, with 1 client: pid {os.getpid()}" in result.said("mps", "ok")
    assert "no MPS daemon of this host answers" in result.said("mps", "warning")


@pytest.mark.parametrize(
    ("fault", "level", "words"),
    [
        ("", "ok", "pinned to GPU 0, 1, PyTorch 2.0 sees that device and no other"),
        ("astray", "error", "pinned to GPU 1, PyTorch 2.0 sees another card"),
        ("cpu", "error", "built without CUDA"),
        ("old driver", "error", "CUDA is not available"),
        ("broken", "error", "libcudnn.so.9"),
    ],
)
def test_pytorch_is_pinned_to_each_card_in_a_process_of_its_own(queue, machine, fault, level, words):
    machine.add(2)
    (queue.directory / "torch.py").write_text(TORCH)
    env = {"PYTHONPATH": str(queue.directory), "FAULT": fault}
    assert words in Result(queue, "--python", sys.executable, status=int(level == "error"), **env).said(
        "pytorch", level
    )
