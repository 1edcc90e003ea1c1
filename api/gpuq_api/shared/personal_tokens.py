"""Personal tokens, for the dashboard and for other machines. Each user has one at most, from this service."""

import contextlib
import hashlib
import secrets
import threading
from dataclasses import dataclass, field
from pathlib import Path

from gpuq.base import codec, files
from gpuq.linux.privileges import Account
from gpuq_api.http.credentials import TOKEN_BYTES


@dataclass(frozen=True)
class PersonalToken:
    name: str
    uid: int
    token: str = field(repr=False)


class PersonalTokens:
    """Keeps them in the state directory and not the store, so that `status` can say why the store is away."""

    def __init__(self, path: Path) -> None:
        self._path, self._mutex = path, threading.Lock()
        self._by_digest: dict[bytes, PersonalToken] = {}
        with contextlib.suppress(ValueError, TypeError, AttributeError):  # a damaged file revokes them all
            self._by_digest = _indexed(codec.loads(list[PersonalToken], files.read_if_usable(path)))

    def find(self, token: str) -> PersonalToken | None:
        return self._by_digest.get(_digest(token))

    def issue(self, account: Account) -> str:
        with self._mutex:
            for known in self._by_digest.values():
                if (known.name, known.uid) == (account.name, account.uid):
                    return known.token
            new = PersonalToken(account.name, account.uid, secrets.token_urlsafe(TOKEN_BYTES))
            self._save([*self._tokens_of_others(account.name), new])
            return new.token

    def revoke(self, name: str) -> bool:
        with self._mutex:
            had_one = any(each.name == name for each in self.issued())
            self._save(self._tokens_of_others(name))
            return had_one

    def issued(self) -> list[PersonalToken]:
        return list(self._by_digest.values())

    def _tokens_of_others(self, name: str) -> list[PersonalToken]:
        return [each for each in self._by_digest.values() if each.name != name]

    def _save(self, issued: list[PersonalToken]) -> None:
        files.write_private(self._path, codec.public_json(issued))
        self._by_digest = _indexed(issued)


def _indexed(issued: list[PersonalToken]) -> dict[bytes, PersonalToken]:
    return {_digest(each.token): each for each in issued}


def _digest(token: str) -> bytes:
    """Hashes a token, so that the time of a look-up says nothing about it."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
