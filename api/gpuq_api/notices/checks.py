"""Checks of the options of notices that only the service can make."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gpuq.attempt.owner import Owner
from gpuq.base.settings import Home
from gpuq.errors import Forbidden, InvalidRequest
from gpuq.notices import apprise_process
from gpuq.wire.notices import is_webhook, scheme_of, urls_of
from gpuq.wire.selection import Selection
from gpuq_api.context import Context
from gpuq_api.queries.selection import scope_to_change
from gpuq_api.recovery import through_a_restart

CHECK_S = 90
_OPTIONS = {"notify", "notify_cmd", "notify_on"}


def check_urls(service: Context, stored: str | None) -> None:
    """Raises InvalidRequest for a URL that Apprise can't use. It is asked as the caller, since it may read files."""
    for url in urls_of(stored):
        if not is_webhook(url):
            _check_with_apprise(service.home, service.caller.member, url)


def check_change(service: Context, selection: Selection, options: Mapping[str, Any]) -> Context:
    """Checks a `set`, and returns the context to apply it in.

    A notice is sent under its run's account, so in a change of notices an admin is a member like any other.
    """
    if service.members and options.keys() & _OPTIONS:
        service = replace(service, caller=replace(service.caller, is_admin=False))
        try:
            through_a_restart(lambda: scope_to_change(service, selection))
        except Forbidden:
            raise Forbidden("only a run's owner may change its notices, since they are sent as the owner") from None
    check_urls(service, options.get("notify"))
    return service


@functools.lru_cache(maxsize=64)  # a check takes half a second, and with GPUQ_NOTIFY each submit has the same URL
def _check_with_apprise(home: Home, member: str | None, url: str) -> None:
    scheme = f"{scheme_of(url)}://"
    if not apprise_process.is_installed():
        raise InvalidRequest(
            f"notify takes {scheme} only through Apprise: install gpuq with its extra [notify] where the service runs"
        )
    try:
        why = Owner.named(home, member).calling(apprise_process.check, CHECK_S)(url)
    except OSError as error:
        why = str(error)
    if why:
        raise InvalidRequest(f"nothing can be sent to the {scheme} URL of notify: {why}")
