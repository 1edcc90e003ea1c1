"""What the NVML stand-in can't show. These need an idle GPU, and PyTorch 2.5 or later here or at TORCH_PYTHON."""

import fcntl
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from gpuq.devices import mps, nvml
from gpuq.errors import GpuqError
from tests.support.queue import eventually
from tests.support.real_gpu import PYTHON, SHARED_LOCKS, idle_cards

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(900)]  # under xdist each waits for the others

HOLD = [PYTHON, str(Path(__file__).with_name("hold.py"))]


def account(output):
    """What hold.py said, among PyTorch's warnings."""
    found = re.search(r'^\{"pid".*\}$', output, re.MULTILINE)
    return found and json.loads(found[0])


def account_of(queue, run_id):
    def look():
        has_ended, said = queue.run(run_id)["ended_at"], account(queue.log(run_id))
        assert said or not has_ended, queue.log(run_id)
        return said

    return eventually(look, 180)


def hold_outside(queue, card, mib, gate):
    """A process on the card that is not gpuq's, and what NVML then lists there."""
    process = queue.spawn(*HOLD, "--mib", mib, "--until", gate, env={"CUDA_VISIBLE_DEVICES": card.uuid})
    eventually(lambda: account(process.output.read_text()) or process.poll() is not None, 180)
    assert process.poll() is None, process.output.read_text()
    return process, {client.pid: client.memory_mib for client in nvml.sample(card).processes or () if client.is_compute}


@pytest.fixture
def cards():
    """One test at a time has them, or each would be an outsider to the others."""
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        try:
            found = idle_cards()
        except GpuqError as error:
            pytest.skip(str(error))
        yield found
        eventually(lambda: not any(client.is_compute for client in nvml.sample(found[0]).processes or ()))


@pytest.fixture
def queue(cards, make_queue):
    queue = make_queue(GPUQ_STEADY_AFTER="2s", **SHARED_LOCKS)
    yield queue
    queue.cli("down", "--cancel")  # MPS clients are not to be simply killed


@pytest.fixture
def gate(queue):
    return queue.directory / "gate"


@pytest.fixture
def traceable_card(cards, queue):
    """In a container NVML lists the host's pids, or none, and on WSL2 no memory."""
    gate = queue.directory / "probe-gate"
    probe, listed = hold_outside(queue, cards[0], 1, gate)
    gate.touch()
    probe.wait()
    if not listed.get(probe.pid):
        pytest.skip("NVML does not show this machine's own processes with their memory")
    return cards[0]


def test_a_run_sees_exactly_the_card_that_it_was_given(cards, queue):
    queue.cli("up", "--gpus", ",".join(card.uuid for card in cards))
    ids = [queue.submit("--on", card.index, "--", *HOLD, "--mib", 1)[0] for card in cards]
    for card, run_id in zip(cards, ids, strict=True):
        assert account_of(queue, run_id)["uuids"] == [card.uuid]
        assert queue.until(run_id, "completed")["gpus"] == [card.index]


def test_a_run_that_asks_for_no_gpu_sees_none(cards, queue):
    queue.cli("up", "--gpus", cards[0].uuid)
    [run_id] = queue.submit("--gpus", 0, "--", *HOLD)
    assert account_of(queue, run_id)["uuids"] == []


def test_a_process_is_traced_to_its_run_and_its_peak_memory_recorded(traceable_card, queue, gate):
    queue.cli("up", "--gpus", traceable_card.uuid)
    [run_id] = queue.submit("--", *HOLD, "--mib", 1500, "--until", gate)
    pid = account_of(queue, run_id)["pid"]
    queue.until_gpu(
        traceable_card.index,
        lambda gpu: any(
            (each["pid"], each["run"]) == (pid, run_id) and each["memory_mib"] >= 1500
            for each in gpu["processes"] or ()
        ),
    )
    gate.touch()
    # CUDA's own context takes some hundred MiB more.
    assert 1500 <= queue.until(run_id, "completed")["peak_memory_mib"] < 3500


