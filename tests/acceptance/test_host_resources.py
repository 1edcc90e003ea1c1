"""Cores and memory: placed with the GPUs, measured, and kept to."""

import sys

import pytest

HOG = """
import os, sys, time
data = b"x" * (int(sys.argv[1]) << 20)
for _ in range(int(sys.argv[2])):
    if os.fork() == 0:
        time.sleep(float(sys.argv[3]))
        os._exit(0)
time.sleep(float(sys.argv[3]))
"""


def hog(mib, forks=0, seconds=60):
    return [sys.executable, "-S", "-c", HOG, str(mib), str(forks), str(seconds)]


@pytest.fixture
def host(make_queue, machine):
    return make_queue(machine, GPUQ_HOST_CPUS="8", GPUQ_HOST_MEMORY="10G")


def test_a_run_waits_for_memory_or_cores_beside_a_free_card_and_says_so(host):
    host.up(3)
    (first,) = host.submit("--mem", "6G", "--cpus", 6, "--", *host.gated())
    needs_memory = host.post(host.gated(), mem="6G")
    assert host.run(needs_memory)["reason_code"] == "waiting_for_memory"
    assert "4 GiB left beside run 1" in host.run(needs_memory)["reason"]
    needs_cores = host.post(host.gated(), cpus=4)
    assert host.run(needs_cores)["reason_code"] == "waiting_for_cpus"
    assert host.ended(host.post(["true"]))["state"] == "completed"
    (shown,) = host.json("hosts")
    assert shown | {"name": None, "confinement": None} == {
        "name": None,
        "state": "online",
        "confinement": None,
        "cpus": 8,
        "cpus_reserved": 6,
        "memory_mib": 10240,
        "memory_reserved_mib": 6144,
        "slurm_job": None,
        "ends_at": None,
        "freezing": "no",
    }
    assert "6 of 8" in host.cli("hosts").stdout
    host.open_gate(first)
    assert [host.until(each, "running")["mem_mib"] for each in (needs_memory, needs_cores)] == [6144, None]


def test_a_request_that_no_host_can_meet_says_so_and_blocks_nothing(host):
    host.up(1)
    assert "no known host can meet the request for 64 GiB" in host.cli("submit", "--mem", "64G", "true").stderr
    assert "has 8 cores and 10 GiB" in host.cli("submit", "--gpus", 0, "--cpus", 9, "true").stderr
    assert host.run(1)["reason_code"] == "no_such_device"
    assert host.ended(host.post(["true"], mem="10G", cpus=8))["state"] == "completed"
    assert "not a memory size" in host.cli("submit", "--mem", "32", "true", status=2).stderr


def test_cpus_sets_the_threads_unless_the_author_did(host):
    host.env.pop("OMP_NUM_THREADS", None)
    host.cli("up", env={**host.machine.add(1).env, "OMP_NUM_THREADS": "99"})
    show = ["sh", "-c", "echo threads ${OMP_NUM_THREADS-unset}"]
    runs = [
        host.post(show, cpus=3),
        *host.submit("--cpus", 3, "--env", "OMP_NUM_THREADS=1", "--", *show),
        *host.submit("--", *show),
    ]
    assert [host.log(host.ended(run)["id"]).split()[1] for run in runs] == ["3", "1", "unset"]


def test_a_run_over_its_memory_fails_with_the_numbers_and_its_neighbours_go_on(host):
    host.up(3)
    neighbour = host.post(host.gated())
    over, forked = host.post(hog(300), mem="100M"), host.post(hog(120, forks=3, seconds=4), mem="250M")
    failed = host.ended(over)
    assert (failed["state"], failed["reason_code"]) == ("failed", "out_of_host_memory")
    assert "--mem of 100 MiB" in failed["reason"]
    assert failed["peak_host_memory_mib"] >= 100
    fits = host.ended(forked)
    assert fits["state"] == "completed"
    assert 120 <= fits["peak_host_memory_mib"] < 250
    assert host.until(neighbour, lambda run: run["peak_host_memory_mib"])["state"] == "running"
    assert "out of host memory" in host.cli("report").stdout


def test_the_peak_of_a_short_run_is_known_and_a_mapped_file_is_not_held_against_a_run(host):
    host.up(2)
    with (host.work / "data").open("wb") as file:
        file.write(bytes(200 << 20))
    program = "import mmap, time; f = open('data'); m = mmap.mmap(f.fileno(), 0, prot=1); m.find(b'x'); time.sleep(4)"
    mapped = host.post([sys.executable, "-S", "-c", program], mem="100M", cwd=str(host.work))
    assert host.ended(host.post(hog(150, seconds=0)))["peak_host_memory_mib"] >= 145
    assert host.ended(mapped)["state"] == "completed"


def test_a_batch_scripts_memory_and_cores_are_not_placed(host):
    host.up(1)
    host.cli("sbatch", "--mem=500G", "-c", 64, "--wait", "--wrap", "true")
    assert (host.run(1)["mem_mib"], host.run(1)["cpus"]) == (None, None)
