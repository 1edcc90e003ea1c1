"""Input that is valid and probably not what was meant. Each remark names the fix, and nothing is refused."""

import itertools

from gpuq.model import Row
from gpuq.sweeps.remarks import braces, commands, hydra, spellings
from gpuq.sweeps.remarks.sample import Sample
from gpuq.wire.requests import RunSpec

MAX_REMARKS = 20


def about(spec: RunSpec, rows: list[Row]) -> list[str]:
    """The remarks on a request, as `prepare` has settled it."""
    if not spec.has_placeholders:
        return []
    sample = Sample.of(spec, rows)
    found = itertools.chain(spellings.about(sample), braces.about(sample), commands.about(sample), hydra.about(sample))
    return list(dict.fromkeys(found))[:MAX_REMARKS]
