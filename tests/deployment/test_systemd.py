"""`gpuq systemd`. No service manager runs here: `systemctl` and `loginctl` are scripts that note their arguments."""

import os
import re
import shlex
import shutil
import subprocess

import psutil
import pytest

from gpuq.cli.doctor.logout import check_logout
from gpuq.daemons import systemd
from gpuq.redis_server.server import find_binary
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
    assert host.calls.read_text().splitlines()[:4] == [
        "systemctl --user daemon-reload",
        f"systemctl --user enable {' '.join(names)}",
        f"systemctl --user reset-failed {' '.join(names)}",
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


def test_lingering_that_is_on_already_is_left_alone(host):
    script(host.tools / "loginctl", 'test "$1" = show-user && echo yes')
    assert host.cli("systemd", "--install").stderr == ""


def let_systemctl_start(host):
    """Its `start` runs the unit's command in the background, with the variable UNIT to tell it by."""
    start = f"""UNIT=$3 setsid sh -c "exec $(sed -n 's/^ExecStart=//p' {host.units}/$3)" >/dev/null 2>&1 &"""
    script(host.tools / "systemctl", f'echo systemctl "$@" >>{host.calls}\nif [ "$2" = start ]; then {start} fi')


def variable_of_each(host, name):
    """For the service, then for each worker."""
    pids = [host.json("status")["service_pid"], *(gpu["worker_pid"] for gpu in host.json("gpus"))]
    return [psutil.Process(pid).environ().get(name) for pid in pids]


def test_a_command_starts_a_stopped_unit_and_no_process_beside_it(host):
    host.cli("systemd", "--install", "--gpus", 0)
    let_systemctl_start(host)
    host.cli("ls")
    assert variable_of_each(host, "UNIT") == ["gpuq-node-service.service"]
    host.cli("up")
    assert variable_of_each(host, "UNIT") == ["gpuq-node-service.service", "gpuq-node-gpu0.service", None]
    host.cli("down")
    assert host.calls.read_text().endswith("stop --no-block gpuq-node-gpu0.service gpuq-node-service.service\n")


def test_the_unit_of_another_state_directory_is_left_alone(host, scratch):
    host.cli("systemd", "--install", env={"GPUQ_HOME": str(scratch / "other")})
    host.calls.unlink()
    host.cli("up")
    host.cli("down")
    assert not host.calls.exists()


def test_a_command_does_without_a_unit_that_fails(host):
    host.cli("systemd", "--install")
    script(host.tools / "systemctl", 'test "$2" != is-active')
    assert host.submit("true") == [1]


def test_a_failure_that_cannot_heal_is_not_retried_for_ever(host):
    host.cli("systemd", "--install")
    for unit in host.units.iterdir():
        assert (values(unit, "StartLimitIntervalSec"), values(unit, "StartLimitBurst")) == (["1h"], ["30"])
        process = host.spawn(*shlex.split(values(unit, "ExecStart")[0]), env={"GPUQ_PORT": "none"})
        assert [str(process.wait(60))] == values(unit, "RestartPreventExitStatus")


def test_a_unit_waits_for_a_redis_that_is_away(host):
    socket = host.directory / "shared.sock"
    host.env["GPUQ_REDIS_URL"] = f"unix://{socket}"
    host.cli("systemd", "--install")
    service = host.spawn(*shlex.split(values(host.units / "gpuq-node-service.service", "ExecStart")[0]))
    eventually(lambda: "waiting: the store is unreachable" in service.output.read_text())
    host.spawn(find_binary(), "--port", 0, "--unixsocket", socket, "--save", "")
    eventually(lambda: "serving on" in service.output.read_text())


@pytest.fixture
def managed(host, scratch):
    """The user has a manager, and lingers. `systemd-run` gives its command the variable SCOPE."""
    (scratch / "runtime/systemd").mkdir(parents=True)
    (scratch / "runtime/systemd/private").touch()
    host.env["XDG_RUNTIME_DIR"] = str(scratch / "runtime")
    script(host.tools / "loginctl", 'test "$1" = show-user && echo yes')
    script(host.tools / "systemd-run", 'export SCOPE="$*"; until [ "$1" = -- ]; do shift; done; shift; exec "$@"')
    return host


def test_up_gives_the_service_and_each_worker_a_scope(managed):
    managed.cli("up")
    for scope, role in zip(variable_of_each(managed, "SCOPE"), ["service", "gpu0", "gpu1"], strict=True):
        assert re.match(rf"--user --scope .*--unit=gpuq-node-{role}-\w+\.scope ", scope)


def test_up_stays_inside_a_slurm_allocation(managed):
    managed.cli("up", env={"SLURM_JOB_ID": "7", "CUDA_VISIBLE_DEVICES": "0"})
    assert variable_of_each(managed, "SCOPE") == [None, None]


def test_up_does_without_a_scope_that_is_refused(managed):
    script(managed.tools / "systemd-run", "exit 1")
    assert managed.cli("up").stderr == ""


SESSION = "0::/user.slice/user-1000.slice/session-3.scope"
MANAGER = "0::/user.slice/user-1000.slice/user@1000.service/app.slice"


@pytest.mark.parametrize(("lingers", "is_turned_on"), [("no", True), ("yes", False)])
def test_up_turns_lingering_on_where_a_logout_would_end_the_runs(managed, lingers, is_turned_on):
    shown = f"show-user) echo {lingers};; show-session) echo KillUserProcesses=yes; echo KillExcludeUsers=somebody;;"
    script(managed.tools / "loginctl", f'case $1 in {shown} *) echo "$@" >> {managed.calls};; esac')
    managed.calls.touch()
    assert ("turned lingering on" in managed.cli("up").stderr) == is_turned_on
    assert ("enable-linger" in managed.calls.read_text()) == is_turned_on


@pytest.mark.parametrize(
    ("group", "lingers", "kills", "level", "words"),
    [
        (SESSION, "no", "no", "ok", "go on after a logout"),
        (SESSION, "no", "yes", "warning", "a logout would end the queue"),
        (f"{MANAGER}/gpuq-node-service-0a.scope", "no", "no", "warning", "lingering is off"),
        (f"{MANAGER}/gpuq-node-service.service", "yes", "yes", "ok", "go on after a logout"),
        (f"{MANAGER}/vte-spawn-1.scope", "yes", "no", "warning", "such as a terminal"),
    ],
)
def test_doctor_says_when_a_logout_would_end_the_queue(host, monkeypatch, group, lingers, kills, level, words):
    host.cli("ls")
    shown = f"echo KillUserProcesses={kills}; echo KillExcludeUsers=somebody"
    script(host.tools / "loginctl", f'if [ "$1" = show-user ]; then echo {lingers}; else {shown}; fi')
    for name in ("PATH", "GPUQ_HOME"):
        monkeypatch.setenv(name, host.env[name])
    monkeypatch.setattr(systemd, "control_groups", lambda pid: group)
    (finding,) = check_logout()
    assert finding.level == level
    assert words in finding.summary
