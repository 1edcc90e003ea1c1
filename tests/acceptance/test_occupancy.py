"""Who is on each GPU, through the NVML stand-in."""

import getpass
import shlex

import pytest
import redis

from tests.support.machine import GPU_IS_LOST
from tests.support.queue import eventually, is_alive, kill

# Answers as the real control program is documented to, and writes down what it is told.
MPS_CONTROL = """#!/bin/sh
cd "$CUDA_MPS_PIPE_DIRECTORY" || exit 1
[ "$1" = -d ] && { echo "$CUDA_VISIBLE_DEVICES" > up; exit; }
[ -e up ] || exit 1
read -r line
echo "$line" >> told
case $line in
get_server_list) echo 4242 ;;
get_client_list*) awk '$4 == "M" {print $2}' "$NVML_STAND_IN"/processes/* ;;
quit) rm up ;;
esac
"""


def test_a_grandchild_is_traced_to_its_run_and_its_use_recorded(queue):
    inner = shlex.join(queue.gated("--mib", 3000, "--util", 80))
    run = queue.up().post(
        [f'(env -i NVML_STAND_IN="$NVML_STAND_IN" CUDA_VISIBLE_DEVICES=0 setsid {inner} &) | cat'], shell=True
    )
    gpu = queue.until_gpu(0, lambda gpu: gpu["processes"])
    (process,) = gpu["processes"]
    assert (process["run"], process["memory_mib"], process["user"]) == (run, 3000, getpass.getuser())
    expected = {"state": "busy", "runs": [run], "memory_used_mib": 3000, "memory_total_mib": 24576, "utilization": 80}
    assert gpu.items() >= {**expected, "temperature_c": 41, "power_w": 28.5, "compute_mode": "default"}.items()
    queue.open_gate(0)
    ended = queue.ended(run)
    assert ended["peak_memory_mib"] == 3000
    assert 0 < ended["mean_utilization"] <= 80


def test_a_large_outside_process_blocks_and_a_small_idle_one_does_not(queue, machine):
    outsider = queue.spawn("sleep", 600)
    machine.add().put_process(0, outsider.pid, 20 * 1024)
    queue.cli("up")
    run = queue.post(["true"])
    assert f"pid {outsider.pid} ({getpass.getuser()}, sleep, 20 GiB)" in queue.run(run)["reason"]
    assert queue.gpus()["0"]["state"] == "foreign"
    too_large = queue.post(["true"], vram="6G")
    assert queue.ended(queue.post(["true"], vram="3G"))["state"] == "completed"
    assert queue.run(too_large)["state"] == "staged"

    machine.put_process(0, outsider.pid, 600)
    queue.cli("wait", run, too_large)
    assert queue.until_gpu(0, "free")["processes"][0]["run"] is None
    machine.put_process(0, outsider.pid, 600, util=50)
    queue.until_gpu(0, "foreign")
    assert outsider.poll() is None


def test_a_display_server_blocks_nothing_and_the_threshold_is_a_setting(make_queue, machine):
    queue = make_queue(machine, GPUQ_FOREIGN_MEMORY="4G")
    machine.add().put_process(0, queue.spawn("sleep", 600).pid, 5000, kind="G", util=30)
    machine.put_process(0, queue.spawn("sleep", 600).pid, 3000)
    queue.cli("up")
    queue.submit("--wait", "true")
    assert len(queue.gpus()["0"]["processes"]) == 2


def test_a_run_on_the_wrong_card_is_warned_and_keeps_others_off_it(queue):
    run = queue.up(2).post(["env", "CUDA_VISIBLE_DEVICES=0", *queue.gated("--mib", 200, "--util", 0)], on=["1"])
    gpu = queue.until_gpu(0, "foreign")
    assert gpu["processes"][0]["run"] == run
    assert "GPU 0, which it was not given" in queue.until(run, lambda run: run["warnings"])["warnings"][0]
    assert f"run {run}" in queue.gpus()["0"]["warnings"][0]
    other = queue.post(["true"])
    assert f"of run {run}" in queue.run(other)["reason"]
    queue.open_gate(run)
    queue.until(other, "completed")


def test_a_run_that_does_not_use_its_card_is_warned(make_queue, machine):
    queue = make_queue(machine, GPUQ_UNUSED_AFTER="5s").up(2)
    working = queue.post(queue.gated("--mib", 100))
    idle = queue.post(queue.gated())
    assert "has held GPU 1 for 5s without using it" in queue.until(idle, lambda run: run["warnings"])["warnings"][0]
    assert queue.run(working)["warnings"] == []


def test_processes_with_the_hosts_pids_are_unknown_and_not_taken_for_outsiders(queue, machine):
    first = queue.up().post(queue.gated(), per_gpu=2)
    queue.started(first)
    machine.put_process(0, 4_194_000, 5000, kind="H")
    (process,) = queue.until_gpu(0, lambda gpu: gpu["processes"])["processes"]
    assert (process["user"], process["run"]) == (None, None)
    assert queue.ended(queue.post(["sleep", "2"], per_gpu=2))["state"] == "completed"
    assert queue.gpus()["0"]["reason"] is None
    queue.open_gate(first)
    queue.until_gpu(0, "foreign")


