"""Turns a uid or a token into a caller with their rights, and notices members who have been deleted."""

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import Forbidden, NotFound, Unavailable
from gpuq.linux import privileges
from gpuq.linux.privileges import Account
from gpuq.store import Store
from gpuq_api.http.caller import Caller
from gpuq_api.shared.deleted_users import DeletedUsers
from gpuq_api.shared.directory_quota import DirectoryQuota
from gpuq_api.shared.personal_tokens import PersonalTokens
from gpuq_api.shared.policy_file import gid_of
from gpuq_api.shared.policy_watch import PolicyWatch
from gpuq_api.shared.submit_quota import SubmitQuota


class Members:
    def __init__(self, store: Store, home: Home) -> None:
        self._store = store
        self.policy_watch = PolicyWatch(store, settings.policy_file())
        self.tokens = PersonalTokens(home.path / "tokens.json")
        self.directory_quota = DirectoryQuota(store, home)
        self.room = SubmitQuota(store, self.directory_quota)
        self._deleted_users = DeletedUsers()
        self._known_uids: set[int] = set()

    def by_uid(self, uid: int) -> Caller:
        if (account := privileges.account_of(uid)) is None:
            if uid in self._known_uids:
                raise _unknown_for_now(f"uid {uid}")
            raise Forbidden(f"uid {uid} has no user name on {settings.host()}, and so is no member of its queue")
        self._known_uids.add(uid)
        return self._caller(account, None)

    def by_token(self, token: str) -> Caller | None:
        if (issued := self.tokens.find(token)) is None:
            return None
        account = privileges.account_of(issued.name)
        if account is None and not self._deleted_users.was_local(issued.name):
            raise _unknown_for_now(f"the user {issued.name}")
        return self._caller(account, token) if account and account.uid == issued.uid else None

    def renewed(self, caller: Caller) -> Caller | None:
        """Returns the caller with their rights as they are now, or None if they have none left."""
        assert caller.account
        try:
            return self.by_token(caller.token) if caller.token else self.by_uid(caller.account.uid)
        except (Forbidden, Unavailable):
            return None

    def check_known(self, name: str) -> None:
        """Raises NotFound for an unknown name, which would otherwise pass for somebody who has no runs."""
        is_holder = any(each.name == name for each in self.tokens.issued())
        if not (is_holder or privileges.account_of(name) or name in self._store.board.read().people):
            raise NotFound(f"there is no user {name[:40]!r}")

    def record_deleted_users(self) -> None:
        """Marks the deleted users of this host, so that their runs fail, and revokes their tokens."""
        board = self._store.board.read()
        people = {name: person for name, person in board.people.items() if person.host == settings.host()}
        deleted = self._deleted_users.find_deleted({*people, *(each.name for each in self.tokens.issued())})
        for name, person in people.items():
            is_back = person.is_deleted and not self._deleted_users.is_missing(name)
            if is_back or (name in deleted and not person.is_deleted):
                self._store.people.set_deleted(name, name in deleted)
        for name in deleted.intersection(each.name for each in self.tokens.issued()):
            self.tokens.revoke(name)

    def _caller(self, account: Account, token: str | None) -> Caller:
        self.policy_watch.refresh()
        policy, is_root = self.policy_watch.policy, account.uid == 0
        is_member = not is_root if policy.members is None else _is_among(account, policy.members)
        is_admin = is_root or _is_among(account, policy.admins)
        if not (is_member or is_admin):
            raise Forbidden(
                f"{account.name} is not a member of this queue: ask an admin, or use your own with `gpuq --private`"
            )
        return Caller(account.name, account, is_admin, may_submit=is_member or not is_root, token=token)


def _unknown_for_now(who: str) -> Unavailable:
    """Makes an error that clients retry. A refusal would sign a browser out and end a `gpuq wait`."""
    return Unavailable(f"{settings.host()} does not know {who} now: its directory server is down, or they were deleted")


def _is_among(account: Account, names: tuple[str, ...]) -> bool:
    return any(gid_of(name[1:]) in account.groups if name.startswith("@") else name == account.name for name in names)
