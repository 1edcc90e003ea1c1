"""Format 2's webhooks that have yet to be sent, as the notices of `lua/lib/notices.lua`."""

import hashlib
import json
from typing import Any

from gpuq.base import codec

AT_ONCE = 1000


def convert_webhooks(client: Any, writes: Any, _: int) -> int | None:
    """Makes each of them due at once, with all of its tries."""
    waiting = client.zrange("gpuq:webhooks", 0, AT_ONCE - 1)
    for first in waiting:
        writes.zrem("gpuq:webhooks", first)
        text, last, sweep, member = client.hmget(f"gpuq:submission:{first}", "submission", "last", "sweep", "member")
        if not (url := text and json.loads(text)["options"].get("notify")):
            continue
        event: dict[str, object] = {"kind": "run.ended", "first": int(first), "last": int(last)}
        if sweep:
            event |= {"kind": "sweep.ended", "sweep": int(sweep)}
        digest = hashlib.sha1(f"webhook {url}".encode(errors="surrogateescape"), usedforsecurity=False).hexdigest()
        target, topic = f"{digest}:{member or ''}", f"{event['kind']}:{first}"
        writes.hset(f"gpuq:notice_target:{target}", mapping={"channel": "webhook", "address": url})
        writes.zadd(f"gpuq:notice_events:{target}:{topic}", {codec.dumps(event): 0})
        writes.zadd(f"gpuq:notice_topics:{target}", {topic: 0})
        writes.zadd("gpuq:notice_targets", {target: 0})
    return 0 if len(waiting) == AT_ONCE else None
