"""Calling one webhook. It imports little, since on a shared queue each call has a process of its own."""

import base64
import http.client
import os
import string
import urllib.parse
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, UnknownHandler

from gpuq import __version__

ANSWER_S = 10


def post(url: str, body: str, proxies: dict[str, str]) -> str | None:
    """Posts the body. Returns why that failed, in words that hold nothing of the URL, which is often a secret.

    `proxies` are variables for this process to take on.
    """
    os.environ.update(proxies)
    # Without urllib's handler for redirects, which would drop the body and call that a success.
    opener = OpenerDirector()
    for handler in (ProxyHandler, HTTPHandler, HTTPSHandler, UnknownHandler):
        opener.add_handler(handler())
    try:
        with opener.open(_request(url, body), timeout=ANSWER_S) as response:
            return None if 200 <= response.status < 300 else f"HTTP {response.status}"
    except OSError as error:
        cause = getattr(error, "reason", error)
        return getattr(cause, "strerror", None) or type(cause).__name__
    except (ValueError, http.client.HTTPException) as error:
        return type(error).__name__


def _request(url: str, body: str) -> Request:
    parts = urllib.parse.urlsplit(url)
    credentials, _, address = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": f"gpuq/{__version__}"}
    if credentials:
        pair = urllib.parse.unquote_to_bytes(os.fsencode(credentials if ":" in credentials else f"{credentials}:"))
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    path = urllib.parse.quote(
        os.fsencode(f"{parts.path}?{parts.query}" if parts.query else parts.path), string.punctuation
    )
    return Request(f"{parts.scheme}://{address}{path}", body.encode(), headers)
