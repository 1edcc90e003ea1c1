"""`gpuq systemd`. No service manager runs here: `systemctl` and `loginctl` are scripts that note their arguments."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.support.queue import eventually, is_alive


@pytest.fixture
def host(make_queue, machine, scratch):
    queue = make_queue(machine.add(2), GPUQ_HOST="node", XDG_CONFIG_HOME=str(scratch / "config"))
    queue.units, queue.tools, queue.calls = scratch / "config/systemd/user", scratch / "bin", scratch / "calls"
    queue.tools.mkdir()
    queue.env["PATH"] = f"{queue.tools}:{queue.env['PATH']}"
    for name in ("systemctl", "loginctl"):
        script(queue.tools / name, f'echo {name} "$@" >>{queue.calls}')
    return queue


def script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


def values(unit, key):
    return re.findall(f"^{key}=(.*)", unit.read_text(), re.MULTILINE)


def start(host, unit):
    """Runs the unit's command with its variables, and none of this shell's GPUQ_* but the tests' own."""
    variables = [word for line in values(unit, "Environment") for word in shlex.split(line.replace("%%", "%"))]
    command = shlex.split(values(unit, "ExecStart")[0])
    process = host.spawn("env", "-i", f"NVML_STAND_IN={host.machine.directory}", *variables, *command)
    eventually(lambda: re.search("is ready|serving on", process.output.read_text()))
    return process


def test_the_units_take_over_from_up_and_their_restart_ends_no_run(host):
    host.cli("up")
    pid = host.started(host.post(host.gated("--exit", 3)))["pid"]
    printed = host.cli("systemd", "--gpus", 0).stdout
    assert not host.calls.exists()
    assert not host.units.exists()

    host.cli("systemd", "--gpus", 0, "--install")
    names = ["gpuq-node-service.service", "gpuq-node-gpu0.service"]
    units = [host.units / name for name in names]
    assert printed == "\n".join(f"# {unit.name}\n{unit.read_text()}" for unit in units)
    assert host.calls.read_text().splitlines()[:3] == [
        "systemctl --user daemon-reload",
        f"systemctl --user enable {' '.join(names)}",
        f"systemctl --user restart {' '.join(names)}",
    ]
    assert "loginctl --no-ask-password enable-linger" in host.calls.read_text()
    for unit in units:
        assert (values(unit, "KillMode"), values(unit, "WantedBy")) == (["process"], ["default.target"])

    for process in reversed([start(host, unit) for unit in units]):
        process.terminate()  # all that KillMode=process does
        assert process.wait(60) == 0
    assert is_alive(pid)
    for unit in units:
        start(host, unit)
    host.forget_address()
    host.open_gate(1)
    assert (host.ended(1)["exit_code"], host.run(1)["attempt"]) == (3, 1)


def test_secrets_stay_out_of_the_units_and_systemd_accepts_odd_paths(host, scratch):
    home = scratch / '100% "odd" $home'
    env = {"GPUQ_HOME": str(home), "GPUQ_REDIS_URL": "redis://:se%24cr$et@127.0.0.1:1/0", "HF_TOKEN": "hidden"}
    printed = host.cli("systemd", env=env)
    assert not re.search("24cr|hidden", printed.stdout + printed.stderr)
    host.cli("systemd", "--install", "--mps", env=env)
    assert (home / "systemd.env").read_text() == 'GPUQ_REDIS_URL="redis://:se%24cr\\$et@127.0.0.1:1/0"\n'
    assert (home / "systemd.env").stat().st_mode & 0o777 == 0o600
    units = sorted(host.units.iterdir())
    assert f'"GPUQ_HOME={scratch}/100%% \\"odd\\" $home"' in values(units[0], "Environment")
    assert "control character" in host.cli("systemd", env={"GPUQ_HOST": "a\nb"}, status=2).stderr

    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    env = {**os.environ, "XDG_RUNTIME_DIR": str(scratch), "XDG_CONFIG_HOME": str(scratch / "config")}
    report = subprocess.run(["systemd-analyze", "--user", "verify", *units], env=env, capture_output=True, text=True)
    assert (len(units), report.returncode) == (3, 0), report.stderr
    assert "gpuq-node" not in report.stderr


def test_installing_again_removes_this_hosts_units_that_are_no_longer_wanted(host):
    host.cli("systemd", "--install", env={"GPUQ_HOST": "node-b"})
    host.cli("systemd", "--install")
    assert "needs GPUQ_REDIS_URL" in host.cli("systemd", "--no-service", status=2).stderr
    host.cli("systemd", "--install", "--no-service", "--gpus", 1, env={"GPUQ_REDIS_URL": "redis://127.0.0.1:1"})
    assert "disable --now gpuq-node-gpu0.service gpuq-node-service.service\n" in host.calls.read_text()
    left = sorted(path.stem for path in host.units.iterdir())
    assert left == ["gpuq-node-b-gpu0", "gpuq-node-b-gpu1", "gpuq-node-b-service", "gpuq-node-gpu1"]


def test_a_refusal_by_systemd_comes_with_the_remedy(host):
    script(host.tools / "loginctl", "echo Access denied >&2; exit 1")
    assert "`sudo loginctl enable-linger" in host.cli("systemd", "--install").stderr
    script(host.tools / "systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert "failed: Failed to connect to bus. It needs a session" in host.cli("systemd", "--install", status=1).stderr
