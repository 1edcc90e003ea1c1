"""What each sweep's workers have found about sharing a GPU, and the evidence for it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gpuq.base import codec
from gpuq.model.packing import Packing
from gpuq.scheduling.packing.evidence import Evidence
from gpuq.store.connection import Connection


@dataclass(frozen=True)
class Findings:
    packing: Packing = field(default_factory=Packing)
    evidence: dict[str, Evidence] = field(default_factory=dict)  # by kind of GPU


class Packings:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, sweep: int) -> Packing:
        with self._connection.redis() as client:
            return codec.loads(Packing, client.hget(f"gpuq:packing:{sweep}", "packing") or "{}")

    def update(self, sweep: int, group: str, change: Callable[[Findings], Findings]) -> Findings:
        """Stores the changed findings. `change` is called again if another worker has written meanwhile."""
        while True:
            with self._connection.redis() as client:
                revision, packing, evidence = client.hmget(f"gpuq:packing:{sweep}", "revision", "packing", "evidence")
                is_on_board = client.hexists("gpuq:packings", group)  # not if the sweep had ended, and was extended
            old = Findings(codec.loads(Packing, packing or "{}"), codec.loads(dict[str, Evidence], evidence or "{}"))
            if (new := change(old)) == old and (is_on_board or not revision):
                return new
            texts = {"packing": codec.dumps(new.packing), "evidence": codec.dumps(new.evidence)}
            if self._connection.run("pack", sweep=sweep, group=group, revision=int(revision or 0), **texts):
                return new
