"""Telling a `notify` URL that a run or a sweep has ended. Whatever happens here, no run is touched."""

import contextlib
import logging
import threading
import time

from gpuq.base import codec
from gpuq.errors import GpuqError
from gpuq.model import StoredRun
from gpuq.store.outbox import Webhook
from gpuq.store.scope import Scope
from gpuq.wire.webhook import ANSWER_S, post
from gpuq_api.context import Context

log = logging.getLogger(__name__)

AT_ONCE = 32


class Webhooks:
    def __init__(self, service: Context) -> None:
        self._service = service
        self._calls: dict[threading.Thread, float] = {}

    def deliver_due(self) -> None:
        """Sends each due webhook on its own thread, so that a receiver that hangs delays nothing else."""
        now = time.monotonic()
        self._calls = {call: at for call, at in self._calls.items() if call.is_alive() and now - at < ANSWER_S}
        while len(self._calls) < AT_ONCE and (webhook := self._service.store.outbox.take_webhook()):
            call = threading.Thread(target=self._deliver, args=(webhook,), daemon=True)
            self._calls[call] = now
            call.start()

    def _deliver(self, webhook: Webhook) -> None:
        store, scope = self._service.store, Scope(((webhook.first, webhook.last),))
        with contextlib.suppress(GpuqError):  # the store is away, and has the next try booked
            for run in store.runs.read(store.runs.first_ids(scope, 1)):
                if why := self._send(run, codec.public_json(self._body(run, scope))):
                    what = f"run {run.id}" if run.sweep is None else f"sweep {run.sweep}"
                    then = "giving up" if webhook.is_last_try else "it will be tried again"
                    log.warning("the webhook of %s failed (%s): %s", what, why, then)
                    return
            store.outbox.delivered(webhook)

    def _send(self, run: StoredRun, body: str) -> str | None:
        """Posts the body, and returns any error. On a shared queue it does so as the owner, by the run's proxies."""
        owner, proxies = self._service.owner(run.submission.member), {}
        if not owner.is_known:
            return "its owner has no account on this host"
        if owner.account:
            environment = self._service.store.staging.environment(run.submission.env_blob)
            proxies = {name: value for name, value in environment.items() if name.lower().endswith("_proxy")}
        try:
            return owner.calling(post, 3 * ANSWER_S)(str(run.submission.options.notify), body, proxies)
        except OSError as error:
            return str(error)

    def _body(self, stored: StoredRun, scope: Scope) -> dict[str, object]:
        if stored.sweep is None:
            run = self._service.run_presenter().run(stored)
            return {"event": "run.ended", "text": f"gpuq: run {run.id} {run.state}", "run": run}
        counts = self._service.store.runs.counts(scope)
        summary = ", ".join(f"{number} {state}" for state, number in counts.items() if number)
        sweep = {"id": stored.sweep, "counts": counts}
        return {"event": "sweep.ended", "text": f"gpuq: sweep {stored.sweep} ended: {summary}", "sweep": sweep}
