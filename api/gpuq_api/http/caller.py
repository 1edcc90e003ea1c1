"""Who is asking, and what they may see and do. A private queue's one user may do everything."""

from dataclasses import dataclass, field

from gpuq.errors import Forbidden
from gpuq.linux.privileges import Account
from gpuq.model import StoredRun
from gpuq_api.http.credentials import TokenKind


@dataclass(frozen=True)
class Caller:
    name: str
    account: Account | None = None  # None on a private queue
    is_admin: bool = True
    may_submit: bool = True
    token: str | None = field(default=None, repr=False)  # their personal one, if they came with it or a lesser one
    token_kind: TokenKind = TokenKind.FULL

    @property
    def member(self) -> str | None:
        """Their name on a shared queue, and None on a private one."""
        return self.name if self.account else None

    @property
    def admin(self) -> str | None:
        """Their name if they are an admin of a shared queue, where what they do to others' runs is recorded."""
        return self.member if self.is_admin else None

    @property
    def visible_owner(self) -> str | None:
        """The one owner whose runs' details they may see, or None for all owners."""
        return None if self.is_admin else self.name

    def may_see(self, owner: str | None) -> bool:
        return self.is_admin or owner == self.name

    def require_access(self, run: StoredRun) -> None:
        if not self.may_see(run.submission.member):
            raise Forbidden(f"run {run.id} belongs to {run.submission.member}: only they or an admin may do this")

    def require_ownership(self, run: StoredRun) -> None:
        """Refuses all but the run's owner: not even an admin decides what runs under another's account."""
        if run.submission.member != self.member:
            owner = run.submission.member
            raise Forbidden(f"run {run.id} belongs to {owner}: nobody else may add to it, or rerun it with changes")

    def require_admin(self, action: str) -> None:
        if not self.is_admin:
            raise Forbidden(f"only an admin of this queue may {action}")

    def own_key(self, key: str | None) -> str | None:
        """Puts their name before an idempotency key, so that two people's keys never collide."""
        return f"{self.member}\0{key}" if key and self.member else key
