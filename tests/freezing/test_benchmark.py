import os
import re
import subprocess
import sys
from pathlib import Path


def test_the_benchmark_runs_against_the_stand_in(machine, cuda):
    command = [sys.executable, "-m", "benchmarks.freezing", "--mib", "16", "--repeats", "1"]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, env=os.environ | machine.env, capture_output=True, text=True)
    assert re.findall(r"GiB  (\w+).*s/GiB.*s/GiB", result.stdout) == ["gpuq", "bare"], result.stderr
    assert cuda.calls() == ["Lock", "Checkpoint", "Restore", "Unlock"] * 3
