"""Turning on systemd's lingering, without which a user's last logout ends all that is under their manager."""

import shlex

from gpuq.base import settings
from gpuq.cli.common import remark
from gpuq.daemons import systemd
from gpuq.errors import GpuqError


def enable_lingering() -> bool:
    """Turns lingering on, and returns whether that worked. If not, it says whom to ask."""
    try:
        systemd.run("loginctl", "--no-ask-password", "enable-linger", settings.user())
    except GpuqError as error:
        remark(
            f"warning: lingering could not be turned on ({error}), so gpuq and its runs stop when you log out. "
            f"Ask for `sudo loginctl enable-linger {shlex.quote(settings.user())}`"
        )
        return False
    return True


def enable_lingering_if_needed() -> None:
    """Turns lingering on where a logout would otherwise end the processes that are about to start."""
    if systemd.would_end_at_logout() and enable_lingering():
        remark("turned lingering on, so that runs go on when you log out: `loginctl disable-linger` undoes that")
