"""Opening the private Redis to the network, behind TLS and a password. A server that starts anew is closed."""

import contextlib
import ipaddress
import os
import secrets
import shutil
import socket
import subprocess
import urllib.parse
from pathlib import Path

import redis

from gpuq.base import files
from gpuq.errors import Conflict, GpuqError, InvalidRequest
from gpuq.linux import ports
from gpuq.store.connection import Connection, password_file

OPENSSL_S = 30
_EVERY_ADDRESS = "* -::*"
_CERTIFICATE = """\
[req]
prompt = no
distinguished_name = name
x509_extensions = extensions
[name]
CN = gpuq
[extensions]
subjectAltName = {name}
subjectKeyIdentifier = hash
"""


class NetworkAccess:
    """Opens and closes the server's TLS port. `url_file` has what a worker needs to connect, while it is to be open."""

    def __init__(self, connection: Connection, url_file: Path) -> None:
        self._connection, self._url_file = connection, url_file
        self._bind = url_file.with_name("bind")
        self._password_file = password_file(connection.url)
        self._url = urllib.parse.urlsplit(files.read_if_usable(url_file))

    @property
    def address(self) -> str | None:
        """The host and port at which the server is open, or None."""
        is_own = self._url.scheme == "rediss" and "tls-" in self._url.query
        return self._url.netloc.rpartition("@")[2] if is_own else None

    @property
    def _certificate(self) -> Path:
        return Path(urllib.parse.parse_qs(self._url.query)["ssl_ca_certs"][0])

    @property
    def _key(self) -> Path:
        return self._certificate.with_suffix(".key")

    def differs_from(self, host: str | None, port: int | None) -> bool:
        is_same = (host or "").lower() in ("", self._url.hostname) and port in (None, self._url.port)
        return self.address is not None and not is_same

    def open(self, host: str | None, port: int | None) -> None:
        """Has the server listen on `host`. Without one, it listens everywhere and goes by this machine's name."""
        if self.address and not self.differs_from(host, port):
            self.keep_open()
            return
        self.close()
        name, bind = host or socket.gethostname(), _resolve(host) if host else _EVERY_ADDRESS
        place = f"{f'[{name}]' if ':' in name else name}:{port or _free_port()}"
        # Redis does not read a new certificate that has the name of the last.
        query = urllib.parse.urlencode({"ssl_ca_certs": self._url_file.with_name(f"tls-{secrets.token_hex(4)}.crt")})
        self._url = urllib.parse.urlsplit(f"rediss://:{secrets.token_hex(32)}@{place}/0?{query}")
        try:
            self._make_certificate(name)
            files.write_private(self._bind, bind)
            self.keep_open()
        except (GpuqError, OSError):
            self.close()
            raise

    def keep_open(self) -> None:
        """Opens a server that has been restarted again, and puts back the files of the URL and the password."""
        if self.address is None:
            raise GpuqError(f"{self._url_file} is missing or damaged: run `gpuq cluster start` again")
        password, port = str(self._url.password), str(self._url.port)
        for path, text in ((self._url_file, self._url.geturl()), (self._password_file, password)):
            if files.read_if_usable(path) != text:
                files.write_private(path, text)
        with self._connection.redis() as client:
            found = client.config_get("tls-port").get("tls-port")
            if found is None:
                raise Conflict(
                    "this Redis server was built without TLS: get Debian's or conda-forge's, and name it in "
                    "GPUQ_REDIS_SERVER. Or set GPUQ_REDIS_URL to a server that the nodes can reach"
                )
            if found == port:
                return
            # One transaction and one order, so that no server ever listens without the password.
            steps = client.pipeline().config_set("requirepass", password)
            steps.config_set("tls-auth-clients", "no").config_set("bind", files.read_if_usable(self._bind))
            # Together, since Redis reads no certificate while it has no port for TLS.
            steps.config_set("tls-cert-file", str(self._certificate), "tls-key-file", str(self._key), "tls-port", port)
            try:
                steps.execute()
            except redis.ResponseError as error:
                why = str(error).rpartition(" - ")[2]
                raise Conflict(f"Redis can't listen on {self.address}: {why}. Choose another --port") from None

    def close(self) -> None:
        if self.address is None and not self._password_file.exists():
            return
        with self._connection.redis() as client:
            if client.config_get("tls-port"):
                client.config_set("tls-port", 0)
            for each in client.client_list():
                if "U" not in each["flags"]:  # it did not come by the Unix socket
                    client.client_kill_filter(_id=each["id"])
            client.config_set("requirepass", "")
        for path in (self._password_file, self._url_file, self._bind, *self._url_file.parent.glob("tls-*")):
            files.remove(path)
        self._url = urllib.parse.urlsplit("")

    def _make_certificate(self, host: str) -> None:
        """Makes a self-signed certificate, which the workers are given as their authority."""
        openssl = shutil.which("openssl") or shutil.which("openssl", path=os.defpath)
        if openssl is None:
            raise Conflict("openssl is not on PATH, and gpuq needs it to make a certificate for Redis")
        name = f"DNS:{host}"
        with contextlib.suppress(ValueError):
            name = f"IP:{ipaddress.ip_address(host)}"
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", str(self._key)]
        result = subprocess.run(
            [openssl, "req", "-x509", "-days", "3650", "-config", "/dev/stdin", *key, "-out", str(self._certificate)],
            input=_CERTIFICATE.format(name=name),
            capture_output=True,
            text=True,
            timeout=OPENSSL_S,
            umask=0o077,
            check=False,
        )
        if result.returncode:
            raise Conflict(f"openssl could not make a certificate for {host}: {result.stderr.strip()[-300:]}")


def _resolve(host: str) -> str:
    """The address of this machine that the name stands for."""
    try:
        family, _, _, _, (address, *_) = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server((str(address), 0), family=family).close()
    except (OSError, UnicodeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InvalidRequest(f"--address {host} is no address of this machine: {why}") from None
    return str(address)


def _free_port() -> int:
    port, claim = ports.claim()
    claim.close()
    return port
