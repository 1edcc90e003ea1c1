"""What a service still has to do for runs that have ended: copy their logs."""

from dataclasses import dataclass

from gpuq.store.connection import Connection


@dataclass(frozen=True)
class PendingLog:
    """The log of an ended attempt, and the key of the GPU whose worker has it."""

    run: int
    attempt: int
    worker: str


class Outbox:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def enrol(self, home_id: str) -> None:
        """Has this state directory told of each log that is written in another, from now on.

        It begins with those that others have yet to collect: an empty inbox tells a worker that its logs are safe.
        """
        with self._connection.redis() as client:
            if home_id not in (homes := client.smembers("gpuq:homes")):
                for other in homes:
                    if waiting := dict(client.hscan_iter(f"gpuq:inbox:{other}", count=1000)):
                        client.hset(f"gpuq:inbox:{home_id}", mapping=waiting)
                client.sadd("gpuq:homes", home_id)

    def dismiss(self, home_id: str) -> None:
        with self._connection.redis() as client:
            client.pipeline().srem("gpuq:homes", home_id).unlink(f"gpuq:inbox:{home_id}").execute()

    def backlog(self, home_id: str) -> int:
        with self._connection.redis() as client:
            return int(client.hlen(f"gpuq:inbox:{home_id}"))

    def homes(self) -> list[str]:
        with self._connection.redis() as client:
            return list(client.smembers("gpuq:homes"))

    def pending_logs(self, home_id: str) -> list[PendingLog]:
        with self._connection.redis() as client:
            entries = list(client.hscan_iter(f"gpuq:inbox:{home_id}", count=1000))
        return [
            PendingLog(int(run), int(attempt), worker) for name, worker in entries for run, attempt in [name.split(".")]
        ]

    def received(self, home_id: str, pending: PendingLog) -> None:
        with self._connection.redis() as client:
            client.hdel(f"gpuq:inbox:{home_id}", f"{pending.run}.{pending.attempt}")
