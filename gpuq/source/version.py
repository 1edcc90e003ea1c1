"""Which version of the code a run ran."""

import functools
import re

from gpuq.model import CodeVersion, StoredRun, StoredSource
from gpuq.source.state import Fingerprint
from gpuq.views import State

ID_DIGITS = 8


def code_id_of(run: StoredRun) -> str | None:
    """A short id of the run's code, equal for equal code. None if it has no code, or that could not be read."""
    return version_of(run).id


def version_of(run: StoredRun) -> CodeVersion:
    """The code as the run's last attempt found it, or while it waits, as it was submitted or set."""
    at_start = run.attempts[-1].code if run.attempts and run.state not in (State.STAGED, State.HELD) else None
    return at_start or submitted_version(run.submission.options.source)


def submitted_version(source: StoredSource | None) -> CodeVersion:
    return CodeVersion(_id_in(source.digest), source.commit, source.dirty) if source else CodeVersion()


@functools.lru_cache(maxsize=8)  # a listing asks for each run of a sweep
def _id_in(digest: str) -> str | None:
    """The short id in a digest. None unless it is one of gpuq's: a client may have sent any text."""
    fingerprint = Fingerprint.loads(digest)
    found = fingerprint and re.match(f"[0-9a-f]{{{ID_DIGITS}}}", str(fingerprint.code))
    return found[0] if found else None
