"""Marks workers as silent when their readings stop: one that is cut off or frozen still seems to be connected."""

import time

from gpuq.store.messages.bus import READINGS
from gpuq_api.context import Context
from gpuq_api.hub import decode_reading

QUIET_S = 7
RECHECK_S = 3


class SilenceCheck:
    def __init__(self, service: Context) -> None:
        self._store, self._hub = service.store, service.hub
        self._online_since: dict[str, float] = {}

    def run(self) -> None:
        now = time.monotonic()
        online = [gpu.key for gpu in self._store.board.read().gpus if gpu.online]
        for key in self._online_since.keys() ^ set(online):
            self._store.gpus.note_presence(key)
        self._online_since = {key: self._online_since.get(key, now) for key in online}
        quiet = {key for key in online if min(now - self._online_since[key], self._hub.silence_s(key)) > QUIET_S}
        for key in self._still_quiet(quiet) if quiet else ():
            self._store.gpus.mark_silent(key)

    def _still_quiet(self, keys: set[str]) -> set[str]:
        """Listens again on a new connection, in case it is this service's old one that was cut off."""
        with self._store.bus.subscribe(READINGS) as readings:
            deadline = time.monotonic() + RECHECK_S
            while keys and (left := deadline - time.monotonic()) > 0:
                if message := readings.receive(left):
                    keys = keys - {decode_reading(message[1]).gpu_key}
        return keys
