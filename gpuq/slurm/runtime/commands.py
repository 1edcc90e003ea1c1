"""Directories that hold Slurm's commands under their bare names. Nothing puts them on a user's PATH unasked."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

from gpuq.base import files
from gpuq.errors import InvalidRequest

COMMANDS = ("sbatch", "srun", "salloc", "squeue", "sacct", "sinfo", "scancel", "scontrol")
COMMANDS_DIRECTORY = "slurm-bin"
FALLBACK_DIRECTORY = "slurm-fallback"

_NO_MODULES = """printf 'gpuq: `%s` did nothing: this machine has no module command\\n' "${0##*/} $*" >&2"""


def install(home: Path) -> Path:
    if ":" in str(home):
        raise InvalidRequest(f"{home} can't be on a PATH, as it has a colon: use another GPUQ_HOME")
    gpuq = shlex.join([sys.executable, "-E", "-P", "-m", "gpuq"])
    return _install(home / COMMANDS_DIRECTORY, {name: f'exec {gpuq} {name} "$@"' for name in COMMANDS})


def install_fallbacks(home: Path) -> Path:
    """Installs stand-ins for `module` and `ml`. They go at the end of PATH, so that real ones come first."""
    return _install(home / FALLBACK_DIRECTORY, dict.fromkeys(["module", "ml"], _NO_MODULES))


def _install(directory: Path, lines: dict[str, str]) -> Path:
    directory.mkdir(exist_ok=True)
    for name, line in lines.items():
        program = os.fsencode(f"#!/bin/sh\n{line}\n")
        if files.read_from(directory / name, 0, 2**16) != program:
            with tempfile.NamedTemporaryFile(dir=directory, prefix=".", delete=False) as draft:
                draft.write(program)
            os.chmod(draft.name, 0o700)
            os.replace(draft.name, directory / name)
    return directory
