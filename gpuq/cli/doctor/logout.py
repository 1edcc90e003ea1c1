"""Whether the queue and its runs would outlast a logout."""

import shlex
from collections.abc import Iterator

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.daemons import control, systemd
from gpuq.daemons.systemd import Placement

RESTART = "`gpuq down` and `gpuq up`. Runs that have started stay where they are"


def check_logout() -> Iterator[Finding]:
    """Checks where systemd has put gpuq's processes, if in a login session or under a user's manager."""
    if settings.url():
        return
    home = Home.from_environment()
    processes = [*control.worker_processes(home), control.service_pid_file(home).process()]
    placements = {systemd.placement(process.pid) for process in processes if process} - {Placement.OUTSIDE}
    if placements:
        yield _judge(placements)


def _judge(placements: set[Placement]) -> Finding:
    is_lingering = systemd.is_lingering()
    linger = f"Run `loginctl enable-linger`, or ask for `sudo loginctl enable-linger {shlex.quote(settings.user())}`"
    if Placement.SESSION in placements and systemd.kills_sessions():
        summary = "a logout would end the queue and its runs: it is in a login session, and logind kills those here"
        remedy = f"Run {RESTART}" if is_lingering else f"{linger}. Then run {RESTART}"
        return Finding("logout", Level.WARNING, summary, remedy)
    if placements - {Placement.SESSION} and not is_lingering:
        summary = "your last logout would end the queue and its runs: it is under your systemd, and lingering is off"
        return Finding("logout", Level.WARNING, summary, linger)
    if Placement.OTHER_UNIT in placements:
        summary = "the queue is in the unit of another program, such as a terminal, and would end with it"
        return Finding("logout", Level.WARNING, summary, f"Run {RESTART}")
    return Finding("logout", Level.OK, "the queue and its runs go on after a logout")
