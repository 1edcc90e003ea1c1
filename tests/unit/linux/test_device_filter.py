"""The device filter, on cgroups that the test makes."""

import os
import subprocess
from pathlib import Path

import pytest

from gpuq.linux import device_filter
from gpuq.linux.cgroup import Cgroup

BPF_F_ALLOW_OVERRIDE = 1


@pytest.fixture
def parent():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)
    if top is None or not device_filter.is_permitted(top):
        pytest.skip("this needs root, and cgroup v2")
    cgroup = Cgroup(str(top / f"gpuq-test-{os.urandom(4).hex()}"))
    cgroup.create(None)
    yield cgroup
    cgroup.remove()


@pytest.mark.parametrize("flags", [BPF_F_ALLOW_OVERRIDE, device_filter.BPF_F_ALLOW_MULTI])
def test_what_a_cgroup_above_denies_stays_denied(parent, flags):
    device_filter._attach(parent.path, device_filter._load([os.stat("/dev/full").st_rdev]), flags)
    os.mkdir(f"{parent.path}/scope")
    run = Cgroup(f"{parent.path}/scope/run")
    run.create(None)
    device_filter.deny(run.path, [os.stat("/dev/zero").st_rdev])
    line = 'echo $$ > "$0/cgroup.procs"; for name in full zero null; do true < /dev/$name && echo $name; done'
    assert subprocess.run(["bash", "-c", line, run.path], capture_output=True, text=True, check=True).stdout == "null\n"
