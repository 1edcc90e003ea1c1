"""The phases of an attempt. The store's scripts are given the table, and refuse a move that it does not list.

`gpuq/attempt/lifecycle.py` takes an attempt through them.
"""

import enum


class Phase(enum.StrEnum):
    """A lease has the phase as the store knows it, and a record as the attempt's host does.

    The store is not told of `starting` and `running`, which would cost each hand-over a synced write. To it, an
    attempt whose command may have started is `claimed`.
    """

    LEASED = "leased"  # it has its GPUs, and no worker has answered yet
    CLAIMED = "claimed"  # a worker has named its record
    STARTING = "starting"  # its shim is starting the command
    RUNNING = "running"
    STOPPING = "stopping"  # its command has been told to end
    FREEZING = "freezing"  # its worker has been asked to freeze it
    FROZEN = "frozen"  # its processes are stopped. It holds its host memory, and no GPU
    THAWING = "thawing"  # it has its GPUs back, and its worker has been asked to thaw it
    RETURNING = "returning"  # its processes are gone, and its files are being moved back. It holds nothing
    ENDED = "ended"  # it has its verdict, or was withdrawn before it started


_FROM_RUNNING = frozenset({Phase.STOPPING, Phase.FREEZING, Phase.RETURNING, Phase.ENDED})
_AFTER_A_TRY = frozenset({Phase.FROZEN, Phase.CLAIMED, Phase.STOPPING, Phase.RETURNING, Phase.ENDED})

NEXT_PHASES: dict[Phase, frozenset[Phase]] = {
    Phase.LEASED: frozenset({Phase.CLAIMED, Phase.ENDED}),
    Phase.CLAIMED: _FROM_RUNNING | {Phase.STARTING},
    Phase.STARTING: frozenset({Phase.RUNNING, Phase.RETURNING, Phase.ENDED}),
    Phase.RUNNING: _FROM_RUNNING,
    Phase.STOPPING: frozenset({Phase.RETURNING, Phase.ENDED}),
    Phase.FREEZING: _AFTER_A_TRY,
    Phase.FROZEN: frozenset({Phase.THAWING, Phase.RETURNING, Phase.ENDED}),
    Phase.THAWING: _AFTER_A_TRY | {Phase.FREEZING},
    Phase.RETURNING: frozenset({Phase.ENDED}),
    Phase.ENDED: frozenset(),
}
