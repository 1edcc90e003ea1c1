"""What an attempt's command sees: its arguments, variables, directory and limits."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.record import MARKER
from gpuq.base import launchers, settings
from gpuq.devices import cuda_variables, mps
from gpuq.errors import GpuqError, InvalidRequest
from gpuq.linux.directories import identity_of
from gpuq.linux.privileges import Account
from gpuq.model import Lease, MadeDirectory, StoredGpu, StoredRun
from gpuq.slurm.runtime import job as slurm
from gpuq.slurm.runtime.environment import for_ordinary_run
from gpuq.store import Store
from gpuq.sweeps import limits, run_directory, template

if TYPE_CHECKING:
    from gpuq_workers.supervise.confiner import AttemptConfinement

# Names the variables that gpuq chose for this run alone, so that runs submitted from it get their own.
CHOSEN = "GPUQ_CHOSEN_VARIABLES"
LAY_OUT_S = 60
# torch.distributed reads the one name, and torchrun the other.
_PORT_VARIABLES = ("MASTER_PORT", "PET_MASTER_PORT")
_JAX_MEMORY = ("XLA_PYTHON_CLIENT_", "XLA_CLIENT_MEM_FRACTION")


@dataclass(frozen=True)
class Command:
    argv: list[str]
    env: dict[str, str]
    cwd: str
    umask: int | None
    limits: dict[str, int]
    port_variables: list[str]  # for the shim to set, to a port that it keeps for the run
    cgroup: str | None
    account: Account | None  # whom it runs as, on a shared queue
    record_copy: str | None
    max_log_bytes: int | None


def prepare(store: Store, attempt: LocalAttempt, confinement: "AttemptConfinement | None") -> Command:
    """The command of an attempt, with its directories laid out. Raises InvalidRequest if the run can't ever start."""
    run, lease, options, gpus = attempt.run, attempt.lease, attempt.options, attempt.gpus
    assert run
    assert lease.claim
    identity, submitted = run_directory.identity_of(run), store.staging.environment(run.submission.env_blob)
    run_directory.check(run)
    limits.check(options, [run.row], submitted, identity)
    env = _authors_variables(attempt, template.env_of(options, run.row, submitted, identity))
    mps_directory = _prepare_mps(attempt)
    hardware, sees_only_its_own = [gpu.hardware for gpu in gpus], bool(confinement and confinement.hides_other_gpus)
    mask = cuda_variables.mask_of(hardware, sees_only_these=sees_only_its_own or bool(mps_directory))
    env |= {
        **cuda_variables.pinning(mask),
        "GPUQ_GPU_UUIDS": ",".join(gpu.uuid or gpu.pin for gpu in hardware),
        "GPUQ_RUN_ID": str(run.id),
        "GPUQ_ATTEMPT": str(lease.attempt),
        "GPUQ_METRICS": str(attempt.metrics_file),
        template.RUN_DIR_VARIABLE: identity.dir or "",
        MARKER: str(attempt.record.path),
    }
    env.setdefault("PYTHONUNBUFFERED", "1")
    port_variables = [name for name in _PORT_VARIABLES if name not in env]
    chosen = _memory_variables(lease, gpus, env)
    if options.cpus and not _is_authors("OMP_NUM_THREADS", submitted):
        chosen["OMP_NUM_THREADS"] = str(options.cpus)
    if mps_directory:
        limit_mib = None if lease.exclusive else lease.shape.vram_mib
        chosen |= mps.client_environment(mps_directory, limit_mib)
    env |= {**chosen, CHOSEN: " ".join([*port_variables, *chosen])}

    owner, cwd = attempt.owner, options.cwd or lease.claim.cwd
    owner.create_home()
    if options.makes_run_dir and identity.dir:
        with owner.acting():
            if os.path.isdir(cwd):  # or else the shim names what is missing
                attempt.made_directory = _make_run_dir(identity.dir, options.umask) or attempt.made_directory
    if attempt.tree:
        cwd = _enter_snapshot(store, run, attempt, cwd, env)
    with owner.acting():
        if "PWD" in env and os.path.realpath(env["PWD"]) != os.path.realpath(cwd):
            env["PWD"] = cwd

    if options.dialect_note:
        argv, env = _as_slurm_job(store, attempt, run, env)
    else:
        argv, env = template.command_of(options, run.row, identity), for_ordinary_run(env, os.environ)
        if template.is_shell(options, run.row.line):
            with owner.acting():
                argv = _under_bash(argv, env)
        argv = launchers.with_live_output(argv)
    if options.attach:
        argv = _wrapped("gpuq_workers.attach", options.attach, *argv)
    return Command(
        argv,
        env,
        cwd,
        options.umask,
        options.limits,
        port_variables,
        cgroup=confinement.cgroup.path if confinement and confinement.cgroup else None,
        account=owner.account,
        record_copy=str(attempt.files.visible_record) if attempt.files.has_record_copy else None,
        max_log_bytes=store.people.log_allowance(lease.shape.owner) if lease.shape.owner else None,
    )


def _inherited(account: Account | None) -> dict[str, str]:
    """The worker's environment. On a shared queue that is root's, and a plain login's takes its place."""
    if account:
        return account.login_environment | {"GPUQ_SHARED_DIR": str(settings.shared_directory())}
    return {name: value for name, value in os.environ.items() if name not in settings.SECRETS}


