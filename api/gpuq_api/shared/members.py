"""From a uid or a token to a caller with their rights; and noticing members who have been deleted."""

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import Forbidden, NotFound, Unavailable
from gpuq.linux import privileges
from gpuq.linux.privileges import Account
from gpuq.store import Store
from gpuq_api.http.caller import Caller
from gpuq_api.shared.absences import Absences
from gpuq_api.shared.directories import Directories
from gpuq_api.shared.policy_file import gid_of
from gpuq_api.shared.policy_watch import PolicyWatch
from gpuq_api.shared.room import Room
from gpuq_api.shared.tokens import Tokens


class Members:
    def __init__(self, store: Store, home: Home) -> None:
        self._store = store
        self.watch = PolicyWatch(store, settings.policy_file())
        self.tokens = Tokens(home.path / "tokens.json")
        self.directories = Directories(store, home)
        self.room = Room(store, self.directories)
        self._absences = Absences()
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
        if account is None and not self._absences.was_local(issued.name):
            raise _unknown_for_now(f"the user {issued.name}")
        return self._caller(account, token) if account and account.uid == issued.uid else None

    def renewed(self, caller: Caller) -> Caller | None:
        """For a request that goes on for long: their rights as they are now, if they have any left."""
        assert caller.account
        try:
            return self.by_token(caller.token) if caller.token else self.by_uid(caller.account.uid)
        except (Forbidden, Unavailable):
            return None

    def check_known(self, name: str) -> None:
        """A mistyped name would otherwise pass for somebody who has nothing."""
        is_holder = any(each.name == name for each in self.tokens.holders())
        if not (is_holder or privileges.account_of(name) or name in self._store.board.read().people):
            raise NotFound(f"there is no user {name[:40]!r}")

    def note_deletions(self) -> None:
        """Of those who submit on this host. Workers then fail their runs, and a token can't pass to a namesake."""
        board = self._store.board.read()
        people = {name: person for name, person in board.people.items() if person.host == settings.host()}
        deleted = self._absences.find_deleted({*people, *(each.name for each in self.tokens.holders())})
        for name, person in people.items():
            is_back = person.is_deleted and not self._absences.is_missing(name)
            if is_back or (name in deleted and not person.is_deleted):
                self._store.people.set_deleted(name, name in deleted)
        for name in deleted.intersection(each.name for each in self.tokens.holders()):
            self.tokens.revoke(name)

    def _caller(self, account: Account, token: str | None) -> Caller:
        self.watch.refresh()
        policy, is_root = self.watch.policy, account.uid == 0
        is_member = not is_root if policy.members is None else _is_among(account, policy.members)
        is_admin = is_root or _is_among(account, policy.admins)
        if not (is_member or is_admin):
            raise Forbidden(
                f"{account.name} is not a member of this queue: ask an admin, or use your own with `gpuq --private`"
            )
        return Caller(account.name, account, is_admin, may_submit=is_member or not is_root, token=token)


def _unknown_for_now(who: str) -> Unavailable:
    """Not a refusal, which would sign a browser out and end a `gpuq wait`."""
    return Unavailable(f"{settings.host()} does not know {who} now: its directory server is down, or they were deleted")


def _is_among(account: Account, names: tuple[str, ...]) -> bool:
    return any(gid_of(name[1:]) in account.groups if name.startswith("@") else name == account.name for name in names)
