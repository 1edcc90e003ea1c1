"""The process that holds the service's TCP port through a crash, so that no other user can listen there meanwhile.

It hands the listening socket and the port's secret to whoever connects to its Unix socket, and leaves the port to them
for as long as they stay connected. With nobody connected, it answers each request with a 503.

It is run as a file with the standard library alone, to stay small. Its arguments are the path of its Unix socket and
the port's descriptor. Its stdin is a connection to the service that started it, which sends the secret.
"""

import contextlib
import os
import select
import socket
import sys
import threading
import time

MAX_SECRET_BYTES = 256
CHECK_EVERY_S = 1
READ_REQUEST_S = 5

_PROBLEM = b'{"detail": "the service has stopped: `gpuq up` on its host starts it", "code": "unavailable"}'
_ANSWER = (
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nConnection: close\r\n"
    b"Content-Length: %d\r\n\r\n%s" % (len(_PROBLEM), _PROBLEM)
)


def keep(path: str, port: socket.socket, first_service: socket.socket) -> None:
    """Holds the port until no service is connected and none could connect, since the Unix socket's file is gone."""
    secret = first_service.recv(MAX_SECRET_BYTES)
    unix_listener = socket.socket(socket.AF_UNIX)
    unix_listener.bind(path)
    unix_listener.listen()
    socket_file = os.stat(path)
    port.setblocking(False)
    first_service.sendall(b".")
    services = [first_service]
    while services or _is_at(path, socket_file):
        for ready in select.select([unix_listener, *(services or [port])], [], [], CHECK_EVERY_S)[0]:
            try:
                if ready is unix_listener:
                    services.append(unix_listener.accept()[0])
                    socket.send_fds(services[-1], [secret], [port.fileno()])
                elif ready is port:
                    threading.Thread(target=_answer_unavailable, args=[port.accept()[0]], daemon=True).start()
                else:  # a service sends nothing more, so it has ended
                    services.remove(ready)
                    ready.close()
            except (OSError, RuntimeError):  # the other end has left, or a flood has used up descriptors or threads
                time.sleep(0.05)


def _is_at(path: str, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), file)
    except OSError:
        return False


def _answer_unavailable(client: socket.socket) -> None:
    """Answers with a 503. It reads the request to its end, since closing sooner would discard the answer."""
    deadline = time.monotonic() + READ_REQUEST_S
    with client, contextlib.suppress(OSError):
        client.settimeout(READ_REQUEST_S)
        client.sendall(_ANSWER)
        client.shutdown(socket.SHUT_WR)
        while client.recv(2**16) and time.monotonic() < deadline:
            pass


if __name__ == "__main__":
    keep(sys.argv[1], socket.socket(fileno=int(sys.argv[2])), socket.socket(fileno=0))
