"""`gpuq mcp`: serving the queue to a coding agent."""

import importlib.util

import click

from gpuq.errors import GpuqError


@click.command()
@click.option("--read-only", is_flag=True, help="Offer only the tools that change nothing.")
def mcp(read_only: bool) -> None:
    """Serve the queue to a coding agent.

    It is a Model Context Protocol server on stdin and stdout, with your own rights.

    \b
      gpuq mcp --read-only
    """
    if importlib.util.find_spec("mcp") is None:
        raise GpuqError("this needs the Model Context Protocol's SDK: install gpuq with its extra [mcp]")
    from gpuq.agents.server import serve

    serve(read_only=read_only)
