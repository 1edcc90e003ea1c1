"""The notices that wait to be sent, and the marks on quiet runs. `lua/lib/notices.lua` queues and gathers events."""

import json

from gpuq.base import codec
from gpuq.model import Lease
from gpuq.model.notices import Notice, Target
from gpuq.model.quiet import Quiet
from gpuq.store.connection import Connection

RETRY_DELAYS_S = (15, 60, 300, 1800)
MAX_TRIES = len(RETRY_DELAYS_S) + 1
MAX_EVENTS = 20_000  # of one notice


class Notices:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def due_targets(self) -> list[Target]:
        return [Target(name, name.partition(":")[2] or None) for name in self._connection.run("due_notices")]

    def take(self, target: Target) -> Notice | None:
        """Returns the target's first notice that is due. It is due again later, until it is closed."""
        reply = self._connection.run("take_notice", target=target.id, delays_s=RETRY_DELAYS_S, most=MAX_EVENTS)
        if reply is None:
            return None
        return codec.load(Notice, reply | {"target": target.id, "events": json.loads(reply["events"])})

    def close(self, notice: Notice) -> None:
        """Drops a notice that was sent or given up."""
        self._connection.run(
            "close_notice",
            target=notice.target,
            topic=notice.topic,
            channel=notice.channel,
            kind=notice.events[0].kind,
            last_event=notice.last_event,
        )

    def mark_quiet(self, lease: Lease, quiet: Quiet | None, warning: str | None = None) -> None:
        """Sets or clears the mark, unless the lease has changed. A new mark is an event."""
        self._connection.run("quiet", lease=lease.id, revision=lease.revision, quiet=quiet, warning=warning)

    def stop_as_idle(self, lease: Lease) -> None:
        """Has an attempt stopped for `max_idle`, unless its lease has changed."""
        self._connection.run("quiet", lease=lease.id, revision=lease.revision, stops=True)
