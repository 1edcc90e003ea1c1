"""Remakes kinds of output by running their scripts: `python tests/corpus/make.py tests/corpus/KIND...`

Each script runs in an empty directory, with its stdout and stderr in one file. The bytes are kept as written, except
that local directories and host names give way to neutral ones.
"""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

CORPUS = Path(__file__).resolve().parent
KEPT_FILES = ("*.csv", "*.jsonl", "events.out.tfevents.*")
ENVIRONMENT = {
    "PYTHONPATH": str(CORPUS),
    "PYTHONUNBUFFERED": "1",
    "PYTHONHASHSEED": "0",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "KERAS_BACKEND": "torch",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
}


def with_neutral_names(output: bytes, kind: Path, run_directory: Path) -> bytes:
    neutral = {
        run_directory: "/project",
        kind: "/project",
        CORPUS: "/project",
        sys.prefix: "/venv",
        sys.base_prefix: "/python",
    }
    for local, replacement in neutral.items():
        output = output.replace(os.fsencode(local), replacement.encode())
    return re.sub(rb"https://[\w.-]+", b"https://example.org", output)


def copy_metric_files(run_directory: Path, destination: Path) -> None:
    shutil.rmtree(destination, ignore_errors=True)
    for pattern in KEPT_FILES:
        for source in run_directory.rglob(pattern):
            name = source.name.replace(f".{socket.gethostname()}", ".host")
            target = destination / source.relative_to(run_directory).with_name(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)


def make(kind: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_directory = Path(scratch).resolve()
        script = subprocess.run(
            [sys.executable, kind / "train.py"],
            cwd=run_directory,
            env=os.environ | ENVIRONMENT | {"TRUTH_FILE": str(kind / "truth.json")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if script.returncode != 0:
            sys.exit(f"{kind.name} exited with {script.returncode}:\n{script.stdout.decode(errors='replace')[-2000:]}")
        (kind / "output.log").write_bytes(with_neutral_names(script.stdout, kind, run_directory))
        copy_metric_files(run_directory, kind / "run")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="+", type=Path, metavar="KIND", help="a directory that has a train.py")
    for kind in parser.parse_args().kinds:
        make(kind.resolve())
        print(f"made {kind.name}")
