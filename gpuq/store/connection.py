"""The connection to Redis, the store's identity, and the running of scripts."""

import contextlib
import json
import os
import re
import socket
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.commands.core import Script
from redis.retry import Retry

from gpuq import __version__
from gpuq.base import codec, files, settings
from gpuq.errors import GpuqError, InvalidRequest, NoStore, StoreUnavailable, WrongStore
from gpuq.store import migrations, scripts

FORMAT = 3
TIMEOUT_S = 5
OLDEST_SERVER = 7

_REFUSALS = ("MISCONF", "BUSY ", "NOREPLICAS", "MASTERDOWN")
_UNTRUSTED = " Use the host name that its certificate has, and add ?ssl_ca_certs=FILE if the authority is your own"
# A link that was cut is noticed within half a minute, and not after the kernel's two hours.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 10, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 3, socket.TCP_USER_TIMEOUT: 25_000}


@dataclass(frozen=True)
class ServerInfo:
    pid: int
    version: str
    warnings: tuple[str, ...]


def password_file(unix_url: str) -> Path:
    """The file with a private server's password. It is there while the server is open to the network."""
    return Path(f"{urllib.parse.unquote(unix_url.removeprefix('unix://'))}.password")


class _PasswordIfAny(redis.CredentialProvider):
    def __init__(self, unix_url: str) -> None:
        self._path = password_file(unix_url)

    def get_credentials(self) -> Any:
        """The password, if there is one. With the user's name, a server that wants none takes any."""
        password = files.read_if_usable(self._path)
        return ("default", password) if password else ()


def connect(url: str, **options: Any) -> redis.Redis:
    """A client that never retries by itself: a script that timed out may have run."""
    if not url.startswith("unix:"):
        options.update(socket_keepalive=True, socket_keepalive_options=_KEEPALIVE, socket_connect_timeout=TIMEOUT_S)
    elif url.startswith("unix:///") and "?" not in url:
        options.update(credential_provider=_PasswordIfAny(url))
    try:
        client = redis.Redis.from_url(url, socket_timeout=TIMEOUT_S, retry=Retry(NoBackoff(), 0), protocol=2, **options)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # it connects to nothing yet, but refuses unknown options
        is_valid = not re.search("://[^@]*[/?#].*@", url) or url.startswith("unix:")
    except (ValueError, TypeError, redis.RedisError):  # their words may repeat a part of the password
        is_valid = False
    if not is_valid:
        raise InvalidRequest(
            "GPUQ_REDIS_URL is not valid. Write redis://:PASSWORD@HOST:6379/0, or for TLS "
            "rediss://:PASSWORD@HOST:6379/0?ssl_ca_certs=FILE, with any / ? # or @ in the password percent-encoded"
        )
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if (path := pool.connection_kwargs.get(name)) and not os.access(path, os.R_OK):
            raise InvalidRequest(f"the file {path}, which GPUQ_REDIS_URL names as {name}, can't be read")
    return client


