"""The service's process: its store, its sockets, and uvicorn."""

import errno
import ipaddress
import logging
import socket
import threading
from types import FrameType

import anyio.to_thread
import uvicorn

from gpuq.base import codec, settings
from gpuq.base.settings import Home
from gpuq.daemons import control, shared_queue, upkeep
from gpuq.daemons.control import ServiceInfo
from gpuq.daemons.held_port import HeldPort
from gpuq.daemons.pid_file import PidFile
from gpuq.daemons.upkeep import KeptFile, TextFile
from gpuq.errors import GpuqError
from gpuq.redis_server.server import PrivateServer
from gpuq.slurm.cluster import sweeper
from gpuq.slurm.cluster.keeper import Keeper
from gpuq.store import Store
from gpuq_api.app import create_app
from gpuq_api.context import Context
from gpuq_api.http.auth import choose_token
from gpuq_api.http.caller import Caller
from gpuq_api.http.credentials import Credentials, TokenKind
from gpuq_api.http.local_socket import LocalSocket
from gpuq_api.hub import Hub
from gpuq_api.queries.curves import CurveReader
from gpuq_api.queries.text_index import TextIndex
from gpuq_api.shared import connections, opening
from gpuq_api.shared.members import Members
from gpuq_api.tasks import housekeeping
from gpuq_api.tasks.log_copies import LogCopies
from gpuq_api.tasks.orphans import Orphans

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, context: Context, tcp: socket.socket, local: list[LocalSocket]) -> None:
        config = uvicorn.Config(
            create_app(context),
            http=connections.PeerProtocol if context.members else "auto",
            log_level="warning",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)
        self._context, self._tcp, self._local = context, tcp, local
        self._served_listeners = [each.listener for each in local]

    def run_until_stopped(self) -> None:
        self.run([*self._served_listeners, self._tcp])

    async def main_loop(self) -> None:
        if self._context.members:  # more than one person may have requests under way
            anyio.to_thread.current_default_thread_limiter().total_tokens = connections.THREADS
        await super().main_loop()

    async def on_tick(self, counter: int) -> bool:
        """Moves over to a new Unix socket, if one has been made."""
        for position, local in enumerate(self._local):
            if local.listener is not self._served_listeners[position]:
                servers, self._served_listeners[position] = self.servers, local.listener
                await self.startup([self._served_listeners[position]])
                servers[position].close()
                servers[position] = self.servers[0]
                self.servers = servers
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # A missing socket tells waiting clients that this stop is meant, so that they don't undo it.
        for local in self._local:
            local.withdraw()
        self._context.hub.close()
        self.should_exit = True

    def keep_files(self, pid_file: PidFile, kept: list[KeptFile]) -> None:
        """Ends the service and its Redis once the state directory is deleted."""
        upkeep.run_until_home_is_deleted(self._context.home, pid_file, [*self._local, *kept])
        self._context.hub.close()
        if self._context.server:
            self._context.server.discard()
        self.should_exit = True


