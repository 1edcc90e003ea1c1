"""The guest's disk: Debian with systemd, Docker, Redis and gpuq's dependencies. Built once, and kept in ~/.cache."""

import contextlib
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASE, PYTHON = "bookworm", "3.11"
LIBRARIES = f"usr/local/lib/python{PYTHON}/dist-packages"
PACKAGES = (
    "systemd systemd-sysv udev dbus dbus-user-session libpam-systemd python3 redis-tools procps passwd "
    "docker.io docker-compose"
)
KERNEL = "linux-image-cloud-amd64"
BUILD_S = 1800
# Each boot brings the code under test on a second disk, so the image outlasts any change to it.
UNIT = """\
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
ExecStartPre=mount /dev/vdb /opt
ExecStart=/opt/run
StandardOutput=file:/dev/ttyS1
TasksMax=infinity
OOMPolicy=continue
"""


class CannotRun(Exception):
    """This machine lacks something that the suite needs."""


@dataclass(frozen=True)
class Image:
    directory: Path

    @property
    def disk(self):
        return self.directory / "disk.img"

    @property
    def kernel(self):
        return self.directory / "vmlinuz"

    @property
    def initrd(self):
        return self.directory / "initrd.img"


def program(name):
    if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"):
        return found
    raise CannotRun(f"{name} is not installed: `scripts/setup.sh guest` installs it, as root on Debian")


def project_file():
    return tomllib.loads((ROOT / "pyproject.toml").read_text())


def gpuq_requirements():
    # redis needs async-timeout before Python 3.11.3, and pip judges that by this machine's Python, not the guest's.
    return [*project_file()["project"]["dependencies"], "async-timeout"]


def cached(what, recipe, build):
    """The directory that `build` fills, once for each recipe. `build` also gets a directory for scratch files."""
    if platform.machine() != "x86_64":
        raise CannotRun(f"the guest is built for x86_64, and this machine is {platform.machine()}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuq-test-guest"
    directory = cache / hashlib.sha256(repr((RELEASE, recipe)).encode()).hexdigest()[:12]
    if not directory.exists():
        as_root("true")
        print(f"Building {what} in {directory}", flush=True)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            build(draft, Path(scratch))
            draft.rename(directory)
    return directory


def cached_image():
    requirements = [*gpuq_requirements(), "pytest", "pytest-timeout"]

    def build(directory, scratch):
        _build(Image(directory), scratch, requirements)

    return Image(cached("the guest's image", (PACKAGES, KERNEL, UNIT, requirements), build))


def _build(image, scratch, requirements):
    mke2fs, added = program("mke2fs"), scratch / "added"
    pip_for_guest("install", "--no-compile", "--target", added / LIBRARIES, *requirements)
    (added / "etc/systemd/system").mkdir(parents=True)
    (added / "etc/systemd/system/suite.service").write_text(UNIT)
    image.disk.touch()
    with debian_root(scratch, f"{PACKAGES} {KERNEL}") as root:
        as_root("cp", "-r", f"{added}/.", root)
        as_root("chroot", root, "python3", "-m", "compileall", "-q", "-j0", f"/{LIBRARIES}")
        # The suite that needs Docker starts it.
        as_root("chroot", root, "systemctl", "--quiet", "disable", "docker", "docker.socket", "containerd")
        as_root(mke2fs, "-q", "-t", "ext4", "-d", root, image.disk, "4G")
        for file in (image.kernel, image.initrd):
            as_root("install", "-m644", root / file.name, file)


def pip_for_guest(verb, *arguments):
    """Runs this machine's pip, for the guest's Python."""
    options = ["-q", "--python-version", PYTHON, "--only-binary", ":all:"]
    subprocess.run([sys.executable, "-m", "pip", verb, *options, *arguments], check=True, timeout=BUILD_S)


@contextlib.contextmanager
def debian_root(scratch, packages):
    """A directory that holds a small Debian with these packages, until the block ends."""
    mmdebstrap, mirror, root = program("mmdebstrap"), _mirror(), scratch / "root"
    (scratch / "apt.conf").write_text(_download_settings())
    options = ["--quiet", "--variant=apt", f"--include={packages}", f"--aptopt={scratch / 'apt.conf'}"]
    try:
        as_root(mmdebstrap, *options, RELEASE, root, mirror)
        as_root("rm", root / "etc/apt/apt.conf.d/99mmdebstrap")
        yield root
    finally:
        as_root("rm", "-rf", "--one-file-system", root)


def as_root(*command):
    if os.geteuid() == 0:
        subprocess.run(command, check=True, timeout=BUILD_S)
    elif shutil.which("sudo") and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0:
        subprocess.run(["sudo", "-n", *command], check=True, timeout=BUILD_S)
    else:
        raise CannotRun("building the guest's image needs root, or a sudo that asks for no password")


def _mirror():
    """The machine's own source of Debian."""
    command = [program("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    if mirrors := subprocess.run(command, capture_output=True, text=True, check=True).stdout.split():
        return mirrors[0]
    raise CannotRun("apt knows no mirror of Debian here: it takes a Debian machine, after `apt-get update`")


def _download_settings():
    """How this machine's apt reaches its mirror, as through a proxy."""
    lines = subprocess.run(["apt-config", "dump"], capture_output=True, text=True, check=True).stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line.startswith(("Acquire::http", "Acquire::Check-")))
