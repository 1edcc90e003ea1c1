"""The code in docs/recipes.md, so that tests run it as it is written."""

import re
import subprocess
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/recipes.md"


def code_of(title, language, page=PAGE):
    section = page.read_text().partition(f"\n### {title}\n")[2].partition("\n##")[0]
    (code,) = re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
    return code


def follow(queue, shell_lines):
    """Runs the lines, waits for the sweep that they stage, and returns its runs, best first."""
    subprocess.run(["sh", "-ec", shell_lines], cwd=queue.work, env=queue.env, check=True)
    waited = queue.cli("wait", "--sweep", 1, status=None)
    assert waited.returncode == 0, [queue.log(run)[-2000:] for run in queue.runs()]
    return queue.json("compare", "--sweep", 1)
