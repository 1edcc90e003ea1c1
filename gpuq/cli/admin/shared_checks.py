"""Whether this installation is fit for a queue that runs as root."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from gpuq.attempt.owner import Owner
from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.base.text import some
from gpuq.cli.common import remark
from gpuq.errors import GpuqError
from gpuq.linux import privileges

CHECK_S = 60
_PACKAGES = ("gpuq", "gpuq_api", "gpuq_workers")


def check_installation(home: Home) -> None:
    """Refuses an installation that members can't run, and warns of one that they could change."""
    sources = [str(path) for path in _package_paths() if "__pycache__" not in path.parts]
    try:
        unreadable = Owner(home, privileges.NOBODY).calling(unreadable_code, CHECK_S)(sources)
    except OSError as error:
        unreadable = [str(error)]
    if unreadable:
        raise GpuqError(
            f"members could not run this gpuq ({some(unreadable, 2)}): install it, and the Python that it uses, "
            "where every user can read them, such as /opt/gpuq"
        )
    files.create_roots_directory(home.path, 0o700)
    if writable := list(dict.fromkeys(_writable_by_others(home))):
        remark(
            f"warning: somebody other than root can write to {some(writable, 4)}, and so could take over this machine "
            "through gpuq: make them root's alone"
        )


def unreadable_code(paths: list[str]) -> list[str]:
    """Returns the paths that this user can't read. A batch job or an interactive run starts gpuq as its owner."""
    subprocess.run([sys.executable, "-I", "-c", "import gpuq.slurm.batch"], check=True)
    return [path for path in paths if not os.access(path, os.R_OK | (os.X_OK if os.path.isdir(path) else 0))]


def _package_paths() -> Iterator[Path]:
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            raise OSError(f"{name} can't be imported")
        package = Path(spec.origin).parent
        yield from (package, *package.rglob("*"))


def _writable_by_others(home: Home) -> Iterator[Path]:
    """Finds what others than root can write to, among all that root's processes load and the directories above."""
    variables = (entry for name in ("PATH", "LD_LIBRARY_PATH") for entry in os.environ.get(name, "").split(":"))
    libraries = [Path(entry) for entry in sys.path if os.path.isabs(entry) and os.path.isdir(entry)]
    searched = {*libraries, *map(Path, filter(os.path.isabs, variables))}
    installed = (path for directory in libraries for path in directory.iterdir())
    own = (Path(sys.executable), settings.policy_file(), settings.shared_directory(), home.path)
    trusted = {whole for each in (*_package_paths(), *searched, *installed, *own) for whole in (each, each.resolve())}
    found: list[Path] = []
    for path in sorted({part for each in trusted for part in (each, *each.parents)}):
        if not any(map(path.is_relative_to, found)) and files.is_writable_by_others(path, is_searched=path in searched):
            found.append(path)
            yield path
