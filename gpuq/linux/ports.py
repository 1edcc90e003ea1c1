"""A port for a run's own use. Standard library only, because the shim uses it."""

import contextlib
import errno
import itertools
import os
import socket

# Below those that Linux hands to outgoing connections, and below PyTorch's own defaults, 29400 and 29500.
PORTS = range(20000, 29000)


def claim(ports: range = PORTS) -> tuple[int, socket.socket]:
    """Returns a free port, and a socket that keeps every gpuq queue of the machine from claiming it while it is open.

    The run binds the port only once it has started up, so that it is free says nothing of who is about to use it.
    The claim is an abstract Unix socket, whose name has one holder in each network namespace, as a port has.
    """
    first = int.from_bytes(os.urandom(4)) % len(ports)
    for port in itertools.chain(ports[first:], ports[:first]):
        with socket.socket() as probe, contextlib.ExitStack() as on_failure:
            holder = on_failure.enter_context(socket.socket(socket.AF_UNIX))
            with contextlib.suppress(OSError):
                holder.bind(f"\0gpuq-port-{port}")
                probe.bind(("", port))
                on_failure.pop_all()
                return port, holder
    raise OSError(errno.EAGAIN, f"no port is free from {ports[0]} to {ports[-1]}")
