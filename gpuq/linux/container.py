"""Whether this process is the one that a container lives for."""

import os

from gpuq.linux import procs

# Each starts one program, passes signals on to it, and exits when it does.
_INITS = ("docker-init", "podman-init", "catatonit", "tini", "tini-static", "dumb-init")


def is_main_process() -> bool:
    """True if Linux kills every other process of the container once this one exits."""
    if os.getpid() == 1:
        return True
    if os.getppid() != 1 or procs.name(1) not in _INITS:
        return False
    # Any later child of the init is an orphan that it has inherited.
    children = [entry.process for entry in procs.table() if entry.parent == 1]
    return min(children, key=lambda child: (child.born, child.pid)).pid == os.getpid()
