"""The public surface of an installed gpuq, as a set of facts, one to a line.

Adding to the surface only adds facts. So a later version keeps the release's promise if it has all of its facts.
"""

import subprocess
from pathlib import Path

from tests.compatibility.surface.json_output import json_output_facts
from tests.compatibility.surface.mcp_tools import mcp_facts
from tests.compatibility.surface.routes import route_facts

RELEASED = Path(__file__).with_name("released.txt")


def facts_of(queue):
    """The queue must have nothing in it yet."""
    queue.up()
    facts = {*route_facts(queue), *json_output_facts(queue), *mcp_facts(queue)}
    for script in ("commands.py", "python_names.py"):
        command = [queue.gpuq[0], "-P", Path(__file__).with_name(script)]
        facts.update(subprocess.check_output(command, env=queue.env, cwd=queue.work, text=True).splitlines())
    return facts
