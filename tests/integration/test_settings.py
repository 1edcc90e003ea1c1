"""A setting that is wrong is named, before anything is started or any connection is tried."""

import json

import pytest

from gpuq.client import Client
from gpuq.errors import InvalidRequest
from gpuq.redis_server.server import find_binary

BAD_URLS = ["http://[", "http://127.0.0.1:99999", "http://127.0.0.1:0", "http://127.0.0.1:x", "127.0.0.1:7463"]
BAD_URLS += ["http://me:s3cret@127.0.0.1", "http://127.0.0.1:1/a b", "http://127.0.0.1:1/é", f"http://{'a' * 64}."]


@pytest.mark.parametrize("url", BAD_URLS)
def test_a_url_that_is_not_valid_is_refused(monkeypatch, url):
    with pytest.raises(InvalidRequest, match="in place of GPUQ_URL is not valid"):
        Client(url, "token")
    monkeypatch.setenv("GPUQ_URL", url)
    with pytest.raises(InvalidRequest, match=r"^GPUQ_URL is not valid") as caught:
        Client()
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("url", ["http://[::1]:7463", "https://node_5/gpuq/", "http://bücher.example:65535"])
def test_a_valid_url_is_taken(url):
    Client(url, "token")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GPUQ_URL", "http://["),
        ("GPUQ_PORT", "99999"),
        ("GPUQ_TOKEN", "t\x01"),
        ("GPUQ_HOME", "~no-such-user/queue"),
        ("GPUQ_HOST", "a/b"),
        ("GPUQ_HOST", "x" * 300),
        ("GPUQ_LOCK_DIR", "locks"),
        ("GPUQ_REDIS_SERVER", "bin/redis-server"),
        ("GPUQ_FOREIGN_MEMORY", "much"),
        ("GPUQ_STEADY_AFTER", "-1"),
        ("GPUQ_UNUSED_AFTER", "soon"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_starts(queue, machine, name, value):
    machine.add()
    for command in ["ls"] if name == "GPUQ_URL" else ["ls", "up"]:
        (line,) = queue.cli(command, env={name: value}, status=2).stderr.splitlines()
        assert line.startswith(f"gpuq: {name} is not valid: ")
    assert not queue.processes()


@pytest.mark.parametrize("url", ["redis://[", "redis://127.0.0.1:99999", "127.0.0.1:1"])
def test_a_wrong_redis_url_is_named(queue, url):
    assert queue.cli("ls", env={"GPUQ_REDIS_URL": url}, status=1).stderr.startswith("gpuq: GPUQ_REDIS_URL is not valid")


def test_doctor_names_a_wrong_setting_and_checks_the_rest(queue, machine):
    machine.add()
    env = {"GPUQ_HOME": "~no-such-user", "CUDA_MPS_PIPE_DIRECTORY": str(queue.work / "pipes")}
    findings = json.loads(queue.cli("doctor", "--json", env=env, status=1).stdout)["findings"]
    levels = {finding["check"]: finding["level"] for finding in findings}
    assert (levels["settings"], levels["driver"]) == ("error", "ok")


def test_an_old_server_gets_advice_that_works_and_hides_no_newer_one(queue, scratch):
    old, new = scratch / "old/a-server", scratch / "new/a-server"
    old.parent.mkdir()
    old.write_text("#!/bin/sh\necho Redis server v=6.0.16 sha=0\n")
    old.chmod(0o755)
    message = queue.cli("ls", env={"GPUQ_REDIS_SERVER": str(old)}, status=1).stderr
    assert f"GPUQ_REDIS_SERVER names is too old: {old} is version 6.0.16" in message
    assert message.index("conda install") < message.index("apt install")
    assert "version 6 on Ubuntu 22.04" in message

    new.parent.mkdir()
    new.write_text(f'#!/bin/sh\nexec {find_binary()} "$@"\n')
    new.chmod(0o755)
    queue.cli("ls", env={"GPUQ_REDIS_SERVER": new.name, "PATH": f"{old.parent}:{new.parent}:{queue.env['PATH']}"})
