"""`gpuq web`: the link to the dashboard."""

import os
import urllib.parse

import click

from gpuq.base import settings
from gpuq.cli.common import remark, say
from gpuq.client import Client


@click.command()
def web() -> None:
    """Print a link that signs a browser in to the dashboard.

    With the link, anyone can run commands as you until the service is stopped. Keep it to yourself.

    \b
      gpuq web
    """
    client = Client()
    url = client.status().url
    # A browser sends no fragment to the server, so the token is in no log and no Referer.
    say(f"{url}/#token={urllib.parse.quote(client.token('browser'), safe='')}")
    address = urllib.parse.urlsplit(url)
    if os.environ.get("SSH_CONNECTION") and address.hostname == "127.0.0.1" and address.port:
        tunnel = f"ssh -N -L {address.port}:127.0.0.1:{address.port} {settings.user()}@{settings.host()}"
        remark(f"To open it on your own computer, run this there first: {tunnel}")
