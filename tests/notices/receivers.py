"""An HTTP server and an SMTP server on loopback, which keep what they get."""

import contextlib
import email
import email.policy
import http.server
import json
import ssl
import subprocess
import threading
from dataclasses import dataclass

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.deployment.lab import free_port

PASSWORD = "secret-word"


@dataclass
class Call:
    path: str
    headers: dict
    body: dict


class _Handler(http.server.BaseHTTPRequestHandler):
    """The first word of the path says how it answers: with that status, or `hang`, or `babble`."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(Call(self.path, dict(self.headers), body))
        kind = self.path.split("/")[1]
        if kind == "hang":
            self.server.closing.wait()
        elif kind == "babble":
            self.wfile.write(b"\x1b[2Jnot http\r\n\r\n")
        else:
            self.send_response(int(kind) if kind.isdecimal() and not self.server.is_mended else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


def _self_signed(directory):
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", "-keyout", key, "-out", certificate]
    subprocess.run(["openssl", "req", *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@contextlib.contextmanager
def web_server(tls_directory=None):
    """With a directory for its certificate, it speaks TLS."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls_directory:
            server.socket = _self_signed(tls_directory).wrap_socket(server.socket, server_side=True)
        server.calls, server.closing, server.is_mended = [], threading.Event(), False
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.bodies = lambda path: [call.body for call in server.calls if call.path == path]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


class _Mailbox:
    def __init__(self, port):
        self.mails = []
        self.url = f"mailto://me:{PASSWORD}@127.0.0.1:{port}?from=gpuq@example.org&to=me@example.org"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


def _authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=login.password == PASSWORD.encode(), handled=False)


@contextlib.contextmanager
def mail_server():
    mailbox = _Mailbox(port := free_port())
    options = {"authenticator": _authenticate, "auth_require_tls": False, "ready_timeout": 60}
    controller = Controller(mailbox, hostname="127.0.0.1", port=port, server_hostname="localhost", **options)
    controller.start()
    try:
        yield mailbox
    finally:
        controller.stop()
