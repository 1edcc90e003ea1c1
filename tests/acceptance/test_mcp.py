"""`gpuq mcp`, through the SDK's own client."""

import json
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from gpuq.agents.bounds import MAX_REPLY_CHARACTERS


def converse(queue, conversation, *options, mode="auto"):
    async def run():
        command, *arguments = [*queue.gpuq, "mcp", *options]
        server = StdioServerParameters(command=command, args=arguments, env=queue.env, cwd=queue.work)
        async with Client(server, mode=mode) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                (content,) = result.content
                assert len(content.text) < MAX_REPLY_CHARACTERS + 100
                assert json.loads(content.text) == result.structured_content
                assert result.is_error == (result.structured_content.keys() == {"detail", "code"})
                return result.structured_content

            await conversation(call, {tool.name: tool for tool in (await client.list_tools()).tools})

    anyio.run(run)


def test_an_agent_runs_a_sweep_reads_its_results_and_cancels_a_run(queue):
    async def conversation(call, tools):
        hints, run_commands = (
            {name: tool.annotations for name, tool in tools.items()},
            {"submit", "rerun", "release", "set"},
        )
        assert {name for name in hints if hints[name].destructive_hint} == {"cancel", "remove", *run_commands}
        assert {name for name in hints if hints[name].open_world_hint} == run_commands
        assert {"gpus", "time", "params", "early_stop"} < tools["submit"].input_schema["properties"].keys()
        sweep = await call("submit", command=["echo", "loss={lr}"], params={"lr": [0.5, 0.25]}, minimize="loss")
        assert (await call("wait", sweep=sweep["id"], timeout=60))["all_completed"]
        assert [run["objective"] for run in (await call("compare", sweep=sweep["id"]))["runs"]] == [0.25, 0.5]
        assert (await call("read_log", run_id=1))["text"] == "loss=0.5\n"
        assert [value for _, value in (await call("metrics", run_id=2))["metrics"]["loss"]] == [0.25]
        assert (await call("report"))["best_run"] == (await call("list_sweeps"))["sweeps"][0]["best_run"] == 2

        (run_id,) = (await call("submit", command=queue.gated(), name="long"))["run_ids"]
        assert (await call("wait", runs=run_id, timeout=0.1))["timed_out"]
        assert (await call("list_gpus"))["gpus"][0]["runs"] == [run_id]
        assert (await call("get_run", run_id=run_id))["cwd"] == str(queue.work)
        assert "sweep_id" in (await call("cancel", state="running", sweep_id=9))["detail"]
        assert (await call("cancel"))["code"] == "invalid_request"
        assert (await call("get_run", run_id=99))["code"] == "not_found"
        assert (await call("cancel", name="long"))["run_ids"] == [run_id]
        await call("wait", timeout=60)
        assert [run["state"] for run in (await call("list_runs", runs="2-3"))["runs"]] == ["completed", "cancelled"]

        (held,) = (await call("submit", command=["echo"], params={"n": 1}, hold=True))["run_ids"]
        assert (await call("set", runs=held, params={"n": 2}, gpus=0))["run_ids"] == [held]
        assert (await call("get_run", run_id=held))["command"] == ["echo", "--n", "2"]
        assert (await call("du", sweep=sweep["id"]))["log_bytes"] == 19
        assert (await call("remove", sweep=sweep["id"], keep_best=1, dry_run=True))["kept"] == [2]

    converse(queue.up(1), conversation)


def test_no_reply_floods_the_context(queue):
    queue.up(1)
    flood = queue.post([sys.executable, "-c", "print('first'); print(('\"' * 500 + '\\n') * 5000 + '\\x1b[2Jlast')"])
    queue.ended(flood)
    params = {"n": "range[3000]", "long": ["x" * 3000]}
    queue.client.sweep(["echo", "\udcff", *["word"] * 5000], params=params, hold=True)

    async def conversation(call, tools):
        end = await call("read_log", run_id=flood, tail=5000)
        assert (end["text"][-6:], end["truncated"]) == ("\nlast\n", True)
        start = await call("read_log", run_id=flood, offset=0)
        assert (start["text"][:6], start["offset"], start["truncated"]) == ("first\n", 0, True)
        assert (await call("read_log", run_id=flood, offset=start["next_offset"]))["offset"] == start["next_offset"]
        assert (await call("read_log", run_id=flood, offset=end["next_offset"]))["text"] == ""
        assert (await call("get_run", run_id=2))["truncated"]
        assert (await call("list_runs"))["counts"]["held"] == 3000
        assert (await call("hold", sweep=1))["run_ids"][0] == 2

    converse(queue, conversation)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_read_only_has_no_tool_that_changes_anything(queue, mode):
    run_id = queue.post(["true"], hold=True)

    async def conversation(call, tools):
        assert all(tool.annotations.read_only_hint for tool in tools.values())
        assert tools.keys().isdisjoint({"submit", "cancel", "remove", "hold", "release", "rerun"})
        assert (await call("cancel", runs=run_id))["code"] == "not_found"
        assert (await call("get_run", run_id=run_id))["state"] == "held"

    converse(queue, conversation, "--read-only", mode=mode)
