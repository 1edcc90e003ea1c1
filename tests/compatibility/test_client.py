import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).with_name("client_script.py")


def test_a_script_that_was_written_for_the_release_works(queue, project):
    queue.up().until_gpu(0, "free")
    result = subprocess.run(
        [sys.executable, SCRIPT], env=queue.env, cwd=project, capture_output=True, text=True, timeout=120
    )
    assert (result.stdout, result.stderr) == ("7 runs\n", "")
