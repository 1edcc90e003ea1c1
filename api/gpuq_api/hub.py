"""What the service hears on the bus and keeps in memory: GPU readings, and which runs have changed."""

import asyncio
import collections
import contextlib
import functools
import json
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpuq.base import codec
from gpuq.base.settings import Home
from gpuq.base.waiting import wait_until
from gpuq.model import Activity, Reading
from gpuq.store import Store
from gpuq.store.messages import bus, log_transfer
from gpuq.store.scripts import NAMED_RUNS

STALE_S = 5.0
FIRST_READING_S = 1.7
HISTORY_POINTS = 600
MAX_NAMED_RUNS = 200


@dataclass(frozen=True)
class ReadingPoint:
    at: float  # seconds since 1970
    memory_used_mib: int | None
    utilization: int | None


@dataclass(frozen=True)
class ChangedRuns:
    runs: list[int]
    is_partial: bool  # others may have changed too


class RunWatcher:
    """Collects the changed runs for one request, so that a slow reader costs no more than a quick one."""

    def __init__(self) -> None:
        self._runs, self._is_partial, self._has_changes = set[int](), False, asyncio.Event()

    def add(self, runs: list[int], is_partial: bool) -> None:
        free = MAX_NAMED_RUNS - len(self._runs)
        self._runs.update(runs[:free])
        self._is_partial |= is_partial or len(runs) > free
        self._has_changes.set()

    def take(self) -> ChangedRuns:
        """Returns what has changed since the last call."""
        changed = ChangedRuns(sorted(self._runs), self._is_partial)
        self._runs, self._is_partial = set(), False
        return changed

    async def wait(self, timeout_s: float) -> bool:
        """Waits for a change, and returns whether there was any since the last call."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._has_changes.wait()
        has_changed = self._has_changes.is_set()
        self._has_changes.clear()
        return has_changed


def decode_reading(payload: bytes) -> Reading:
    return codec.loads(Reading, payload.decode(errors="surrogateescape"))


class Hub:
    def __init__(self, store: Store, home: Home, on_reading: Callable[[Reading], None]) -> None:
        self._on_reading = on_reading
        self._readings: dict[str, tuple[float, Reading]] = {}
        self._watchers: dict[RunWatcher, asyncio.AbstractEventLoop] = {}
        self._connected_at = time.monotonic()
        self.history: dict[str, collections.deque[ReadingPoint]] = {}
        self.is_closing = False
        self.expects_slurm_jobs: Callable[[], bool] = lambda: False
        self.event_count = 0
        self.connection_count = 0  # how often it has reached the store anew
        self._event_arrived = threading.Condition()
        handlers: dict[str, Callable[[bytes], object]] = {
            bus.EVENTS: self._on_event,
            bus.READINGS: self._on_reading_message,
            bus.SERVICES: functools.partial(log_transfer.answer, store, home),
            bus.REMOVALS: functools.partial(log_transfer.remove, store, home),
            bus.service_topic(home.id): lambda _: None,  # listening shows that this service is up
        }
        self._listener = bus.Listener(store.bus, handlers, self._on_connect)

    def reading(self, gpu_key: str) -> Reading | None:
        at, reading = self._readings.get(gpu_key, (0, None))
        return reading if time.monotonic() - at < STALE_S else None

    def await_readings(self, gpu_keys: list[str]) -> None:
        """Waits briefly for each GPU's first reading, which a service that has just started lacks."""
        wait_until(lambda: all(key in self._readings for key in gpu_keys), FIRST_READING_S, 0.02)

    def silence_s(self, gpu_key: str) -> float:
        """Returns how long this service has listened without hearing the GPU's worker."""
        if not self._listener.connected.is_set():
            return 0
        return time.monotonic() - max(self._connected_at, self._readings.get(gpu_key, (0, None))[0])

    def activity(self, gpu_key: str, run: int, attempt: int) -> Activity | None:
        reading = self.reading(gpu_key)
        activities = reading.activities if reading else ()
        return next((each for each in activities if (each.run, each.attempt) == (run, attempt)), None)

    def await_event(self, seen: int, timeout_s: float) -> None:
        """Blocks this thread until `event_count` is no longer `seen`."""
        with self._event_arrived:
            self._event_arrived.wait_for(lambda: self.event_count != seen, timeout_s)

    @contextlib.contextmanager
    def watch(self) -> Iterator[RunWatcher]:
        watcher = RunWatcher()
        self._watchers[watcher] = asyncio.get_running_loop()
        try:
            yield watcher
        finally:
            del self._watchers[watcher]

    def forget_other_gpus(self, gpu_keys: set[str]) -> None:
        """Drops the readings of all other GPUs, since those of Slurm jobs come and go."""
        for kept in (self._readings, self.history):
            for key in set(kept) - gpu_keys:
                del kept[key]

    def close(self) -> None:
        """Tells long requests to end."""
        self.is_closing = True
        self._notify_watchers([], False)

    def _on_connect(self) -> None:
        self.connection_count += 1
        self._connected_at = time.monotonic()
        self._notify_watchers([], True)

    def _on_event(self, payload: bytes) -> None:
        with self._event_arrived:
            self.event_count += 1
            self._event_arrived.notify_all()
        if self._watchers:
            runs = list(json.loads(payload)["runs"])
            self._notify_watchers(runs, len(runs) >= NAMED_RUNS)

    def _notify_watchers(self, runs: list[int], is_partial: bool) -> None:
        for watcher, loop in list(self._watchers.items()):
            loop.call_soon_threadsafe(watcher.add, runs, is_partial)

    def _on_reading_message(self, payload: bytes) -> None:
        reading = decode_reading(payload)
        self._readings[reading.gpu_key] = time.monotonic(), reading
        history = self.history.setdefault(reading.gpu_key, collections.deque(maxlen=HISTORY_POINTS))
        while history and history[-1].at > time.time() + 1:  # the clock has stepped back
            history.pop()
        if not history or time.time() - history[-1].at > 0.9:
            history.append(ReadingPoint(round(time.time(), 1), reading.memory_used_mib, reading.utilization))
        self._on_reading(reading)
