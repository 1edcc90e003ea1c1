"""Runs the tests of this directory in a QEMU guest, with a real systemd and cgroup v2, and no network.

python -m tests.systemd.guest [PYTEST-OPTIONS]

`run_suite` does the same for any other directory of tests.
"""

import compileall
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.machine import build_stand_in
from tests.systemd.image import LIBRARIES, ROOT, CannotRun, cached_image, program

SOURCES = ("gpuq", "workers/gpuq_workers", "api/gpuq_api")
BOOT = (
    "root=/dev/vda rw console=ttyS0 panic=-1 quiet systemd.hostname=guest systemd.firstboot=off "
    # For speed. At random addresses, QEMU would translate each library anew for each process.
    "mitigations=off clocksource=tsc tsc=reliable norandmaps"
)
# The suite kills processes and makes users as root, and runs only where it finds this file.
GUEST_MARK = Path("/opt/gpuq-test-guest")
PYTEST_OPTIONS = "--import-mode=importlib -W error -vs -ra --tb=short --color no -p no:anyio"
RUN = f"""\
#!/bin/sh
echo /opt >/{LIBRARIES}/gpuq.pth
ln -s /usr/bin/redis-check-rdb /usr/local/bin/redis-server
cd /opt
python3 -m pytest {PYTEST_OPTIONS} "$@"
echo "pytest exited with $?"
"""


@dataclass(frozen=True)
class Suite:
    """The tests in `tests/NAME`. `add_files` puts what else they need into the directory that becomes /opt."""

    name: str
    add_files: Callable[[Path], object]
    test_limit_s: int = 400
    limit_s: int = 1800
    kernel_options: str = ""


def run_suite(suite, arguments):
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="gpuq-guest-") as scratch:
        try:
            qemu, image = program("qemu-system-x86_64"), cached_image()
            code = _code_disk(suite, Path(scratch), arguments)
        except CannotRun as reason:
            sys.exit(f"{'!' * 79}\nTHE {suite.name.upper()} SUITE DID NOT RUN: {reason}.\n{'!' * 79}")
        console = Path(scratch, "console")
        status = _boot(suite, qemu, image, code, console)
        if status is None:
            print(console.read_text(errors="replace")[-5000:] if console.exists() else "")
            sys.exit(f"The guest stopped, or reached its limit of {suite.limit_s} s, before the tests had ended")
    print(f"The {suite.name} suite took {time.monotonic() - began:.0f} s")
    sys.exit(status)


def _code_disk(suite, scratch, arguments):
    """What the guest mounts at /opt."""
    content, disk = scratch / "opt", scratch / "code.img"
    no_caches = shutil.ignore_patterns("__pycache__")
    for source in SOURCES:
        shutil.copytree(ROOT / source, content / Path(source).name, ignore=no_caches)
    for source in {"tests/support", "tests/systemd", f"tests/{suite.name}"}:
        shutil.copytree(ROOT / source, content / source, ignore=no_caches)
    compileall.compile_dir(content, ddir="/opt", quiet=1)
    suite.add_files(content)
    (content / GUEST_MARK.name).touch()
    words = [f"tests/{suite.name}", f"--timeout={suite.test_limit_s}", *arguments]
    (content / "run").write_text(RUN.replace('"$@"', shlex.join(words)))
    for path in content.rglob("*"):  # whatever the umask, the guest's users must read it
        path.chmod(0o755)
    disk.touch()
    subprocess.run([program("mke2fs"), "-q", "-t", "ext4", "-d", content, disk, "1G"], check=True)
    return disk


def _boot(suite, qemu, image, code, console):
    """Shows the tests' output as it comes. Returns pytest's exit status, if it got that far."""
    kernel_options = f"{BOOT} {suite.kernel_options} systemd.wants=suite.service"
    command = [
        *("timeout", "--foreground", "--kill-after=10", str(suite.limit_s), qemu),
        *("-nodefaults", "-no-reboot", "-display", "none", "-nic", "none", "-accel", "tcg", "-smp", "2", "-m", "2G"),
        *("-kernel", image.kernel, "-initrd", image.initrd, "-append", kernel_options),
        *("-drive", f"file={image.disk},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={code},format=raw,if=virtio,cache=unsafe"),
        *("-serial", f"file:{console}", "-serial", "stdio"),
    ]
    status, began = None, time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as guest:
        for line in guest.stdout:
            print(f"{time.monotonic() - began:4.0f} s  {line.decode(errors='replace').rstrip()}", flush=True)
            if found := re.match(rb"pytest exited with (\d+)", line):
                status = int(found[1])
    return status


if __name__ == "__main__":
    run_suite(Suite("systemd", build_stand_in), sys.argv[1:])
