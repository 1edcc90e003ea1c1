"""The private Redis server of a state directory."""

import contextlib
import os
import re
import shutil
import subprocess
import threading
import time
import urllib.parse

import redis

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.daemons import own_log
from gpuq.errors import GpuqError, NoStore, Unavailable, WrongStore
from gpuq.linux import lock_holders, procs, signals
from gpuq.linux.procs import Process
from gpuq.redis_server.binary import find_binary
from gpuq.redis_server.data_files import DataFiles
from gpuq.store.connection import Connection, password_file

START_S = 120
REWRITE_S = 120
POLL_S = 0.01
CHECK_EVERY_S = 1
# Damage must last so many checks: Redis's own rewrite, and an `rm -r` of the whole state directory, are over by then.
CHECKS_BEFORE_REPAIR = 3
# The server has no replicas, so with this at 1 it refuses every write, until it is started again.
_NEEDED_REPLICAS = "min-replicas-to-write"
_OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    # Redis 7, Redis 8 and Valkey can read each other's files only in this form.
    "aof-use-rdb-preamble": "no",
    "save": "",
    # Keeps a run's hash in the compact encoding.
    "hash-max-listpack-value": "1024",
    # Allows `CONFIG SET dir`, by which a server whose directory was deleted is given a new one.
    "enable-protected-configs": "local",
}


