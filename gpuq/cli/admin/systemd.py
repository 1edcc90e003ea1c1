"""`gpuq systemd`: units that bring gpuq back after a reboot."""

import os
import re
import sys

import click

from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.base.text import count, printable
from gpuq.cli.admin.lingering import enable_lingering
from gpuq.cli.admin.processes import WAIT_FOR_STORE, chosen_gpus, gpus_option, local_home, shared_option
from gpuq.cli.common import json_option, print_json, remark, say
from gpuq.daemons import control, shared_queue
from gpuq.daemons import systemd as host_systemd
from gpuq.daemons.systemd import Manager, unit_name
from gpuq.devices.cuda_variables import MASK
from gpuq.errors import GpuqError, InvalidRequest

# Restarting waits for the old processes, which systemd gives 90 s.
SYSTEMCTL_S = 120

# What decides where gpuq finds its store, its devices and its programs. The rest of this shell stays behind.
_KEPT_VARIABLES = re.compile(rf"PATH|LD_LIBRARY_PATH|{MASK}|GPUQ_(?!RUN_ID|ATTEMPT|GPU_UUIDS|MASTER_PORT)[A-Z_]+")

_UNIT = """\
[Unit]
Description={description}
# A home directory may be shared by several hosts.
ConditionHost={hostname}
{after}# A failure that recurs is given up on. `gpuq up` then tries again, and says what is wrong.
StartLimitIntervalSec=1h
StartLimitBurst=30

[Service]
Type=exec
ExecStart={command}
{environment}
Restart=on-failure
RestartSec=5
# The status of a setting that is not valid.
RestartPreventExitStatus=2
# Runs with no cgroup of their own are in this unit's: stopping the unit must not end them, nor one of them the unit.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy={target}
"""


@click.command()
@click.option("--install", is_flag=True, help="Also install, enable and start them.")
@gpus_option
@click.option("--mps", is_flag=True, help="Start the workers with --mps.")
@click.option("--no-service", is_flag=True, help="Workers only, on a host that joins a queue with GPUQ_REDIS_URL.")
@shared_option
@json_option
def systemd(install: bool, gpus: tuple[str, ...], mps: bool, no_service: bool, is_shared: bool, as_json: bool) -> None:
    """Print or install systemd units.

    They bring the service and the workers back after a reboot or a crash, with the GPUQ_* variables and the PATH
    of this shell. Restarting them ends no run. They are user units, or with --shared the system's.

    \b
      gpuq systemd
      gpuq systemd --install
      sudo gpuq systemd --shared --install
    """
    from gpuq.devices.inventory import Inventory

    if settings.url():
        raise InvalidRequest("this command is about this machine's own processes: unset GPUQ_URL")
    settings.check()
    if no_service and not settings.redis_url():
        raise InvalidRequest("--no-service needs GPUQ_REDIS_URL: without it, the service is what runs Redis")
    is_shared = is_shared or shared_queue.is_chosen()
    home, devices = local_home(is_shared=is_shared), chosen_gpus(Inventory.read(), gpus)
    manager = Manager.SYSTEM if is_shared else Manager.USER

    variables = {name: value for name, value in sorted(os.environ.items()) if _KEPT_VARIABLES.fullmatch(name)}
    variables["GPUQ_HOME"] = str(home.path)
    secrets = {name: variables.pop(name) for name in settings.SECRETS if name in variables}
    secrets_file = home.path / "systemd.env"
    environment = [f"Environment={_quoted(f'{name}={value}')}" for name, value in variables.items()]
    if secrets:
        environment.append(f"EnvironmentFile={_checked_printable(str(secrets_file)).replace('%', '%%')}")

    service, serve = unit_name("service"), control.service_arguments(is_shared=is_shared)
    # Members' accounts and homes may come from the network.
    needs = ["network-online.target", "nss-user-lookup.target", "remote-fs.target"] if is_shared else []
    units = {} if no_service else {service: _unit(manager, "gpuq service", serve, environment, needs)}
    for device in devices:
        arguments = control.worker_arguments(device.index, with_mps=mps)
        description, after = f"gpuq worker for GPU {device.index}", needs if no_service else [*needs, service]
        units[unit_name(f"gpu{device.index}")] = _unit(manager, description, arguments, environment, after)

    if not install:
        if as_json:
            print_json({"units": units, "directory": None})
        else:
            say("\n".join(f"# {name}\n{text}" for name, text in units.items()).rstrip())
        if secrets:
            remark(f"not shown: {' and '.join(secrets)}, which --install writes to {secrets_file}")
        return
    if is_shared:
        from gpuq.cli.admin.shared_checks import check_installation

        check_installation(home)
    home.create()
    if secrets:
        quoted = {name: re.sub(r'(["\\$`])', r"\\\1", _checked_printable(value)) for name, value in secrets.items()}
        files.write_private(secrets_file, "".join(f'{name}="{value}"\n' for name, value in quoted.items()))
    else:
        files.remove(secrets_file)
    _install(manager, units, home)
    if as_json:
        print_json({"units": units, "directory": str(manager.unit_directory)})
    else:
        say(f"installed and started {count(len(units), 'unit')} in {printable(str(manager.unit_directory))}")


def _checked_printable(text: str) -> str:
    if printable(text) != text:
        raise InvalidRequest("a GPUQ_* variable or a path holds a control character, which a unit can't")
    return text


def _quoted(text: str) -> str:
    return host_systemd.quoted(_checked_printable(text))


def _unit(manager: Manager, description: str, arguments: list[str], environment: list[str], after: list[str]) -> str:
    return _UNIT.format(
        description=description,
        hostname=os.uname().nodename,
        after=f"After={' '.join(after)}\n" if after else "",
        target="multi-user.target" if manager is Manager.SYSTEM else "default.target",
        command=" ".join(map(_quoted, [sys.executable, "-P", "-m", "gpuq", *arguments, WAIT_FOR_STORE])),
        environment="\n".join(environment),
    )


def _install(manager: Manager, units: dict[str, str], home: Home) -> None:
    directory = manager.unit_directory
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in units.items():
        files.write_private(directory / name, text, 0o644)
    if stale := [name for name in host_systemd.host_units(manager) if name not in units]:
        _systemctl(manager, "disable", "--now", *stale)
        for name in stale:
            (directory / name).unlink()
    _systemctl(manager, "daemon-reload")
    _systemctl(manager, "enable", *units)
    # What `gpuq up` started would keep the units' own processes out. Its runs go on, and are adopted.
    control.stop(control.worker_processes(home))
    control.stop_service(home)
    host_systemd.forget_failures(manager, list(units))
    _systemctl(manager, "restart", *units)
    if manager is Manager.USER and not host_systemd.is_lingering():
        enable_lingering()


def _systemctl(manager: Manager, *arguments: str) -> None:
    try:
        host_systemd.run("systemctl", manager, *arguments, timeout_s=SYSTEMCTL_S)
    except GpuqError as error:
        session = "It needs a session of your own, as from ssh and not from su or sudo. "
        advice = f"{session}Without systemd, use `gpuq up`" if manager is Manager.USER else "Or use `gpuq up --shared`"
        raise GpuqError(
            f"the units are in {manager.unit_directory}, but `systemctl {manager} {arguments[0]}` failed: {error}. "
            + advice
        ) from None
