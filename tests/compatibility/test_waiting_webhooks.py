"""Webhooks that the release has yet to send are sent after an upgrade."""

from tests.notices.receivers import web_server
from tests.support.queue import eventually


def test_webhooks_that_wait_for_another_try_are_sent_after_the_upgrade(old_queue, installation):
    queue = old_queue
    queue.env["no_proxy"] = "*"
    with web_server() as receiver:
        url = f"{receiver.url}/503/grüße"
        queue.submit("--hold", "--notify", url, "--", "true")
        queue.submit("--hold", "--notify", url, "-p", "n=1,2", "--", "true")
        queue.cli("cancel", "1-3")
        eventually(lambda: len(receiver.calls) >= 2)
        queue.cli("down")
        refused = {call.body["text"]: call.path for call in receiver.calls}
        receiver.calls.clear()
        receiver.is_mended = True

        installation.upgrade()
        queue.cli("status")
        eventually(lambda: len(receiver.calls) == 2)
    assert {call.body["text"]: call.path for call in receiver.calls} == refused
    assert refused.keys() == {"gpuq: run 1 cancelled", "gpuq: sweep 1 ended: 2 cancelled"}
