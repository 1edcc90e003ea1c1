"""HTTP to a queue under chaos. Unlike gpuq's client it starts no service, so that outages last.

It goes through the socket in the state directory, since the port changes with each restart.
"""

import contextlib
import http.client
import json
import socket
import time

TIMEOUT_S = 90


class Stuck(Exception):
    """The queue has stopped serving, though all of its processes are restarted."""


def ask_once(queue, method, path, timeout_s):
    """The reply, or None if there is no good one."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        status, reply = _exchange(queue, method, path, None, None, timeout_s, lambda: None, None)
        return reply if status < 300 else None
    return None


def ask(queue, method, path, body=None, key=None, on_send=lambda: None, member=None):
    """Asks until it is answered, as the queue's own user or as a member.

    A refusal that admits no doubt is believed: the next try is a new request, with a new key. If the refused one was
    carried out all the same, the audit finds a run that was never acknowledged.
    """
    deadline, refusals, is_in_doubt = time.monotonic() + TIMEOUT_S, 0, False
    while time.monotonic() < deadline:
        try:
            own_key = key and f"{key}-{refusals}"
            status, reply = _exchange(queue, method, path, body, own_key, TIMEOUT_S, on_send, member)
        except (OSError, http.client.HTTPException) as error:
            is_in_doubt, reply = True, error
        else:
            if status < 300:
                return reply
            if not isinstance(reply, dict) or (status != 503 and reply.get("code") != "outcome_unknown"):
                raise Stuck(f"{method} {path} was answered with {status}: {reply}")
            is_in_doubt = is_in_doubt or reply.get("code") == "outcome_unknown"
            if not is_in_doubt:
                refusals += 1
        time.sleep(0.1)
    raise Stuck(f"{method} {path} was not served for {TIMEOUT_S} s: {reply}")


def _exchange(queue, method, path, body, key, timeout_s, on_send, member):
    token = (queue.home / "token").read_text().strip()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    if key:
        headers["Idempotency-Key"] = key
    with contextlib.closing(member.connect() if member else http.client.HTTPConnection("localhost")) as connection:
        if not member:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeout_s)
            connection.sock.connect(str(queue.home / "service.sock"))
        connection.sock.settimeout(timeout_s)
        on_send()
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        content = response.read()
    is_json = "json" in response.headers.get("Content-Type", "")
    return response.status, json.loads(content) if is_json else content
