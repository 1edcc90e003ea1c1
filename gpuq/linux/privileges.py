"""The only code that changes whom a process or a thread acts as. Standard library only, because the shim uses it.

A shared queue's own processes are root's. Whatever a member has chosen is touched through one of two ways down:

- `become`, for good, by a child that is about to run their command or to work on their files;
- `acting_as`, by one thread for a moment, to look at their files without the cost of a process.
"""

import collections
import contextlib
import ctypes
import errno
import os
import pwd
from collections.abc import Iterator

PLAIN_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_UNCHANGED = -1
# setgroups, setresgid and setresuid. The C library's functions of those names change all threads at once.
_SYSCALLS = {
    "x86_64": (116, 119, 117),
    "aarch64": (159, 149, 147),
    "riscv64": (159, 149, 147),
    "ppc64le": (81, 169, 164),
}
_syscall = ctypes.CDLL(None, use_errno=True).syscall


class Account(collections.namedtuple("Account", "name uid gid groups home shell")):
    """A user as this host knows them. Nothing of it comes from a request."""

    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str
    shell: str

    @property
    def login_environment(self) -> dict[str, str]:
        names = {"USER": self.name, "LOGNAME": self.name, "HOME": self.home, "SHELL": self.shell}
        return {**names, "PATH": PLAIN_PATH, "LANG": "C.UTF-8"}


NOBODY = Account("nobody", 65534, 65534, [], "/nonexistent", "/bin/sh")


def account_of(user: str | int) -> Account | None:
    """Looks a user up by name or uid."""
    try:
        entry = pwd.getpwuid(user) if isinstance(user, int) else pwd.getpwnam(user)
    except (KeyError, ValueError):
        return None
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir, entry.pw_shell or "/bin/sh")


def become(account: Account) -> None:
    """Makes this process the user's for good. Raises OSError unless every step has worked."""
    os.setgroups(account.groups)
    os.setresgid(account.gid, account.gid, account.gid)
    os.setresuid(account.uid, account.uid, account.uid)
    if os.getresuid() != (account.uid,) * 3 or os.getresgid() != (account.gid,) * 3:
        raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


@contextlib.contextmanager
def acting_as(account: Account) -> Iterator[None]:
    """Gives this thread alone the user's rights, and no capability. It must start no process or thread meanwhile.

    Its real and saved ids stay root's, so the user can neither signal nor trace it.
    """
    own_uid, own_gid, own_groups = os.geteuid(), os.getegid(), os.getgroups()
    with contextlib.ExitStack() as way_back:
        _set_groups(account.groups)
        way_back.callback(_set_groups, own_groups)
        _set_gid(account.gid)
        way_back.callback(_set_gid, own_gid)
        _set_uid(account.uid)
        way_back.callback(_set_uid, own_uid)
        yield


def _set_groups(groups: list[int]) -> None:
    _call(0, ctypes.c_long(len(groups)), (ctypes.c_uint * len(groups))(*groups))


def _set_gid(gid: int) -> None:
    _call(1, *map(ctypes.c_long, (_UNCHANGED, gid, _UNCHANGED)))


def _set_uid(uid: int) -> None:
    _call(2, *map(ctypes.c_long, (_UNCHANGED, uid, _UNCHANGED)))


def _call(which: int, *arguments: object) -> None:
    machine = os.uname().machine
    if machine not in _SYSCALLS:
        raise OSError(errno.ENOSYS, f"a shared queue is not supported on {machine}")
    if _syscall(ctypes.c_long(_SYSCALLS[machine][which]), *arguments) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
