"""systemd: gpuq's installed units, scopes for its processes, and what a logout ends."""

import contextlib
import enum
import functools
import os
import re
import subprocess
from pathlib import Path

from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.errors import GpuqError

ANSWER_S = 30
_SCOPE_OPTIONS = ("--scope", "--quiet", "--collect", "-pTasksMax=infinity")
# With Delegate, the OOM kill of one run does not stop the scope. Older managers refuse OOMPolicy on a scope.
_SCOPE = ("systemd-run", "--user", *_SCOPE_OPTIONS, "-pDelegate=yes")


class Placement(enum.Enum):
    """Where in systemd's tree a process is."""

    SESSION = enum.auto()  # in a login session, as from ssh
    OWN_UNIT = enum.auto()  # under the user's manager, in a unit or scope of gpuq's
    OTHER_UNIT = enum.auto()  # under the user's manager, in the unit of a terminal or the like
    OUTSIDE = enum.auto()  # in a system service, a container or a Slurm job, or there is no systemd


def run(*command: str, timeout_s: float = ANSWER_S) -> str:
    """The output of one of systemd's programs. Raises GpuqError with its complaint."""
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=timeout_s, check=False
        )
    except (FileNotFoundError, PermissionError):
        raise GpuqError(f"{command[0]} is not installed") from None
    except subprocess.TimeoutExpired:
        raise GpuqError(f"{command[0]} did not answer in {timeout_s} s") from None
    if result.returncode:
        raise GpuqError(result.stderr.strip().rstrip(".") or f"exit status {result.returncode}")
    return result.stdout.strip()


def _try_run(*command: str) -> str | None:
    """The output, or None if the program fails."""
    with contextlib.suppress(GpuqError):
        return run(*command)
    return None


class Manager(enum.StrEnum):
    """A systemd manager, as its option for systemctl. A shared queue's units are the system's."""

    USER = "--user"
    SYSTEM = "--system"

    @property
    def unit_directory(self) -> Path:
        if self is Manager.SYSTEM:
            return Path("/etc/systemd/system")
        return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "systemd/user"


def _managers() -> list[Manager]:
    return list(Manager) if os.geteuid() == 0 else [Manager.USER]


def unit_name(role: str, kind: str = "service") -> str:
    """The name of this host's unit for a role: `service`, or such as `gpu0` for a worker."""
    host = re.sub(r"[^A-Za-z0-9.-]", "_", settings.host())
    return f"gpuq-{host}-{role}.{kind}"


def quoted(text: str) -> str:
    """One word of a unit's setting, which systemd reads back unchanged."""
    text = re.sub(r'(["\\])', r"\\\1", text).replace("%", "%%")
    return text if re.fullmatch(r"[\w/.:=,-]+", text) else f'"{text}"'


def host_units(manager: Manager) -> list[str]:
    """The units that are installed under this host's name, for whichever state directory."""
    pattern = re.escape(unit_name("ROLE")).replace(r"ROLE\.service", r"(service|gpu[\d:]+)\.service")
    return sorted(path.name for path in manager.unit_directory.glob("gpuq-*") if re.fullmatch(pattern, path.name))


def _own_unit_lines(home: Home, manager: Manager, unit: str) -> list[str]:
    """The lines of a unit's file, or none if the unit is another state directory's."""
    lines = files.read_if_usable(manager.unit_directory / unit).splitlines()
    return lines if f"Environment={quoted(f'GPUQ_HOME={home.path}')}" in lines else []


def start_unit(home: Home, role: str, arguments: list[str]) -> tuple[Manager, str] | None:
    """Starts the role's unit, if one is enabled for this state directory with these arguments, and returns it."""
    if role != "service" and is_in_slurm_job():  # a unit would know neither the job's GPUs nor its end
        return None
    unit = unit_name(role)
    for manager in _managers():
        command = next((line for line in _own_unit_lines(home, manager, unit) if line.startswith("ExecStart=")), "")
        if set(arguments) <= set(command.split()) and _try_run("systemctl", manager, "is-enabled", unit) is not None:
            forget_failures(manager, [unit])
            return None if _try_run("systemctl", manager, "start", unit) is None else (manager, unit)
    return None


