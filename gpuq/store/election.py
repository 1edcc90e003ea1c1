"""Which worker is the scheduler. Its term fences what it grants."""

from dataclasses import dataclass

from gpuq.base import codec
from gpuq.store.connection import Connection


@dataclass(frozen=True)
class Candidate:
    term: str  # random, so that none is used again even by a store that has gone back in time
    gpu_key: str
    host: str
    pid: int


class Election:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def stand(self, candidate: Candidate, silent_term: str | None = None) -> Candidate:
        """Stands for election, and returns the scheduler. One that still listens gives way only if it is silent."""
        return codec.load(Candidate, self._connection.run("elect", candidate=candidate, silent_term=silent_term))

    def resign(self, term: str) -> None:
        self._connection.run("resign", term=term)

    def holder(self) -> Candidate | None:
        with self._connection.redis() as client:
            text = client.get("gpuq:scheduler")
        return codec.loads(Candidate, text) if text else None
