"""Personal tokens, for the dashboard and for other machines. Each user has one at most, from this service."""

import contextlib
import hashlib
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path

from gpuq.base import codec, files
from gpuq.linux.privileges import Account

TOKEN_BYTES = 32


@dataclass(frozen=True)
class Issued:
    name: str
    uid: int
    token: str = field(repr=False)


class Tokens:
    """In the state directory and not the store, so that `status` can say why the store is away."""

    def __init__(self, path: Path) -> None:
        self._path, self._mutex = path, threading.Lock()
        self._by_digest: dict[bytes, Issued] = {}
        with contextlib.suppress(ValueError, TypeError, AttributeError):  # a damaged file revokes them all
            self._by_digest = _indexed(codec.loads(list[Issued], files.read_if_usable(path)))

    def find(self, token: str) -> Issued | None:
        return self._by_digest.get(_digest(token))

    def issue(self, account: Account) -> str:
        with self._mutex:
            for known in self._by_digest.values():
                if (known.name, known.uid) == (account.name, account.uid):
                    return known.token
            new = Issued(account.name, account.uid, secrets.token_urlsafe(TOKEN_BYTES))
            self._save([*self._of_others(account.name), new])
            return new.token

    def revoke(self, name: str) -> bool:
        with self._mutex:
            others = self._of_others(name)
            had_one = len(others) < len(self._by_digest)
            self._save(others)
            return had_one

    def holders(self) -> list[Issued]:
        return list(self._by_digest.values())

    def _of_others(self, name: str) -> list[Issued]:
        return [each for each in self._by_digest.values() if each.name != name]

    def _save(self, issued: list[Issued]) -> None:
        files.write_private(self._path, codec.public_json(issued))
        self._by_digest = _indexed(issued)


def _indexed(issued: list[Issued]) -> dict[bytes, Issued]:
    return {_digest(each.token): each for each in issued}


def _digest(token: str) -> bytes:
    """Looking a token up by its digest takes a time that says nothing about it."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
