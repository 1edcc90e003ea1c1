"""Where runs must stay with their worker, and where they get cgroups without systemd."""

import subprocess
import sys

import pytest

from tests.support.queue import is_alive
from tests.systemd.system import CGROUPS, cgroup_of, cgroups_of_attempts

TRY = """
import subprocess
from gpuq.daemons import cgroup_parent
try:
    with cgroup_parent.start(lambda prefix: subprocess.Popen([*prefix, "cat"], stdin=subprocess.PIPE))[0]:
        print("a cgroup was had")
except cgroup_parent.NoCgroups as error:
    print(error)
"""
HOG = """
import subprocess
from gpuq.daemons import cgroup_parent
from gpuq.linux import cgroup, device_filter
process, parent = cgroup_parent.start(lambda prefix: subprocess.Popen([*prefix, "true"]))
own = cgroup.Cgroup(f"{parent}/gpuq-run1")
own.create(20)
subprocess.run(["tail", "/dev/zero"], preexec_fn=own.join)
print(device_filter.is_permitted(parent), own.oom_facts())
own.remove()
"""
SCOPE = ["systemd-run", "--scope", "--quiet"]


def in_own_mounts(line):
    return ["unshare", "--mount", "sh", "-c", f'{line} && exec "$@"', "sh"]


@pytest.mark.parametrize(
    ("around", "reason"),
    [
        (["env", "GPUQ_CGROUPS=off"], "GPUQ_CGROUPS is off"),
        (["env", "SLURM_JOB_ID=7"], "a Slurm job"),
        ([*SCOPE, "--unit=node_slurmstepd"], "a Slurm job"),
        ([*SCOPE, "--unit=limited", "-pMemoryMax=1G"], "would escape the memory.max of limited.scope"),
        (in_own_mounts(f"mount -o remount,bind,ro {CGROUPS}"), "read-only"),
        (in_own_mounts("mount -t tmpfs none /run"), "there is no systemd"),
        (in_own_mounts("mount --bind /bin/false /usr/bin/systemd-run"), "did not make a scope"),
    ],
)
def test_no_cgroup_is_taken(around, reason):
    assert reason in subprocess.run([*around, sys.executable, "-c", TRY], capture_output=True, text=True).stdout


def test_a_user_who_does_not_linger_keeps_their_runs_after_a_logout_and_is_told_how_to_get_cgroups(make_queue):
    queue = make_queue("user2")
    queue.cli("up", "--gpus", 0)
    assert queue.confinement() == ("watched", "watched")
    run_id, pid = queue.sleeper(mem="100M")
    assert cgroup_of(pid).name.startswith("session-")
    assert "loginctl enable-linger" in queue.advice()
    manager = f"user@{cgroup_of(pid).parent.stem.removeprefix('user-')}.service"
    subprocess.run(["systemctl", "stop", manager], check=True)  # as logind does after the last logout
    assert is_alive(pid)
    assert queue.finish(run_id)["warnings"] == []
    queue.close()


def test_root_needs_no_systemd():
    around = in_own_mounts(f"mount -t tmpfs none /run && echo $$ >{CGROUPS}/cgroup.procs")
    assert subprocess.run([*around, sys.executable, "-c", HOG], capture_output=True, text=True).stdout == (
        "True {'out_of_memory': True, 'peak_host_memory_mib': 20}\n"
    )
    assert cgroups_of_attempts() == []
