"""The tools of `gpuq mcp`, and their arguments."""

import json
import subprocess

from tests.compatibility.surface.routes import Schemas

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def mcp_facts(queue):
    server = queue.spawn(*queue.gpuq, "mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    send(id=1, method="initialize", params=HELLO)
    server.stdout.readline()
    send(method="notifications/initialized")
    send(id=2, method="tools/list")
    for tool in json.loads(server.stdout.readline())["result"]["tools"]:
        schema = tool["inputSchema"]
        facts = Schemas(schema.get("$defs", {})).request_facts("arguments", schema)
        yield from (f"mcp {tool['name']} {fact}" for fact in facts)
