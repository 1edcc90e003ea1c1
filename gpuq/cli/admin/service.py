"""Asking about the service: status, url and token. Also shell completion."""

import sys

import click
from click.shell_completion import get_completion_class

from gpuq.base.text import printable
from gpuq.cli.common import json_option, print_json, remark, say, summary
from gpuq.client import Client
from gpuq.views import Status


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the health of the service and its store.

    \b
      gpuq status --json
    """
    found = Client().status()
    if as_json:
        print_json(found)
    else:
        server = [
            found.redis_version and f"version {found.redis_version}",
            found.redis_pid and f"pid {found.redis_pid}",
        ]
        lines = [
            ("service", f"{found.url} (gpuq {found.version}, pid {found.service_pid} on {found.host})"),
            *_about_sharing(found),
            ("home", found.home),
            ("redis", f"{found.redis_url} ({', '.join(each for each in server if each) or 'unreachable'})"),
            ("workers", "none: `gpuq up` starts them" if found.workers == 0 else str(found.workers or "?")),
            ("runs", "?" if found.counts is None else summary(found.counts)),
            *(("paused", pause) for pause in found.pauses),
            *(("warning", warning) for warning in found.warnings),
        ]
        say("\n".join(f"{label:<9}{printable(text)}" for label, text in lines))
    sys.exit(0 if found.ok else 1)


def _about_sharing(found: Status) -> list[tuple[str, str]]:
    if not found.shared:
        return []
    return [
        ("queue", f"shared; you are {found.user}{', an admin' if found.admin else ''}"),
        ("policy", found.policy or "none: every user but root is a member, with no cap"),
    ]


@click.command()
def url() -> None:
    """Print the service's base URL.

    \b
      curl "$(gpuq url)/healthz"
    """
    say(Client().status().url)


@click.command()
@click.option("--metrics", "for_metrics", is_flag=True, help="One for Prometheus: it reads /metrics and nothing else.")
@click.option("--revoke", is_flag=True, help="On a shared queue: make your token useless. The next is a new one.")
@click.option("--user", metavar="NAME", help="With --revoke, for an admin: that person's.")
@json_option
def token(for_metrics: bool, revoke: bool, user: str | None, as_json: bool) -> None:
    """Print a bearer token that acts as you.

    \b
      curl -H "Authorization: Bearer $(gpuq token)" "$(gpuq url)/v1/gpus"
    """
    kind = "metrics" if for_metrics else "full"
    if revoke and for_metrics:
        raise click.UsageError("--revoke ends all of your tokens at once: leave out --metrics")
    if revoke:
        was_revoked = Client().revoke_token(user)
        remark("the token is revoked" if was_revoked else "there was no token to revoke")
        if as_json:
            print_json({"revoked": was_revoked})
    elif user is not None:
        raise click.UsageError("--user goes with --revoke: nobody gets another's token")
    elif as_json:
        print_json({"token": Client().token(kind)})
    else:
        say(Client().token(kind))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script for shell completion.

    \b
      eval "$(gpuq completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind
    say(kind(context.find_root().command, {}, "gpuq", "_GPUQ_COMPLETE").source())
