"""Requests generated from the service's own OpenAPI get no 5xx, and replies that match it.

For a longer pass: OPENAPI_EXAMPLES=500 OPENAPI_SEED=2 pytest tests/faults/test_openapi.py --timeout 0
"""

import os
import sys
from pathlib import Path

import pytest

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)

pytestmark = pytest.mark.timeout(1500)


def test_generated_requests_get_the_documented_replies(queue):
    # Some history to answer about, and then no worker: a generated command must never run.
    queue.up(2).submit("-p", "exit=0,1", "--wait", "--", *queue.train("--say", "done", "--mib", 100), status=1)
    queue.cli("down")
    queue.submit("-p", "n=range[8]", "--", "true")
    known = len(queue.json("ls", "--all"))
    assert queue.json("status")["workers"] == 0
    url, token = queue.address

    schemathesis = queue.spawn(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{url}/openapi.json", "--header", f"Authorization: Bearer {token}"),
        *("--checks", ",".join(CHECKS), "--exclude-path", "/v1/events", "--phases", "coverage,fuzzing"),
        *("--seed", os.environ.get("OPENAPI_SEED", 1), "--max-examples", os.environ.get("OPENAPI_EXAMPLES", 20)),
        *("--generation-database", "none", "--suppress-health-check", "all", "--request-timeout", 60, "--no-color"),
        env={"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("openapi_hooks.py")), "no_proxy": "*"},
    )
    assert schemathesis.wait() == 0, schemathesis.output.read_text()

    generated = [run for run in queue.client.runs() if run.id > known]
    assert generated
    assert not any(run.attempts or run.snapshot for run in generated)
    assert {run.cwd for run in generated} <= {None, str(queue.work)}  # a rerun keeps the directory