def test_an_outside_process_keeps_runs_off_the_card_and_is_left_alone(cards, queue, gate):
    outsider, listed = hold_outside(queue, cards[0], 1500, gate)
    if not listed:
        pytest.skip("NVML lists no processes on this machine")
    queue.cli("up", "--gpus", cards[0].uuid)
    reason = queue.until_gpu(cards[0].index, "foreign")["reason"]
    assert any(f"pid {pid} " in reason for pid in listed)
    [run_id] = queue.submit("--", *HOLD, "--mib", 1)
    assert queue.run(run_id)["state"] == "staged"
    gate.touch()
    assert outsider.wait() == 0
    queue.until(run_id, "completed")


def test_running_out_of_memory_is_diagnosed(cards, queue):
    if not cards[0].memory_total_mib:
        pytest.skip("this GPU shares the host's memory")
    queue.cli("up", "--gpus", cards[0].uuid)
    [run_id] = queue.submit("--", *HOLD, "--mib", 2 * cards[0].memory_total_mib)
    run = queue.ended(run_id)
    assert (run["state"], run["attempts"][0]["cause"]) == ("failed", "out_of_memory"), queue.log(run_id)
    assert "out of GPU memory" in run["reason"]


def test_measured_memory_packs_a_sweep_onto_one_card(traceable_card, queue, gate):
    queue.cli("up", "--gpus", traceable_card.uuid)
    ids = queue.submit("--vram", "auto", "-p", "mib=256,256,256", "--", *HOLD, "--until", gate)
    for run_id in ids:
        account_of(queue, run_id)
    assert sorted(queue.gpus()[traceable_card.index]["runs"]) == ids
    gate.touch()
    assert [queue.until(run_id, "completed")["attempt"] for run_id in ids] == [1, 1, 1]


@pytest.mark.skipif(not shutil.which(mps.CONTROL), reason=f"{mps.CONTROL} is not on PATH")
def test_runs_that_share_a_card_are_clients_of_its_mps_daemon(traceable_card, queue, gate):
    queue.worker(traceable_card.uuid, "--mps")
    ids = queue.submit("--per-gpu", 2, "-p", "mib=256,256", "--", *HOLD, "--until", gate)
    clients = {(account_of(queue, run_id)["pid"], run_id) for run_id in ids}
    queue.until_gpu(
        traceable_card.index,
        lambda gpu: {(each["pid"], each["run"]) for each in gpu["processes"] or () if each["mps"]} == clients,
    )
    queue.cli("cancel", ids[0])
    queue.until(ids[0], "cancelled")
    gate.touch()
    assert queue.until(ids[1], "completed")["warnings"] == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's workers deny the other GPUs")
def test_nccl_starts_although_the_other_gpus_are_denied(cards, queue):
    if len(cards) < 2:
        pytest.skip("this needs a second idle GPU to deny")
    queue.cli("up", "--gpus", ",".join(card.uuid for card in cards), env={"GPUQ_CGROUPS": "auto"})
    denied, *given = cards
    on = ["--gpus", len(given), "--on", ",".join(card.index for card in given)]
    [probe] = queue.submit(*on, "--shell", f"true < /dev/nvidia{denied.minor}")
    if queue.ended(probe)["state"] == "completed":
        pytest.skip("this host has no device filter: `gpuq doctor` says why")
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", len(given)]
    [run_id] = queue.submit(*on, "--env", "NCCL_DEBUG=WARN", "--", *torchrun, Path(__file__).with_name("all_reduce.py"))
    eventually(lambda: queue.run(run_id)["ended_at"], 300)
    assert queue.run(run_id)["state"] == "completed", queue.log(run_id)
    assert f"sum {len(given)} on {len(given)} GPUs" in queue.log(run_id)
