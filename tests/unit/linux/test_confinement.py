"""What can be told of cgroups without one. tests/systemd has the rest."""

import signal

import pytest

from gpuq.attempt.outcome import command_outcome
from gpuq.attempt.record import Record
from gpuq.base import settings
from gpuq.daemons import systemd
from gpuq.devices import cuda_variables
from gpuq.errors import InvalidRequest
from gpuq.linux.cgroup import Cgroup
from gpuq.model import Hardware, RunOptions
from gpuq.views import Cause


@pytest.mark.parametrize(
    ("pins", "sees_only_these", "mask"),
    [
        (["3"], True, "0"),
        (["10", "2"], True, "1,0"),
        (["10", "2"], False, "10,2"),
        (["0", "GPU-2"], False, "GPU-0,GPU-2"),
        (["1", "GPU-2"], True, "GPU-1,GPU-2"),
        ([], True, ""),
    ],
)
def test_the_mask_counts_only_the_gpus_that_are_left_and_has_one_form(pins, sees_only_these, mask):
    gpus = [Hardware(pin, pin, uuid=f"GPU-{pin.removeprefix('GPU-')}") for pin in pins]
    assert cuda_variables.mask_of(gpus, sees_only_these=sees_only_these) == mask


@pytest.mark.parametrize(
    ("kills", "own_shortages", "limit", "facts"),
    [
        (0, 1, 2**30, {}),
        (2, 1, 2**30, {"out_of_memory": True, "peak_host_memory_mib": 1024}),
        (1, 0, 2**30, {"oom_killed": True}),
        (1, 0, "max", {"oom_killed": True}),
    ],
)
def test_a_kill_is_put_down_to_the_runs_limit_only_if_that_ran_out(tmp_path, kills, own_shortages, limit, facts):
    (tmp_path / "memory.events").write_text(f"oom 1\noom_kill {kills}\n")
    (tmp_path / "memory.events.local").write_text(f"oom {own_shortages}\noom_kill 0\n")
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    assert Cgroup(str(tmp_path)).oom_facts() == facts


def test_a_cgroup_that_is_gone_reads_as_empty(tmp_path):
    cgroup = Cgroup(str(tmp_path / "gone"))
    cgroup.kill()
    cgroup.remove()
    assert (cgroup.is_populated(), cgroup.processes(), cgroup.used_kib(), cgroup.oom_facts()) == (False, [], 0, {})


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ({"signal": signal.SIGKILL}, Cause.OUT_OF_HOST_MEMORY),
        ({"exit_code": 137}, Cause.OUT_OF_HOST_MEMORY),
        ({"signal": signal.SIGKILL, "timed_out": True}, Cause.TIME_LIMIT),
        ({"exit_code": 1}, Cause.EXIT_CODE),
        ({"exit_code": 0}, None),
    ],
)
def test_a_run_that_outlives_the_hosts_shortage_keeps_its_own_outcome(tmp_path, ending, cause):
    outcome = command_outcome(Record(oom_killed=True, **ending), tmp_path / "log", RunOptions(mem_mib=100))
    assert (outcome.cause, outcome.mem_limit_mib) == (cause, None)


@pytest.mark.parametrize(
    ("groups", "is_job"),
    [
        ("0::/system.slice/node_slurmstepd.scope/job_7/step_0", True),
        ("4:memory:/slurm/uid_1000/job_7/step_0", True),
        ("0::/user.slice/user-1000.slice/user@1000.service/app.slice/gpuq-slurm1-gpu0.service", False),
    ],
)
def test_a_slurm_job_is_told_by_its_cgroup_and_not_by_the_hosts_name(monkeypatch, groups, is_job):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setattr(systemd, "control_groups", lambda pid: groups)
    assert systemd.is_in_slurm_job() == is_job


def test_a_wrong_setting_is_named(monkeypatch):
    monkeypatch.setenv("GPUQ_CGROUPS", "no")
    with pytest.raises(InvalidRequest, match="GPUQ_CGROUPS is not valid: 'no' is neither auto nor off"):
        settings.check()
