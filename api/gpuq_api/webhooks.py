"""Telling a `notify` URL that a run or a sweep has ended. Whatever happens here, no run is touched."""

import http.client
import itertools
import logging
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from gpuq import codec
from gpuq.store.errands import Notice
from gpuq.store.runs import Scope
from gpuq_api.context import Context

log = logging.getLogger(__name__)

ANSWER_S = 10
AT_ONCE = 8


def deliver_due(context: Context) -> None:
    while notices := list(itertools.islice(iter(context.store.errands.take_notice, None), AT_ONCE)):
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda notice: _deliver(context, notice), notices))


def _deliver(context: Context, notice: Notice) -> None:
    scope = Scope(((notice.first, notice.last),))
    for stored in context.store.runs.read(context.store.runs.first_ids(scope, 1)):
        body: dict[str, object]
        if stored.sweep is None:
            run = context.presenter().run(stored)
            body = {"event": "run.ended", "text": f"gpuq: run {run.id} {run.state}", "run": run}
        else:
            counts = context.store.runs.counts(scope)
            summary = ", ".join(f"{number} {state}" for state, number in counts.items() if number)
            sweep = {"id": stored.sweep, "counts": counts}
            body = {"event": "sweep.ended", "text": f"gpuq: sweep {stored.sweep} ended: {summary}", "sweep": sweep}
        try:
            url, payload = str(stored.submission.spec.notify), codec.public_json(body).encode()
            request = urllib.request.Request(url, payload, {"Content-Type": "application/json"})
            urllib.request.urlopen(request, timeout=ANSWER_S).close()
        except (OSError, ValueError, http.client.HTTPException) as error:
            # Not the error's text, which may repeat the URL: that is often a secret.
            why = getattr(error, "reason", type(error).__name__)
            log.warning("the webhook of run %d failed (%s)%s", stored.id, why, ": giving up" * notice.is_last_try)
            return
    context.store.errands.delivered(notice)
