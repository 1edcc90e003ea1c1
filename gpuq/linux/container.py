"""Whether this process is the one that a container lives for."""

import os
from pathlib import Path

from gpuq.linux import procs

# Each starts one program, passes signals on to it, and exits when it does.
_INITS = ("docker-init", "podman-init", "catatonit", "tini", "tini-static", "dumb-init")


def is_main_process() -> bool:
    """True if Linux kills every other process of the container once this one exits."""
    if os.getpid() == 1:
        return True
    if os.getppid() != 1:
        return False
    try:
        init = Path("/proc/1/comm").read_text().strip()
    except OSError:  # /proc hides other users' processes, so this is no container of one user
        return False
    # Any later child of the init is an orphan that it has inherited.
    children = [entry.process for entry in procs.table() if entry.parent == 1]
    return init in _INITS and min(children, key=lambda child: (child.born, child.pid)).pid == os.getpid()
