"""Checking and sending to Apprise's URLs.

Each call is a process of its own, which gets the URL on its stdin, where `ps` does not show it. So the service is
spared Apprise's memory, a plugin that hangs can be ended, and one that reads a file does so with the caller's rights.
"""

import importlib.util
import json
import logging
import os
import re
import signal
import subprocess
import sys

LIMIT_S = 60
_MAIL_SCHEMES = ("mailto://", "mailtos://")


def is_installed() -> bool:
    return importlib.util.find_spec("apprise") is not None


def is_mail(url: str) -> bool:
    return url.lower().startswith(_MAIL_SCHEMES)


def check(url: str) -> str | None:
    """Returns why nothing can be sent to the URL. It sends nothing."""
    return _call({"url": url}, {})


def send(url: str, title: str, body: str, proxies: dict[str, str]) -> str | None:
    """Returns why it failed, in words that hold nothing of the URL."""
    return _call({"url": url, "title": title, "body": body}, proxies)


def _call(request: dict[str, str], variables: dict[str, str]) -> str | None:
    result = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps(request),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd="/",
        env={**os.environ, **variables},
    )
    if result.returncode == -signal.SIGALRM:
        return f"no answer within {LIMIT_S} s"
    if result.returncode:
        return "Apprise failed" if is_installed() else "Apprise is not installed"
    return result.stdout.rpartition("\n")[2] or None


class _FailureCause(logging.Handler):
    """Picks the cause of a failure from Apprise's log, whose own words may repeat the URL."""

    cause = "the service did not take it"

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if found := re.search(r"\[Errno (-?\d{1,3})\]", text):
            self.cause = os.strerror(int(found[1])) if int(found[1]) > 0 else "its host was not found"
        elif found := re.search(r"(?:error=|Exception: .*?\()([45]\d\d)\b", text):
            self.cause = f"the service answered {found[1]}"
        elif "CERTIFICATE_VERIFY_FAILED" in text:
            self.cause = "its certificate is not trusted"
        elif "timed out" in text:
            self.cause = "it did not answer"


def _serve(url: str, title: str | None = None, body: str = "") -> str | None:
    import apprise

    if is_mail(url) and "format=" not in url:  # the default is HTML
        url += f"{'&' if '?' in url else '?'}format=text"
    sender = apprise.Apprise()
    service = sender.instantiate(url)
    if service is None:
        return "Apprise does not know that scheme, or the URL lacks a part that the scheme needs"
    if title is None:
        return None
    failure, log = _FailureCause(), logging.getLogger("apprise")
    log.addHandler(failure)
    log.setLevel(logging.DEBUG)
    sender.add(service)
    return None if sender.notify(body, title, body_format=apprise.NotifyFormat.TEXT) else failure.cause


if __name__ == "__main__":
    signal.alarm(LIMIT_S)
    print(f"\n{_serve(**json.load(sys.stdin)) or ''}", end="")
