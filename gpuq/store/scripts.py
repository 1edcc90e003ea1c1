"""The source of each Lua script: the tables and limits that Python defines, the libraries, and its own body."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpuq.model.freezing import REFUSAL_LASTS_S
from gpuq.model.people import HALF_LIFE_S
from gpuq.model.phases import NEXT_PHASES
from gpuq.model.transitions import SATISFIED_BY, TRANSITIONS
from gpuq.wire.notices import DEFAULT_NOTIFY_ON

CHUNK = 500  # runs that one script may touch, so that none holds Redis up for long
REPLY_BYTES = 2**20  # a read stops once it has this much
NAMED_RUNS = 100  # an event names no more of the runs that changed
BUCKET_HEAD = 16
KEPT_CHANGES = 4000  # whoever falls further behind reads the board anew
KEPT_TIMELINE = 5000
KEPT_INTERVENTIONS = 50  # of each run

_LUA = Path(__file__).with_name("lua")
_LIBRARIES = (
    *("base", "gpus", "people", "runs", "stages", "chores", "intervals", "leases", "board", "history", "usage"),
    *("notices", "edits", "freezing"),
)


def _table(sets: Mapping[Any, frozenset[Any]]) -> str:
    rows = (f"{name} = {{{', '.join(f'{each} = true' for each in sorted(members))}}}" for name, members in sets.items())
    return f"{{{', '.join(rows)}}}"


@functools.cache
def sources() -> dict[str, str]:
    """Each script by name. All are read at once, so that a process keeps its own when the files are upgraded."""
    constants = {
        "CHUNK": CHUNK,
        "REPLY_BYTES": REPLY_BYTES,
        "NAMED_RUNS": NAMED_RUNS,
        "BUCKET_HEAD": BUCKET_HEAD,
        "KEPT_CHANGES": KEPT_CHANGES,
        "KEPT_TIMELINE": KEPT_TIMELINE,
        "KEPT_INTERVENTIONS": KEPT_INTERVENTIONS,
        "REFUSAL_LASTS_S": REFUSAL_LASTS_S,
        "HALF_LIFE_S": HALF_LIFE_S,
        "DEFAULT_NOTIFY_ON": f"{{{', '.join(map(repr, DEFAULT_NOTIFY_ON))}}}",
        "TRANSITIONS": _table(TRANSITIONS),
        "NEXT_PHASES": _table(NEXT_PHASES),
        "SATISFIED_BY": _table(SATISFIED_BY),
    }
    prelude = "".join(f"local {name} = {value}\n" for name, value in constants.items())
    prelude += "".join((_LUA / "lib" / f"{name}.lua").read_text() for name in _LIBRARIES)
    paths = [path for path in _LUA.glob("*/*.lua") if path.parent.name != "lib"]
    return {path.stem: f"{prelude}return reply((function()\n{path.read_text()}end)())" for path in paths}
