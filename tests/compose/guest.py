"""Runs the tests of this directory in the QEMU guest, under a real Docker engine.

python -m tests.compose.guest [PYTEST-OPTIONS]
"""

import shutil
import sys

from tests.compose.base_image import cached_archive
from tests.systemd.guest import Suite, run_suite
from tests.systemd.image import ROOT

PROJECT_FILES = ("Dockerfile", ".dockerignore", "docker-compose.yml", "pyproject.toml", "README.md", "LICENSE")
PROJECT_DIRECTORIES = ("gpuq", "workers", "api")


def add_files(content):
    project = content / "project"
    for name in PROJECT_DIRECTORIES:
        shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in PROJECT_FILES:
        shutil.copy(ROOT / name, project)
    shutil.copy(cached_archive(), content)


if __name__ == "__main__":
    # Under AppArmor Docker would need its parser, which the guest lacks.
    suite = Suite("compose", add_files, test_limit_s=1800, limit_s=2700, kernel_options="apparmor=0")
    run_suite(suite, sys.argv[1:])
