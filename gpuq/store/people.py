"""What only a shared queue stores: that it is one, its policy, and who has an account where."""

from dataclasses import dataclass

from gpuq.base import codec
from gpuq.model import Person, Policy
from gpuq.store.connection import Connection
from gpuq.views import State


@dataclass(frozen=True)
class Kept:
    """What one person has in the store."""

    runs: int
    waiting: int
    stored_bytes: int


class People:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def is_shared(self) -> bool:
        with self._connection.redis() as client:
            return bool(client.exists("gpuq:shared"))

    def share(self) -> bool:
        """Marks the store as a shared queue's. False if it has had a private queue's runs."""
        return bool(self._connection.run("share"))

    def policy(self) -> Policy | None:
        with self._connection.redis() as client:
            text = client.hget("gpuq:policy", "policy")
        return codec.loads(Policy, text) if text else None

    def set_policy(self, policy: Policy) -> None:
        self._connection.run("policy", policy=codec.dumps(policy))

    def log_allowance(self, name: str) -> int | None:
        """The bytes that a starting attempt may log: what its owner has left, shared among their running runs."""
        with self._connection.redis() as client:
            reads = client.pipeline(transaction=False).hget("gpuq:policy", "policy").hget("gpuq:people", name)
            policy, person, running = reads.zcard(f"gpuq:state:running:{name}").execute()
        left = codec.loads(Person, person or "{}").log_bytes_left(codec.loads(Policy, policy or "{}").limits_of(name))
        return None if left is None else left // max(1, int(running))

    def kept(self, name: str) -> Kept:
        with self._connection.redis() as client:
            reads = client.pipeline().hget("gpuq:stored_bytes", name)
            for state in State:
                reads.zcard(f"gpuq:state:{state}:{name}")
            stored_bytes, *counts = reads.execute()
        runs = dict(zip(State, counts, strict=True))
        return Kept(sum(counts), runs[State.STAGED] + runs[State.HELD], int(stored_bytes or 0))

    def missing_blobs(self, names: list[str]) -> list[str]:
        """The blobs, of those named, that the store does not have yet."""
        with self._connection.redis() as client:
            users = client.hmget("gpuq:blob_users", names) if names else []
        return [name for name, count in zip(names, users, strict=True) if count is None]

    def set_directory_full(self, name: str, host: str, *, is_full: bool) -> None:
        self._connection.run("full_directory", name=name, host=host, is_full=is_full)

    def note_stranger(self, host: str, name: str) -> bool:
        """Keeps a person's runs off a host that lacks their account. False if it has been deleted instead."""
        return bool(self._connection.run("stranger", host=host, name=name, is_stranger=True))

    def note_known(self, host: str, name: str) -> None:
        self._connection.run("stranger", host=host, name=name, is_stranger=False)

    def set_deleted(self, name: str, is_deleted: bool) -> None:
        self._connection.run("delete_person", name=name, is_deleted=is_deleted)
