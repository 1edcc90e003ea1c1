import textwrap

import pytest


@pytest.fixture
def sbatch(queue):
    """Writes a bash script, submits it, and returns its id."""

    def submit(text, *options, arguments=(), **keywords):
        text = textwrap.dedent(text).lstrip("\n")
        (queue.work / "job.sh").write_text(text if text.startswith("#!") else f"#!/bin/bash\n{text}")
        return int(queue.cli("sbatch", "--parsable", *options, "job.sh", *arguments, **keywords).stdout)

    return submit


@pytest.fixture
def lines(queue):
    """The lines of a file in the working directory; none while it does not exist."""
    return lambda name: (queue.work / name).read_text().splitlines() if (queue.work / name).exists() else []