def _authors_variables(attempt: LocalAttempt, submitted: dict[str, str]) -> dict[str, str]:
    env = {} if attempt.options.inherit_env is False else _inherited(attempt.owner.account)
    env |= submitted
    for name in env.pop(CHOSEN, "").split():
        env.pop(name, None)
    return env


def _is_authors(name: str, submitted: dict[str, str]) -> bool:
    return name in submitted and name not in submitted.get(CHOSEN, "").split()


def _make_run_dir(path: str, umask: int | None) -> MadeDirectory | None:
    """Makes the run's directory, unless it exists. That may be on any disk, so a failure is the run's own."""
    try:
        return MadeDirectory(settings.host(), *identity_of(path)) if run_directory.make(path, umask) else None
    except OSError as error:
        raise InvalidRequest(f"its directory {path} can't be made: {error.strerror or error}") from None


def _memory_variables(lease: Lease, gpus: tuple[StoredGpu, ...], env: dict[str, str]) -> dict[str, str]:
    """Variables that keep JAX and TensorFlow from taking most of a GPU that is shared or being measured."""
    shape = lease.shape
    if not gpus or (lease.exclusive and not shape.auto):
        return {}
    chosen = {} if "TF_FORCE_GPU_ALLOW_GROWTH" in env else {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    if any(name.startswith(_JAX_MEMORY) for name in env):
        return chosen
    chosen["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    total_mib = min(gpu.hardware.memory_total_mib or 0 for gpu in gpus)
    if shape.vram_mib and total_mib:
        chosen["XLA_PYTHON_CLIENT_MEM_FRACTION"] = f"{shape.vram_mib / total_mib:.4f}"
    elif shape.per_gpu and not shape.auto:
        chosen["XLA_PYTHON_CLIENT_MEM_FRACTION"] = f"{1 / shape.per_gpu:.4f}"
    return chosen


def _prepare_mps(attempt: LocalAttempt) -> str | None:
    """Returns the directory of the daemon that the run connects to. If none, no server may keep its GPUs."""
    directory: str | None = attempt.stop_rules.mps_directory
    if directory:
        return directory if mps.is_up(directory) else None  # without the daemon, its mask would mean another GPU
    for gpu in attempt.gpus:
        if gpu.worker.mps_directory and gpu.condition.is_exclusive_process:
            mps.stop_servers(gpu.worker.mps_directory)
    return None


def _enter_snapshot(store: Store, run: StoredRun, attempt: LocalAttempt, cwd: str, env: dict[str, str]) -> str:
    """Builds the tree, and points PYTHONPATH into it. Returns the directory to run in."""
    source, tree, archive = attempt.options.source, attempt.tree, store.staging.archive(run)
    assert source
    assert tree
    try:
        attempt.files.build_tree(archive, cwd)
    except GpuqError as error:
        raise InvalidRequest(str(error)) from None
    paths = [path for path in env.get("PYTHONPATH", "").split(":") if path]
    paths += [os.path.join(source.root, path) for path in source.import_paths]
    with attempt.owner.acting():
        if paths:
            env["PYTHONPATH"] = ":".join(map(tree.translate, paths))
        return tree.translate(cwd)


def _under_bash(argv: list[str], env: dict[str, str]) -> list[str]:
    """The shell line under bash, if there is one. bash would run the file in BASH_ENV first, so the line sets that."""
    bash, line = shutil.which("bash", path=env.get("PATH")) or shutil.which("bash", path=os.defpath), argv[-1]
    if bash is None:
        return argv
    if "BASH_ENV" in env:
        line = f"export BASH_ENV={shlex.quote(env.pop('BASH_ENV'))}; {line}"
    return [bash, "--noprofile", "--norc", "-c", line]


def _as_slurm_job(
    store: Store, attempt: LocalAttempt, run: StoredRun, env: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Lays out the job's directory, and returns its argv and environment."""
    options, directory = attempt.options, slurm.JobDirectory.of(attempt.files.visible_record)
    mask = [entry for entry in env[cuda_variables.MASK].split(",") if entry]
    facts = slurm.facts_of(run, attempt.lease.host, mask, [gpu.hardware.index for gpu in attempt.gpus])
    script = store.staging.blob(run.submission.script_blob) if run.submission.script_blob else None
    attempt.files.create_record_copy()
    lay_out = attempt.owner.calling(slurm.lay_out, LAY_OUT_S)
    variables = lay_out(directory, facts, script, attempt.lease.attempt, env.get("PATH", os.defpath))
    # Else its SLURM_JOB_ID would lead a gpuq command in the job to a new, empty queue.
    queue = {} if attempt.owner.account else {"GPUQ_HOME": env.get("GPUQ_HOME") or str(directory.home)}
    argv = options.command if options.attach else _wrapped("gpuq.slurm.batch", str(directory.path), *options.command)
    return argv, env | variables | queue


def _wrapped(module: str, *arguments: str) -> list[str]:
    """The argv of one of gpuq's own programs, which ignores the run's PYTHON* variables and directory."""
    return [sys.executable, "-E", "-P", "-m", module, *arguments]