@pytest.mark.parametrize(("fault", "cause"), [({"error": GPU_IS_LOST}, "lost"), ({"hang": 1}, "does not answer")])
def test_a_lost_or_hanging_card_is_unknown_while_the_others_carry_on(queue, machine, fault, cause):
    queue.up(2)
    machine.set(0, **fault)
    gpu = queue.until_gpu(0, lambda gpu: gpu["state"] == "error" and gpu["temperature_c"] is None)
    assert cause in gpu["reason"]
    assert (gpu["memory_used_mib"], gpu["utilization"], gpu["processes"]) == (None, None, None)
    assert queue.ended(queue.post(["true"]))["gpus"] == ["1"]
    waiting = queue.post(["true"], on=["0"])
    assert cause in queue.run(waiting)["reason"]
    machine.set(0, error=0, hang=0)
    queue.until(waiting, "completed")


def test_missing_readings_are_unknown_and_never_zero(queue):
    gpu = queue.up(no_memory=1, no_processes=1).gpus()["0"]
    assert (gpu["memory_used_mib"], gpu["memory_total_mib"], gpu["processes"], gpu["mps"]) == (None,) * 4
    assert "can't see" in gpu["warnings"][0]
    queue.submit("--wait", "true")
    kill(gpu["worker_pid"])
    assert queue.until_gpu(0, "offline")["utilization"] is None


def test_idle_polling_writes_nothing(queue, machine):
    with redis.Redis.from_url(queue.up(2).json("status")["redis_url"]) as connection:
        eventually(lambda: connection.info("clients")["blocked_clients"] == 2)
        before = connection.info("persistence")["aof_current_size"]
        for degrees in (50, 60, 70):
            machine.set(0, temperature=degrees)
            queue.until_gpu(0, lambda gpu, degrees=degrees: gpu["temperature_c"] == degrees)
        assert connection.info("persistence")["aof_current_size"] == before


def test_each_mig_instance_gets_a_worker_and_its_parent_none(queue, machine):
    machine.add(name="Tesla V100").add(name="NVIDIA A100", total=40960).split(1, "3g.20gb", "1g.5gb")
    assert "instances: 1:0, 1:1" in queue.cli("worker", "--gpu", 1, status=1).stderr
    queue.cli("up")
    assert list(queue.gpus()) == ["0", "1:0", "1:1"]
    run = queue.post(queue.gated("--mib", 1000), gpu_type="1G.5gb")
    assert queue.started(run)["mask"] == machine.uuid("1:1")
    gpu = queue.until_gpu("1:1", lambda gpu: gpu["processes"])
    assert (gpu["processes"][0]["run"], gpu["utilization"], gpu["memory_total_mib"]) == (run, None, 5120)
    assert "no known device" in queue.run(queue.post(["true"], gpus=2))["reason"]


def test_one_command_tells_mps_clients_from_time_slicing(queue, machine):
    machine.add(2, name="Tesla V100")
    for index, kind in (0, "C"), (0, "C"), (1, "M"):
        machine.put_process(index, queue.spawn("sleep", 600).pid, 2000, kind=kind)
    queue.cli("up")
    assert [(gpu["mps"], [each["mps"] for each in gpu["processes"]]) for gpu in queue.json("gpus")] == [
        (False, [False, False]),
        (True, [True]),
    ]
    table = queue.cli("gpus").stdout
    assert "time-sliced" in table
    assert "MPS client" in table
    assert table.count(f"{getpass.getuser()}  sleep  2 GiB  outside gpuq") == 3
    run = queue.ended(queue.post(["printenv", "CUDA_VISIBLE_DEVICES"], gpus=0))
    assert queue.log(run["id"]) == "\n"


def test_a_private_mps_daemon_serves_shared_runs_for_as_long_as_they_last(queue, machine, scratch):
    machine.add()
    queue.cli("status")
    assert (
        "nvidia-cuda-mps-control" in queue.cli("worker", "--gpu", 0, "--mps", env={"PATH": "/nowhere"}, status=1).stderr
    )
    (scratch / "nvidia-cuda-mps-control").write_text(MPS_CONTROL)
    (scratch / "nvidia-cuda-mps-control").chmod(0o755)
    queue.env["PATH"] = f"{scratch}:{queue.env['PATH']}"
    worker, daemon = queue.worker(0, "--mps"), queue.home / "mps-0"

    limit = queue.ended(queue.post(["printenv", "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"], vram="2G"))
    assert queue.log(limit["id"]) == "0=2048M\n"
    deaf = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh"]
    client = queue.post([*deaf, *queue.gated("--mib", 500)], vram="2G", grace=0.2)
    polite = queue.post(queue.gated("--mib", 500), vram="2G")
    stray = queue.post(["env", "-u", "CUDA_MPS_PIPE_DIRECTORY", *queue.gated("--mib", 500)], vram="2G")
    assert queue.started(client)["mask"] == "0"
    assert (daemon / "up").read_text().strip() == machine.uuid(0)
    assert "failed to connect to MPS" in queue.until(stray, lambda run: run["warnings"])["warnings"][0]
    assert queue.run(client)["warnings"] == []

    queue.started(polite)
    worker.terminate()
    worker.wait()
    assert (daemon / "up").exists()
    queue.cli("down", "--cancel")
    assert f"terminate_client 4242 {queue.started(client)['pid']}" in (daemon / "told").read_text()
    assert f"terminate_client 4242 {queue.started(polite)['pid']}" in (daemon / "told").read_text()
    assert not is_alive(queue.started(client)["pid"])
    assert not (daemon / "up").exists()
