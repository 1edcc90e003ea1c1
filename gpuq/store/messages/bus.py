"""Messages between processes, over Redis pub/sub. None of them reaches the disk, and any may be missed."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gpuq.errors import GpuqError, StoreUnavailable, Unavailable
from gpuq.store.connection import TIMEOUT_S, Connection, connect

log = logging.getLogger(__name__)

EVENTS = "events"
PLACEMENT = "placement"
READINGS = "readings"
REMOVALS = "removals"
SCHEDULER = "scheduler"
SERVICES = "services"
RECONNECT_S = 0.2


def worker_topic(gpu_key: str) -> str:
    return f"worker:{gpu_key}"


def worker_logs_topic(gpu_key: str) -> str:
    return f"logs:{gpu_key}"


def service_topic(home_id: str) -> str:
    return f"service:{home_id}"


class Subscription:
    def __init__(self, pubsub: Any, prefix: str) -> None:
        self._pubsub, self._prefix = pubsub, prefix

    def receive(self, timeout_s: float) -> tuple[str, bytes] | None:
        message = self._pubsub.get_message(timeout=timeout_s)
        if message is None or message["type"] != "message":
            return None
        return message["channel"].decode().removeprefix(self._prefix), message["data"]

    def wait(self, timeout_s: float) -> None:
        """Waits for a message. It is dropped, with all that have piled up behind it."""
        while self._pubsub.get_message(timeout=timeout_s):
            timeout_s = 0


class Bus:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._binary = connect(connection.url)

    @property
    def _prefix(self) -> str:
        """What each channel's name begins with: the store's identity, as a server's databases share channels."""
        return f"gpuq:{self._connection.identity}:"

    def publish(self, topic: str, payload: bytes | str) -> int:
        """Sends a message. Returns the number of listeners."""
        with self._connection.redis() as client:
            return int(client.publish(self._prefix + topic, payload))

    def is_heard(self, topic: str) -> bool:
        with self._connection.redis() as client:
            return bool(client.pubsub_numsub(self._prefix + topic)[0][1])

    @contextlib.contextmanager
    def subscribe(self, *topics: str) -> Iterator[Subscription]:
        """Listens to topics. The server has confirmed that by the time the block begins."""
        binary: Any = self._binary
        with self._connection.redis(), binary.pubsub() as pubsub:
            pubsub.subscribe(*(self._prefix + topic for topic in topics))
            if not all(pubsub.get_message(timeout=TIMEOUT_S) for _ in topics):
                raise StoreUnavailable("the store does not answer")
            yield Subscription(pubsub, self._prefix)


class Listener:
    """Calls a handler for each message of its topic, on a thread that outlasts outages."""

    def __init__(
        self, bus: Bus, handlers: Mapping[str, Callable[[bytes], object]], on_connect: Callable[[], object]
    ) -> None:
        self._bus, self._handlers, self._on_connect = bus, handlers, on_connect
        self.connected = threading.Event()
        threading.Thread(target=self._listen, name="listener", daemon=True).start()

    def _listen(self) -> None:
        while True:
            with contextlib.suppress(GpuqError), self._bus.subscribe(*self._handlers) as subscription:
                self.connected.set()
                self._on_connect()
                while True:
                    if message := subscription.receive(3600):
                        self._handle(*message)
            self.connected.clear()
            time.sleep(RECONNECT_S)

    def _handle(self, topic: str, payload: bytes) -> None:
        try:
            self._handlers[topic](payload)
        except Unavailable:
            pass
        except Exception:
            log.exception("a message on %s could not be handled", topic)
