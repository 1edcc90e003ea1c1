"""`--per-gpu auto` on a shared queue."""

import sys

import pytest

from tests.support.queue import eventually
from tests.sweeps.test_packing import TRAIN


@pytest.mark.slow
def test_a_members_sweep_is_packed_and_its_pace_is_their_own(make_lab):
    lab = make_lab(GPUQ_STEADY_AFTER="1s", GPUQ_HOST_CPUS="64")
    ann, bob = lab.add_member("ann"), lab.add_member("bob")
    lab.up(1)
    script = [sys.executable, "-S", TRAIN, "--directory", ann.work, "--gains", "1,2,3"]
    ids = ann.submit("-p", "seed=range[3]", "--per-gpu", "auto", "--", *script)

    eventually(lambda: ann.run(ids[2])["steps_per_s"])
    assert "times the pace of one" in ann.run(ids[0])["packing"]
    assert (bob.run(ids[0])["steps_per_s"], bob.run(ids[0])["packing"]) == (None, None)
    assert "is busy with runs 1, 2, 3" in bob.run(bob.hold_gpu(per_gpu="auto"))["reason"]
