"""Loaded by schemathesis: keeps generated requests from reaching beyond the service, and from waiting."""

import schemathesis

# With these the service would contact an address, run a command or read a directory.
OUTWARD = ("notify", "notify_cmd", "snapshot", "cwd")


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict):
        case.body = {name: value for name, value in case.body.items() if name not in OUTWARD}
        timeout = case.body.get("timeout", 30)
        if case.path == "/v1/wait" and isinstance(timeout, int | float) and 0 < timeout <= 60:
            case.body["timeout"] = 0.01
        if case.path == "/v1/cluster/start":  # or on a login node, it would submit real jobs
            case.body["env"] = {"PATH": "/nonexistent"}
        _complete(case)
    if isinstance(case.query, dict):
        case.query = {name: value for name, value in case.query.items() if name != "follow"}


def _complete(case):
    """Most generated submissions lack these, and would be refused before their other fields are looked at."""
    if case.path in ("/v1/runs", "/v1/sweeps") and not case.body.get("commands"):
        case.body["command"] = case.body.get("command") or ["true"]
    if case.path == "/v1/sweeps" and not case.body.get("rows"):
        case.body["params"] = case.body.get("params") or {"n": [1, 2]}