def serve(host: str, port: int | None, *, makes_shared: bool = False) -> None:
    """A store that is a shared queue's is always served as one."""
    home = Home.from_environment()
    home.create()
    pid_file = control.service_pid_file(home)
    pid_file.take("the service is already up (`gpuq down` stops it)")
    token, before = choose_token(home), control.read_service_info(home)
    held_port = _hold_port(home, host, settings.port() if port is None else port, before)
    credentials = Credentials(held_port.secret)

    sweeper.start(home)
    external = settings.redis_url()
    server = None if external else PrivateServer(home)
    store = Store(server.url if server else str(external))
    if server:
        server.open(store.connection)
    else:
        store.connection.open()
    members = _members_of(store, home, server) if makes_shared or store.people.is_shared() else None
    store.outbox.enrol(home.id)
    warnings = [*store.connection.server_info().warnings, *(server.warnings if server else ())]
    if server and before and not before.is_private:
        earlier = settings.without_password(before.redis_url)
        warnings.append(f"GPUQ_REDIS_URL is not set, so this is the private queue and not the one at {earlier}")

    url = _url_of(held_port.listener)
    info = ServiceInfo(url, store.connection.url, server is not None, tuple(warnings), members is not None)
    kept: list[KeptFile] = [
        TextFile(home.token, f"{token}\n"),
        TextFile(home.path / "metrics-token", f"{credentials.derive(TokenKind.METRICS, token)}\n"),
        TextFile(home.service_info, codec.public_json(info)),
    ]
    if members:
        kept.append(TextFile(shared_queue.note_path(), shared_queue.note_of(home), 0o644))
    kept.append(held_port)
    for file in kept:
        if not file.is_intact():
            file.restore()

    logs = LogCopies(store, home)
    hub, orphans = Hub(store, home, logs.notice), Orphans(store, home)
    caller, texts = Caller(settings.user()), TextIndex(store, hub, home, is_shared=members is not None)
    cluster = Keeper(store, home, is_private=server is not None)
    hub.expects_slurm_jobs = lambda: cluster.ledger.is_active
    curves = CurveReader(store, home)
    context = Context(
        home, store, hub, logs, orphans, url, token, credentials, server, members, caller, texts, curves, cluster
    )
    context.orphans.tend_briefly(store.board.read())
    housekeeping.start(context)
    local = [LocalSocket(home.service_socket, home.create_socket_directory)]
    if members:
        local.append(LocalSocket(shared_queue.socket_path(), opening.create_shared_directory, is_for_all_users=True))
    uvicorn_server = _Server(context, held_port.listener, local)
    for warning in warnings:
        log.warning("warning: %s", warning)
    log.info("serving on %s", url)
    pid_file.mark_ready()
    threading.Thread(target=uvicorn_server.keep_files, args=[pid_file, kept], daemon=True).start()
    uvicorn_server.run_until_stopped()
    held_port.release()
    if server:
        server.hand_over()
        log.info("stopped. Redis stays up for the workers: `gpuq down` stops everything")


def _members_of(store: Store, home: Home, server: PrivateServer | None) -> Members:
    """A service that is refused leaves no Redis behind, unless workers are using it."""
    try:
        opening.open_to_members(store, home)
        return Members(store, home)
    except GpuqError:
        if server and not control.worker_processes(home):
            server.stop(store.connection)
        raise


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    if not address.is_loopback:
        log.warning("warning: listening beyond this machine, without TLS. Whoever has the token can run commands here")
    if address.is_unspecified:
        return f"http://127.0.0.1:{port}"
    return f"http://[{host}]:{port}" if address.version == 6 else f"http://{host}:{port}"


def _hold_port(home: Home, host: str, port: int | None, before: ServiceInfo | None) -> HeldPort:
    """The port that has been kept since a crash, if it is what is asked for. Or else a new one."""
    if kept := HeldPort.from_keeper(home):
        kept_host, kept_port = kept.listener.getsockname()[:2]
        if port in (None, 0, kept_port) and kept_host in _addresses_of(host):
            return kept
        kept.release()
    return HeldPort(home, _listen(host, port, before))


def _addresses_of(host: str) -> set[object]:
    try:
        return {address[0] for *_, address in socket.getaddrinfo(host or None, 0, flags=socket.AI_PASSIVE)}
    except socket.gaierror:
        return set()


def _listen(host: str, port: int | None, before: ServiceInfo | None) -> socket.socket:
    """With no port given: the one of last time, so that a restart keeps the URL, else the default, else any."""
    last = [int(before.url.rpartition(":")[2])] if before else []
    for candidate in [*last, settings.DEFAULT_PORT, 0] if port is None else [port]:
        try:
            listener = socket.create_server(
                (host, candidate), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            if port is not None or error.errno != errno.EADDRINUSE:
                why = str(error.strerror).partition(" (while")[0]
                raise GpuqError(
                    f"can't listen on {host} port {candidate}: {why}. Choose another with GPUQ_PORT"
                ) from None
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise GpuqError(f"no port is free on {host}")