class Connection:
    def __init__(self, url: str) -> None:
        self.url = url
        self.store_id = ""
        self._redis = connect(url, decode_responses=True, encoding_errors="surrogateescape")
        self._address = settings.without_password(url)
        self._sources = scripts.sources()
        self._scripts: dict[str, Script] = {}

    @property
    def identity(self) -> str:
        return f"{FORMAT}:{self.store_id}"

    @contextlib.contextmanager
    def redis(self) -> Iterator[Any]:
        """The client, with its failures turned into gpuq's errors."""
        address = self._address
        try:
            yield self._redis
        except redis.AuthenticationError:
            raise WrongStore(f"Redis at {address} refused the password: check GPUQ_REDIS_URL") from None
        except (redis.ConnectionError, redis.TimeoutError) as error:
            hint = _UNTRUSTED if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise StoreUnavailable(f"the store is unreachable (Redis at {address}): {error}{hint}") from None
        except redis.InvalidResponse:
            raise WrongStore(f"what answers at {address} is not Redis: check GPUQ_REDIS_URL") from None
        except redis.ResponseError as error:
            if isinstance(error, redis.OutOfMemoryError | redis.ReadOnlyError) or str(error).startswith(_REFUSALS):
                raise StoreUnavailable(f"the store refuses writes (Redis at {address}): {error}") from None
            raise

    def open(self, *, create: bool = True) -> None:
        """Checks that this version can use the server and its store, upgrading an older store.

        With `create`, it makes an empty store if there is none.
        """
        try:
            self._open(create)
        except redis.ResponseError as error:
            raise WrongStore(
                f"Redis at {self._address} refuses what gpuq needs ({error}). gpuq takes one "
                "database of a server that is not a cluster, as a user with `~gpuq:* ~rq:* &gpuq:* +@all`"
            ) from None

    def _open(self, create: bool) -> None:
        version = self.server_info().version
        if int(version.partition(".")[0]) < OLDEST_SERVER:
            raise GpuqError(f"Redis {version} is too old: point GPUQ_REDIS_URL at version {OLDEST_SERVER}.0 or later")
        with self.redis() as client:
            client.publish("gpuq:hello", "")  # by default an ACL user has no channels, and would wait for ever
            if create and not client.exists("gpuq:format"):
                client.msetnx({"gpuq:format": FORMAT, "gpuq:id": os.urandom(6).hex()})
            migrations.migrate(client)
        self.store_id = self._checked_id()

    def run(self, script: str, **arguments: object) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._redis.register_script(self._sources[script])
        present = {name: value for name, value in arguments.items() if value is not None}
        try:
            with self.redis():
                return json.loads(self._scripts[script](args=(self.identity, codec.dumps(present))))
        except redis.ResponseError as error:
            if "WRONGSTORE" not in str(error):
                raise
        self._checked_id()
        raise WrongStore("Redis now holds another store than before: restart gpuq with `gpuq down` and `gpuq up`")

    def can_read(self) -> bool:
        """Whether the server lets this connection at gpuq's keys."""
        with contextlib.suppress(redis.ResponseError), self.redis() as client:
            client.exists("gpuq:format")
            return True
        return False

    def now(self) -> float:
        with self.redis() as client:
            seconds, microseconds = client.time()
        return float(seconds + microseconds / 1e6)

    def server_info(self) -> ServerInfo:
        with self.redis() as client:
            info = client.info()
            try:
                fsync = client.config_get("appendfsync").get("appendfsync")
            except redis.ResponseError:  # hosted servers forbid CONFIG
                fsync = "unknown"
        warnings = []
        if not info.get("aof_enabled"):
            warnings.append("Redis does not persist every write, so a restart loses runs: set `appendonly yes`")
        elif fsync != "always":
            warnings.append(f"Redis may not persist the last writes (appendfsync is {fsync}): set it to `always`")
        if info.get("maxmemory") and (policy := str(info.get("maxmemory_policy"))) != "noeviction":
            # The volatile policies take only keys that expire: a request's key, and the rows of a sweep on its way in.
            lost = "what keeps a repeated request from acting twice" if policy.startswith("volatile") else "runs"
            warnings.append(f"Redis may evict {lost} when it is full ({policy}): set `maxmemory-policy noeviction`")
        return ServerInfo(info["process_id"], str(info["redis_version"]), tuple(warnings))

    def _checked_id(self) -> str:
        with self.redis() as client:
            found, store_id = client.mget("gpuq:format", "gpuq:id")
        if found is None:
            raise NoStore("Redis has lost gpuq's store. Restore its data, or restart gpuq to begin with an empty one")
        if int(found) < FORMAT:
            raise WrongStore("Redis now holds an older store than before: restart gpuq with `gpuq down` and `gpuq up`")
        if int(found) > FORMAT:
            raise WrongStore(
                f"the store has format {found}, written by a newer gpuq, and gpuq {__version__} "
                f"knows only format {FORMAT}: upgrade gpuq on {settings.host()}"
            )
        return str(store_id)