def forget_failures(manager: Manager, units: list[str]) -> None:
    """Resets the units' counts of failures. One that has failed too often refuses to start until then."""
    _try_run("systemctl", manager, "reset-failed", *units)


def is_active(manager: Manager, unit: str) -> bool:
    return _try_run("systemctl", manager, "is-active", unit) is not None


def stop_units(home: Home, *, with_service: bool) -> None:
    """Stops this state directory's units, so that systemd does not restart what has crashed or had to be killed."""
    for manager in _managers():
        units = [unit for unit in host_units(manager) if _own_unit_lines(home, manager, unit)]
        if chosen := [unit for unit in units if with_service or unit != unit_name("service")]:
            _try_run("systemctl", manager, "stop", "--no-block", *chosen)


def is_lingering() -> bool:
    """Whether the user's manager outlasts their last logout. If not, all that is under it ends then."""
    return _try_run("loginctl", "show-user", str(os.getuid()), "--property=Linger", "--value") == "yes"


def kills_sessions() -> bool:
    """Whether the processes of this user's login session are ended with it, by the rule of logind.conf(5)."""
    shown = _try_run("loginctl", "show-session", "--all") or ""  # with no session named: logind's own settings
    values = {name: value.split() for name, _, value in (line.partition("=") for line in shown.splitlines())}
    if settings.user() in (values.get("KillExcludeUsers") or ["root"]):
        return False
    if only := values.get("KillOnlyUsers"):
        return settings.user() in only
    return values.get("KillUserProcesses") == ["yes"]


def control_groups(pid: int) -> str:
    return files.read_if_usable(Path(f"/proc/{pid}/cgroup"))


def placement(pid: int) -> Placement:
    groups = control_groups(pid)
    if re.search(r"/user@\d+\.service/.*\bgpuq-[^/]*\.(service|scope)$", groups, re.MULTILINE):
        return Placement.OWN_UNIT
    if re.search(r"/user@\d+\.service/", groups):
        return Placement.OTHER_UNIT
    if re.search(r"/session-\w+\.scope$", groups, re.MULTILINE):
        return Placement.SESSION
    return Placement.OUTSIDE


def scope_command(role: str) -> list[str]:
    """What to put before a command so that it gets a scope of its own. Empty where it should stay where it is."""
    if not _should_use_scopes():
        return []
    # The scope of an earlier worker lives on for as long as its runs do, so each needs a new name.
    unit = unit_name(f"{role}-{os.urandom(4).hex()}", "scope")
    return [*_SCOPE, f"--unit={unit}", f"--description=gpuq {role}", "--"]


def runs_scope_command(unit: str) -> list[str]:
    """What to put before a command so that it gets a scope which it may divide. Root's is the system manager's."""
    manager = Manager.SYSTEM if os.geteuid() == 0 else Manager.USER
    options = [*_SCOPE_OPTIONS, "-pDelegate=memory", f"--unit={unit}", "--description=gpuq runs"]
    return ["systemd-run", manager.value, *options, "--"]


def has_booted() -> bool:
    """Whether systemd is this machine's init, by the rule of sd_booted(3)."""
    return os.path.isdir("/run/systemd/system")


def has_user_manager() -> bool:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return bool(runtime) and os.path.exists(f"{runtime}/systemd/private")


def is_in_slurm_job() -> bool:
    """Whether this process is in a Slurm job. A scope would take processes out of its limits, and outlive it."""
    return "SLURM_JOB_ID" in os.environ or bool(re.search("/slurm|slurmstepd", control_groups(os.getpid())))


def scopes_last_as_long() -> bool:
    """Whether a process would last as long in a scope as where it is.

    Most systems leave a session's processes alone at logout. There a scope ends sooner, unless lingering is on.
    """
    is_under_manager = placement(os.getpid()) in (Placement.OWN_UNIT, Placement.OTHER_UNIT)
    return is_under_manager or is_lingering() or kills_sessions()


def would_end_at_logout() -> bool:
    """Whether the user's last logout would end the processes that gpuq starts from here."""
    return has_user_manager() and not is_in_slurm_job() and not is_lingering() and scopes_last_as_long()


@functools.cache
def _should_use_scopes() -> bool:
    if not has_user_manager() or is_in_slurm_job() or not scopes_last_as_long():
        return False
    return _try_run(*_SCOPE, "--", "true") is not None