class PrivateServer:
    """Starts, watches and stops the server, and saves its data if its files are lost while it runs."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._directory = home.redis
        self._data = DataFiles(home.redis)
        self._log = home.redis / "redis.log"
        self._lock = home.redis_lock
        # Outside the server's directory, so that the loss of that is noticed.
        self._store_id = home.path / "store-id"
        self._socket = home.sockets / "redis.sock"
        self.url = f"unix://{urllib.parse.quote(str(self._socket))}"
        self.warnings: list[str] = []
        # Stays connected, so it still reaches a server whose socket was deleted.
        self._control = Connection(self.url)
        self._child: subprocess.Popen[bytes] | None = None
        self._process: Process | None = None
        self._failure: str | None = None
        self._next_check = 0.0
        self._failed_checks = 0
        self._is_watched = True
        self._mutex = threading.Lock()

    def process(self) -> Process | None:
        """Finds the server by its lock, which it inherits from whoever started it and holds for life."""
        if self._child:
            self._child.poll()
        if self._process is None or not procs.is_alive(self._process):
            self._process = lock_holders.of_file(self._lock)
        return self._process

    @property
    def is_running(self) -> bool:
        return self.process() is not None or files.is_locked(self._lock)

    @property
    def failure(self) -> str | None:
        """Why it is down or refuses writes, if that is known."""
        return self._full_disk() or self._failure

    def open(self, connection: Connection) -> None:
        """Starts the server unless it is up, and returns once it serves the store that it had before."""
        is_new = not os.path.lexists(self._store_id)
        self._wake()
        if self.is_running and self._is_damaged():
            self.stop(connection)
        deadline = time.monotonic() + START_S
        log_start: int | None = None
        while True:
            if not self.is_running:
                if log_start is not None:
                    raise GpuqError(self._why_it_stopped(log_start))
                log_start = self._start(is_new)
            try:
                connection.open(create=is_new)
                break
            except NoStore:
                self._end_process(connection)
                raise GpuqError(self._lost_data_message()) from None
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_S)
        self._write_store_id(connection)
        if log_start is not None and b"short read" in files.read_from(self._log, log_start, 2**16):
            self._warn("Redis's data file ended in the middle of a write, which was dropped")
            # Redis still counts the bytes that it dropped, so its files would seem to have lost some.
            with contextlib.suppress(GpuqError, redis.ResponseError):
                self._rewrite()
        self._has_lost_data()  # connects the control connection

    def keep_running(self, connection: Connection) -> None:
        """Starts the server again if it has ended, or if its files are damaged. It is to be called often."""
        with self._mutex:
            if not self._is_watched:
                return
            try:
                if not self.is_running:
                    self.open(connection)
                    self._failure = None
                elif time.monotonic() >= self._next_check:
                    self._next_check = time.monotonic() + CHECK_EVERY_S
                    self._repair_if_damaged(connection)
            except (GpuqError, OSError) as error:
                self._failure = str(error)
                raise

    def stop(self, connection: Connection) -> bool:
        """Stops the server, and returns whether it ran. Raises, and leaves it, if it has the only copy of the data."""
        if not self.is_running:
            return False
        self._wake()
        if os.path.lexists(self._store_id):
            self._save_lost_data()
        self._end_process(connection)
        with contextlib.suppress(OSError):  # as on a full disk
            self._data.note_size()
            files.remove(password_file(self.url))
        return True

    def hand_over(self) -> None:
        """Stops watching the server, after saving any lost data: this connection may be the last that reaches it."""
        with self._mutex:
            if self._is_watched and self._data.size() is None and os.path.lexists(self._store_id):
                self._save_lost_data()
            self._is_watched = False

    def discard(self) -> None:
        """Ends the server for good and saves nothing: its state directory has been deleted."""
        with self._mutex:
            self._is_watched = False
            if self._process:  # and no other: the directory may be a new queue's by now
                signals.stop([self._process])

    def _wake(self) -> None:
        if process := self.process():
            signals.wake(process)

    def _repair_if_damaged(self, connection: Connection) -> None:
        self._failed_checks = self._failed_checks + 1 if self._is_damaged() else 0
        if self._failed_checks >= CHECKS_BEFORE_REPAIR:
            self._save_lost_data()
            self._write_store_id(connection)
            self._end_process(connection)
            self.open(connection)
            self._failed_checks = 0
        if not self._failed_checks:
            self._failure = None
            own_log.rotate_if_full(self._log)

    def _save_lost_data(self) -> None:
        """If the server's files are gone or cut, has it write them again. Failing that, it refuses writes."""
        if not self.is_running or not self._has_lost_data():
            return
        try:
            self._data.make_accessible()
            self._rewrite()
        except (GpuqError, OSError, redis.ResponseError) as error:
            with contextlib.suppress(Unavailable), self._control.redis() as client:
                client.config_set(_NEEDED_REPLICAS, 1)
            raise GpuqError(
                f"the queue's data is missing from {self._data.directory}, and can't be written there again ({error}). "
                f"Redis has the only copy, so it is left running. To give that up, delete {self._store_id} "
                "and run `gpuq down`"
            ) from None
        self._warn("the queue's data was deleted or damaged while Redis ran, and has been written out again")

    def _is_damaged(self) -> bool:
        """Whether a running server's files are other than the next server, or a client, needs them."""
        is_reachable = os.access(self._socket, os.W_OK) and self._socket.is_socket()
        has_store_id = os.path.lexists(self._store_id)
        is_in_place = is_reachable and has_store_id and files.is_locked(self._lock)
        return self._has_lost_data() or self._refuses_writes() or not is_in_place

    def _refuses_writes(self) -> bool:
        try:
            with self._control.redis() as client:
                return bool(int(client.config_get(_NEEDED_REPLICAS)[_NEEDED_REPLICAS]))
        except WrongStore:  # its password has been lost, and a new server has none
            return True
        except Unavailable:
            return False

    def _has_lost_data(self) -> bool:
        written = 0
        with contextlib.suppress(Unavailable, WrongStore), self._control.redis() as client:
            written = client.info("persistence").get("aof_current_size", 0)
        size = self._data.size()
        return size is None or size < written

    def _write_store_id(self, connection: Connection) -> None:
        if files.read_if_usable(self._store_id) != connection.store_id:
            files.write_private(self._store_id, connection.store_id)

    def _rewrite(self) -> None:
        """Has the server write all that it holds to new files."""
        with self._control.redis() as client:
            if client.config_get("dir").get("dir") != str(self._directory.resolve()):
                client.config_set("dir", str(self._directory))
            self._wait_for_rewrite()
            client.bgrewriteaof()
            self._wait_for_rewrite()
        if self._has_lost_data():
            raise GpuqError(f"Redis's rewrite failed: see {self._log}")

    def _wait_for_rewrite(self) -> None:
        deadline = time.monotonic() + REWRITE_S
        with self._control.redis() as client:
            while (info := client.info("persistence"))["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
                if time.monotonic() > deadline:
                    raise GpuqError(f"Redis has not finished writing after {REWRITE_S} s")
                time.sleep(POLL_S)

    def _end_process(self, connection: Connection) -> None:
        """Ends the server's process. Even KILL loses nothing, as every write is synced."""
        while process := self.process():
            if signals.stop([process]):
                raise GpuqError(f"Redis (pid {process.pid}) did not end, even on KILL: it hangs in the kernel")
        deadline = time.monotonic() + signals.STOP_S
        while files.is_locked(self._lock):  # by a server that /proc does not show
            if time.monotonic() > deadline:
                raise GpuqError(f"Redis does not stop, and the process that holds {self._lock} can't be seen from here")
            with contextlib.suppress(Unavailable), connection.redis() as client:
                client.shutdown()
            time.sleep(POLL_S)

    def _prepare_files(self, is_new: bool) -> None:
        if not is_new and not os.path.exists(self._directory):
            raise GpuqError(self._lost_data_message())
        for warning in self._data.repair():
            self._warn(warning)
        if self._data.size() is None:
            if not is_new:
                raise GpuqError(self._lost_data_message())
            if any(self._data.directory.iterdir()):
                files.set_aside(self._data.directory)
        own_log.rotate_if_full(self._log)
        self._home.create_socket_directory()
        files.remove(self._socket)

    def _start(self, is_new: bool) -> int:
        """Starts the server, and returns where in its log it begins to write."""
        self._prepare_files(is_new)
        binary, log_start = find_binary(), files.size_of(self._log)
        lock = files.try_lock(self._lock)
        if lock is None:
            return log_start
        # Redis opens its `logfile` anew for each line, so it follows a rotation.
        options = {**_OPTIONS, "unixsocket": str(self._socket), "logfile": str(self._log)}
        try:
            with open(files.open_to_append(self._log), "ab") as output:
                self._child = subprocess.Popen(
                    [binary, *(word for name, value in options.items() for word in (f"--{name}", value))],
                    cwd=self._directory,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[lock],
                    start_new_session=True,
                )
        finally:
            os.close(lock)
        self._process = procs.identify(self._child.pid)
        return log_start

    def _warn(self, sentence: str) -> None:
        self.warnings = [*(earlier for earlier in self.warnings[-2:] if earlier != sentence), sentence]

    def _full_disk(self) -> str | None:
        is_full = os.path.exists(self._directory) and shutil.disk_usage(self._directory).free < 2**16
        return f"the disk of {self._directory} is full, and all resumes once there is room" if is_full else None

    def _lost_data_message(self) -> str:
        return (
            f"the queue's data is missing from {self._data.directory}. Restore it from a backup, "
            f"or delete {self._store_id} to begin with an empty queue"
        )

    def _why_it_stopped(self, log_start: int) -> str:
        output = files.read_from(self._log, log_start, 2**16).decode(errors="replace")
        last_line = output.strip().rpartition("\n")[2].rpartition(" # ")[2]
        if self._full_disk():
            return f"Redis can't start: {self._full_disk()}"
        if re.search(r"append only file|AOF|manifest", last_line, re.IGNORECASE):
            return (
                f"Redis's data file is damaged, and has been left as it is. Copy {self._data.directory} somewhere "
                f"safe, then run `redis-check-aof --fix {self._data.manifest}`, which drops all from the damage on. "
                f"Redis said: {last_line}"
            )
        return f"Redis stopped as it started: {last_line or 'it gave no reason'} (see {self._log})"
