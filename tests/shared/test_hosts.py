"""A shared queue of several hosts, where a person is a user name."""

import socket

import pytest
import redis

from gpuq.redis_server.server import find_binary
from tests.support.machine import Machine
from tests.support.queue import eventually


@pytest.fixture
def redis_url(make_lab):
    """Of a server with no password yet."""
    host = make_lab()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    durable = ["--appendonly", "yes", "--appendfsync", "always"]
    server = host.spawn(find_binary(), "--port", port, "--bind", "127.0.0.1", *durable)
    eventually(lambda: "Ready to accept" in server.output.read_text())
    return f"redis://127.0.0.1:{port}/0"


def with_password(url):
    with redis.Redis.from_url(url) as client:
        client.config_set("requirepass", "word")
    return url.replace("//", "//:word@")


def test_a_host_that_lacks_the_account_leaves_the_runs_to_others_until_it_has_it(make_lab, redis_url, scratch):
    login = make_lab(GPUQ_HOST="login", GPUQ_REDIS_URL=redis_url)
    assert "any user can reach the Redis" in login.cli("serve", "--shared", status=1).stderr
    url = login.env["GPUQ_REDIS_URL"] = with_password(redis_url)
    node = make_lab(Machine(scratch / "other", scratch / "library"), GPUQ_HOST="node", GPUQ_REDIS_URL=url)
    bob, passwd = login.add_member("bob"), node.give_own_users()
    ann, cat = login.add_member("ann"), login.add_member("cat")
    for member in (ann, bob, cat):
        del member.env["GPUQ_REDIS_URL"]
    login.policy.write_text(f'[users.{bob.name}]\nmax_time = "1h"')
    login.up(1)
    login.cli("pause", 0)
    node.up(1)

    stranger, doomed = ann.post(["id", "-un"], host="node"), cat.post(["true"], host="node")
    ann.until(stranger, lambda run: f"the user {ann.name} has no account on node" in (run["reason"] or ""))
    known = bob.post(["id", "-un"])
    assert (bob.ended(known)["host"], bob.log(known)) == ("node", f"{bob.name}\n")
    eventually(lambda: node.client.rerun(known) and node.run(known + 1)["time_limit_s"] == 3600)

    cat.delete()
    assert "has been deleted" in login.ended(doomed)["reason"]
    passwd.write_text(passwd.read_text() + f"{ann.name}:x:{ann.account.uid + 1}:65534::/:/bin/sh\n")
    moved = ann.post(["id", "-un"], host="node", cwd="/")
    assert (ann.ended(moved)["attempt"], ann.log(moved)) == (1, f"{ann.name}\n")
    assert "only root" in bob.cli("--private", "worker", "--gpu", 0, env={"GPUQ_REDIS_URL": url}, status=1).stderr
