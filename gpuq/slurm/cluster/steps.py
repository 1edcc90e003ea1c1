"""Steps that gpuq starts in the Slurm job that it is in, to hear of the job's end.

Slurm announces a pre-emption's GraceTime, and passes on `scancel --signal`, only to a job's steps, not to its script.
"""

import logging
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import IO

from gpuq.base import settings
from gpuq.errors import GpuqError
from gpuq.slurm.cluster import programs

log = logging.getLogger(__name__)

NOTICES = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
# srun takes most other variables of Slurm's as options, and they describe the whole job.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JOB_ID", "SLURM_JWT")


def start_step(command: Sequence[str], stdin: int, output: IO[bytes] | None = None) -> subprocess.Popen[bytes] | None:
    """Starts one task on this node, which takes nothing from the job's other steps. Returns its srun."""
    env = {name: value for name, value in os.environ.items() if _is_for_a_step(name)}
    place = [f"--nodelist={node}"] if (node := os.environ.get("SLURMD_NODENAME")) else []
    share = ["--nodes=1", "--ntasks=1", "--overlap", "--gres=none", "--mem=0", "--mpi=none"]
    try:
        srun = [programs.find("srun", os.environ), "--quiet", "--job-name=gpuq", *place, *share]
        return subprocess.Popen(
            [*srun, *command], env=env, cwd="/", stdin=stdin, stdout=output, stderr=output, start_new_session=True
        )
    except (GpuqError, OSError) as error:
        log.warning("warning: gpuq can't start a step in this job, so it may not hear of its end in time: %s", error)
        return None


def _is_for_a_step(variable: str) -> bool:
    return variable in _KEPT_VARIABLES or not (variable.startswith(("SLURM_", "SRUN_")) or variable in settings.SECRETS)


class NoticeStep:
    """A step that exits with 0 once Slurm has signalled it."""

    def __init__(self) -> None:
        names = " ".join(number.name.removeprefix("SIG") for number in NOTICES)
        self._srun = start_step(["/bin/sh", "-c", f"trap 'exit 0' {names}; read line; exit 0"], subprocess.PIPE)

    @property
    def was_signalled(self) -> bool:
        return self._srun is not None and self._srun.poll() == 0

    def close(self) -> None:
        if self._srun and self._srun.stdin:
            self._srun.stdin.close()
