"""The released gpuq, from this repository's history, installed beside the current one with its dependencies."""

import compileall
import importlib.util
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

COMMIT = "3d15468"
# Where the release has each package.
PACKAGES = {"gpuq": "gpuq", "gpuq_api": "api/gpuq_api", "gpuq_workers": "workers/gpuq_workers"}


def unpack_release(directory):
    """Raises LookupError in a checkout that lacks the release's commit."""
    command = ["git", "-C", Path(__file__).parents[2], "archive", COMMIT, *PACKAGES.values()]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode:
        raise LookupError(f"this checkout's history lacks the release, {COMMIT}: {archive.stderr.decode().strip()}")
    directory.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    compileall.compile_dir(directory, quiet=1)
    return directory


def current_package(name):
    return Path(importlib.util.find_spec(name).origin).parent


class Installation:
    """A virtual environment that has the release until `upgrade`.

    PYTHONPATH would not do: gpuq starts some of its programs with `python -E`.
    """

    def __init__(self, directory, unpacked_release):
        venv.create(directory, symlinks=True)
        self.python = directory / "bin/python"
        self._packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
        (self._packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
        for name, path in PACKAGES.items():
            (self._packages / name).symlink_to(unpacked_release / path)
        # gpuq looks for its Redis server beside its interpreter.
        for server in Path(sys.executable).parent.glob("*-server"):
            self.python.with_name(server.name).symlink_to(server)

    def upgrade(self):
        """Puts the current code at the same paths, as pip does, under whatever is still running."""
        for name in PACKAGES:
            draft = self._packages / "draft"
            draft.symlink_to(current_package(name))
            draft.replace(self._packages / name)
