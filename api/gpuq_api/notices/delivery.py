"""Sending the notices that are due. On a shared queue, each is sent by a process of its owner's."""

import contextlib
import logging
import os
import threading
from collections import Counter

from gpuq.attempt.owner import Owner
from gpuq.base import codec, settings
from gpuq.base.text import printable, shown_text
from gpuq.errors import Conflict, GpuqError, Unavailable
from gpuq.model import StoredRun
from gpuq.model.notices import Channel, Notice, Target
from gpuq.notices import apprise_process, command, webhook
from gpuq.store.messages.notices import MAX_TRIES
from gpuq.sweeps.run_directory import working_directory
from gpuq.wire.notices import shown_url
from gpuq_api.context import Context
from gpuq_api.notices import contents
from gpuq_api.notices.contents import Contents

log = logging.getLogger(__name__)

TARGETS_AT_ONCE = 32  # of one person
MAX_WHY = 200  # it may come from a member's process
PROCESS_S = 90  # longer than each sender's own limit


class Delivery:
    def __init__(self, service: Context) -> None:
        self._service = service
        self._threads: dict[Target, threading.Thread] = {}

    def send_due(self) -> None:
        """Gives each target that has a notice due a thread of its own, so that one that hangs delays no other."""
        self._threads = {target: thread for target, thread in self._threads.items() if thread.is_alive()}
        busy = Counter(target.member for target in self._threads)
        for target in self._service.store.notices.due_targets():
            if target not in self._threads and busy[target.member] < TARGETS_AT_ONCE:
                busy[target.member] += 1
                self._threads[target] = threading.Thread(target=self._serve, args=(target,), daemon=True)
                self._threads[target].start()

    def _serve(self, target: Target) -> None:
        """Sends until a notice fails, which gives the target's place to others."""
        with contextlib.suppress(GpuqError):  # the store is away, and has the next try booked
            while not self._service.hub.is_closing and (notice := self._service.store.notices.take(target)):
                if not self._deliver(notice):
                    return

    def _deliver(self, notice: Notice) -> bool:
        said = contents.read(self._service, notice.events)
        why = self._send(notice, said) if said else None
        if said and why:
            self._report_failure(notice, said.run, shown_text(printable(why), MAX_WHY))
        if why is None or notice.tries >= MAX_TRIES:
            self._service.store.notices.close(notice)
        return why is None

    def _send(self, notice: Notice, said: Contents) -> str | None:
        """Returns why it failed."""
        owner, run, address = self._service.owner(said.run.submission.member), said.run, notice.address
        if not owner.is_known:
            return "its owner has no account on this host"
        try:
            if notice.channel is Channel.COMMAND:
                place = working_directory(run) or "/", self._environment(run, owner), run.submission.options.umask
                return owner.calling(command.run, PROCESS_S)(address, codec.public_json(said.event), *place)
            proxies = self._proxies(run) if owner.account else {}
            if notice.channel is Channel.WEBHOOK:
                return owner.calling(webhook.post, PROCESS_S)(address, codec.public_json(said.event), proxies)
            body = said.message.body(settings.host(), is_for_chat=not apprise_process.is_mail(address))
            return owner.calling(apprise_process.send, PROCESS_S)(address, said.message.title, body, proxies)
        except Unavailable:
            raise
        except (OSError, Conflict) as error:
            return str(error)

    def _proxies(self, run: StoredRun) -> dict[str, str]:
        submitted = self._service.store.staging.environment(run.submission.env_blob)
        return {name: value for name, value in submitted.items() if name.lower().endswith("_proxy")}

    def _environment(self, run: StoredRun, owner: Owner) -> dict[str, str]:
        """The variables that the run was submitted with. A command is given no GPU."""
        own = {name: value for name, value in os.environ.items() if name not in settings.SECRETS}
        base = owner.account.login_environment if owner.account else own
        submitted = self._service.store.staging.environment(run.submission.env_blob)
        return ({} if run.submission.options.inherit_env is False else base) | submitted | {"CUDA_VISIBLE_DEVICES": ""}

    def _report_failure(self, notice: Notice, run: StoredRun, why: str) -> None:
        """Logs it. A member can't read that log, so the run gets a warning too: for a webhook, only at the last try."""
        is_last_try, is_webhook = notice.tries >= MAX_TRIES, notice.channel is Channel.WEBHOOK
        means = "--notify-cmd" if notice.channel is Channel.COMMAND else f"notice to {shown_url(notice.address)}"
        what = f"run {run.id}" if run.sweep is None else f"sweep {run.sweep}"
        then = "giving up" if is_last_try else "it will be tried again"
        log.warning("the %s of %s failed (%s): %s", "webhook" if is_webhook else means, what, why, then)
        if is_last_try:
            self._service.store.runs.warn(run.id, f"its {means} was given up after {MAX_TRIES} tries ({why})")
        elif notice.tries == 1 and not is_webhook:
            self._service.store.runs.warn(run.id, f"its {means} failed at the first of {MAX_TRIES} tries ({why})")
