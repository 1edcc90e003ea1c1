"""gpuq works when it is installed away from its checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpuq.redis_server.server import find_binary

ROOT = Path(__file__).parents[2]

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_gpuq_runs_a_command(queue, machine, scratch, origin):
    def run(*command, **options):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    source = scratch / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", scratch / "dist", source)
        (package,) = (scratch / "dist").iterdir()
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run("git", *identity, *words, cwd=source)
        package = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "--without-pip", scratch / "venv")
    run(sys.executable, "-m", "pip", "--python", scratch / "venv/bin/python", "install", "--no-compile", package)
    shutil.rmtree(source)

    machine.add()
    options = {"env": {**queue.env, "GPUQ_REDIS_SERVER": find_binary()}, "cwd": queue.work}
    # A user's own modules must not be mistaken for gpuq's.
    for name in ("gpuq.py", "api.py", "workers.py", "redis.py"):
        (queue.work / name).write_text("raise SystemExit('shadowed')")
    gpuq = scratch / "venv/bin/gpuq"
    run(gpuq, "up", **options)
    assert run(gpuq, "submit", "--wait", "echo", "installed", **options) == "1\n"
    assert run(gpuq, "logs", "1", **options) == "installed\n"
    for path in queue.work.glob("*.py"):
        path.unlink()
    assert b"<title>" in queue.http("GET", "/")[1]
