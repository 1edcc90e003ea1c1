import os

import pytest

from gpuq.linux import offer


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": 2**30, "job/step/memory.max": "max", "job/cpu.max": "150000 100000"}),
        ("0::/outside/the/container", {"memory.max": 2**30, "cpu.max": "50000 100000"}),
        (
            "5:memory:/job\n4:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": 2**30,
                "cpu/job/cpu.cfs_quota_us": 1000,
                "cpu/job/cpu.cfs_period_us": 1000,
            },
        ),
    ],
)
def test_a_host_offers_no_more_than_any_control_group_above_the_worker(tmp_path, monkeypatch, membership, files):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    places = tmp_path, tmp_path / "membership"
    assert (offer.cores(*places), offer.memory_mib(*places)) == (1, 1024)
    monkeypatch.setenv("GPUQ_HOST_CPUS", "48")
    monkeypatch.setenv("GPUQ_HOST_MEMORY", "2G")
    assert (offer.cores(*places), offer.memory_mib(*places)) == (48, 2048)


def test_without_a_limit_it_offers_the_machine(tmp_path):
    assert offer.cores(tmp_path, tmp_path / "none") == len(os.sched_getaffinity(0))
    assert offer.memory_mib(tmp_path, tmp_path / "none") > 100
