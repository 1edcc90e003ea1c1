import socket

import pytest

from gpuq.linux import ports


def test_a_port_is_claimed_once_before_anybody_binds_it_and_its_run_can_bind_it():
    port, claim = ports.claim()
    only = range(port, port + 1)
    with claim:
        with pytest.raises(OSError, match="no port is free"):
            ports.claim(only)
        server = socket.socket()
        server.bind(("127.0.0.1", port))
    with server, pytest.raises(OSError, match="no port is free"):
        ports.claim(only)
    again, claim = ports.claim(only)
    claim.close()
    assert again == port
