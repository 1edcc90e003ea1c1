"""Getting a cgroup under which those of attempts may be made: a scope that systemd delegates, where there is one."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from gpuq.base import files, settings
from gpuq.daemons import systemd
from gpuq.errors import GpuqError
from gpuq.linux import offer
from gpuq.linux.offer import CGROUPS

# Starts a process, with these words before its command.
Spawn = Callable[[list[str]], subprocess.Popen[bytes]]

POLL_S = 0.005
_LIMITS = ("memory.max", "memory.high", "cpu.max", "cpuset.cpus")
_ON_THE_HOST = "Run the workers on the host itself, under systemd"


class NoCgroups(GpuqError):
    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.remedy = remedy


def start(spawn: Spawn) -> tuple[subprocess.Popen[bytes], Path]:
    """Starts a process whose children may join cgroups under the returned one. A scope lasts until all have ended."""
    _check_machine()
    if not systemd.has_booted():
        _check_root_cgroup()
        return spawn([]), CGROUPS
    if os.geteuid() != 0:
        _check_user_manager()
    # Not `gpuq-*`, by which people restart and stop gpuq's own units.
    unit = f"runs-{systemd.unit_name(os.urandom(4).hex(), 'scope')}"
    try:
        process = spawn(systemd.runs_scope_command(unit))
    except OSError as error:
        raise NoCgroups(f"systemd-run can't be started: {error.strerror}") from None
    try:
        scope = _wait_for_scope(process, unit)
        _check_no_limit_is_escaped(scope)
        _enable_memory_limits(scope, process.pid)
    except NoCgroups:
        with process:
            process.kill()
        raise
    return process, scope


def _check_machine() -> None:
    if not settings.uses_cgroups():
        raise NoCgroups("GPUQ_CGROUPS is off", "Unset it")
    if systemd.is_in_slurm_job():
        raise NoCgroups("this is a Slurm job, whose cgroup its runs must not leave")
    if not (CGROUPS / "cgroup.controllers").exists():
        raise NoCgroups("cgroup v2 is not in use here", "Boot the host with systemd.unified_cgroup_hierarchy=1")
    if not offer.has_writable_cgroups():
        raise NoCgroups("cgroups are read-only here, as in a container", _ON_THE_HOST)
    if "memory" not in files.words_of(CGROUPS / "cgroup.controllers"):
        raise NoCgroups("the kernel's memory controller is off", "Boot the host with cgroup_enable=memory")


def _check_root_cgroup() -> None:
    """Checks that, with no systemd, the root cgroup is gpuq's to use. A process deeper down has another manager."""
    is_near = CGROUPS in (_cgroup_of(os.getpid()), _cgroup_of(os.getpid()).parent)
    if not (is_near and os.access(CGROUPS, os.W_OK) and "memory" in files.words_of(CGROUPS / "cgroup.subtree_control")):
        raise NoCgroups(f"there is no systemd, and {CGROUPS} is not open to gpuq for memory limits", _ON_THE_HOST)
    _check_no_limit_is_escaped(CGROUPS)


def _check_user_manager() -> None:
    linger = f"`loginctl enable-linger`, or ask for `sudo loginctl enable-linger {shlex.quote(settings.user())}`"
    if not systemd.has_user_manager():
        raise NoCgroups("your systemd manager can't be reached", "Log in as from ssh, and not through su or sudo")
    if not systemd.scopes_last_as_long():
        raise NoCgroups("lingering is off, so your last logout would end runs that are in cgroups", f"Run {linger}")


def _wait_for_scope(process: subprocess.Popen[bytes], unit: str) -> Path:
    deadline = time.monotonic() + systemd.ANSWER_S
    while (found := _cgroup_of(process.pid)).name != unit:
        if process.poll() is not None or time.monotonic() > deadline:
            command = "systemd-run --scope true" if os.geteuid() == 0 else "systemd-run --user --scope true"
            raise NoCgroups("systemd did not make a scope for runs", f"See what `{command}` says")
        time.sleep(POLL_S)
    return found


def _check_no_limit_is_escaped(parent: Path) -> None:
    """Refuses a parent under which runs would escape a limit that is on this worker."""
    own = _cgroup_of(os.getpid())
    for left in (group for group in (own, *own.parents) if not parent.is_relative_to(group)):
        for name in _LIMITS:
            if files.words_of(left / name)[:1] not in ([], ["max"]):
                reason = f"runs would escape the {name} of {left.name}"
                raise NoCgroups(reason, "Set GPUQ_HOST_MEMORY and GPUQ_HOST_CPUS in place of that limit")


def _enable_memory_limits(scope: Path, pid: int) -> None:
    """Turns on memory limits below the scope. It may then have no process of its own, so that moves to a child."""
    if "memory" not in files.words_of(scope / "cgroup.controllers"):
        remedy = "Ask for `Delegate=memory pids` in user@.service"
        raise NoCgroups("systemd does not delegate the memory controller", remedy)
    try:
        (scope / "shims").mkdir()
        (scope / "shims/cgroup.procs").write_text(str(pid))
        (scope / "cgroup.subtree_control").write_text("+memory")
    except OSError as error:
        raise NoCgroups(f"{scope} can't be divided: {error.strerror}") from None


def _cgroup_of(pid: int) -> Path:
    lines = systemd.control_groups(pid).splitlines()
    return CGROUPS / next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), "")
