"""Which runs of a sweep are seeds of one setting."""

import hashlib
import json
import re

from gpuq.model import Row, RunOptions

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COUNTS = {"n", "num", "number", "max", "min"}  # num_seeds is a parameter like any other
_AFTER_SEED = {"id", "idx", "index", "no", "num", "number", "value", "val", "offset", "everything"}
# In a shell line: `--seed 1`, `--seed=1` or `seed=1`.
_OPTION = re.compile(r"(?<!\S)(?P<name>-[\w.\-]{1,100}(?=[ =])|[\w.+\-/]{1,100}(?==))(?:=| +)\d+(?!\S)")


def is_seed(name: str) -> bool:
    """Whether a parameter is named like `seed`, `random_seed`, `model.seed`, `manualSeed` or `random_state`."""
    words = [word.lower() for word in _WORD.findall(name.rpartition(".")[2])]
    if words[-2:] == ["random", "state"]:
        return True
    if len(words) > 1 and words[-1] in _AFTER_SEED:
        words.pop()
    return bool(words) and words[-1].endswith(("seed", "seeds")) and words[0] not in _COUNTS


def setting_of(options: RunOptions, row: Row) -> str | None:
    """A short name for all that a run was given, apart from its seeds. None if it was given no seed."""
    params = {name: value for name, value in row.params.items() if not is_seed(name)}
    line = row.line and _OPTION.sub(lambda found: "" if is_seed(found["name"]) else found[0], row.line)
    if (params, line) == (row.params, row.line):
        return None
    return hashlib.sha256(json.dumps([options.command, line, params], sort_keys=True).encode()).hexdigest()[:16]
