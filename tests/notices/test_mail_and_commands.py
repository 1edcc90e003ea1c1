"""Apprise's URLs and `--notify-cmd`, against servers on loopback."""

import json
import os
from pathlib import Path

import psutil
import pytest

from gpuq.notices import apprise_process, command
from tests.deployment.lab import free_port
from tests.notices.receivers import PASSWORD
from tests.notices.test_gathering import end_runs, stage_sweep
from tests.support.queue import eventually, kill

PAGE = Path(__file__).parents[2] / "docs/notices.md"
HOSTILE = "@everyone <!channel> [a](https://evil.example) $(touch owned) `touch owned`\r\nBcc: other@example.org"
# aiosmtpd uses an attribute that it has itself deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data:DeprecationWarning")


def test_a_runs_text_stays_text_in_a_mail_a_chat_and_a_commands_input(queue, mailbox, receiver):
    chat = receiver.url.replace("http", "json") + "/chat"
    targets = ["--notify", mailbox.url, "--notify", chat, "--notify-cmd", 'cat > draft; mv draft "$OUT" # secret']
    (run,) = queue.up().submit(*targets, "--env", "OUT=event", "--name", HOSTILE[:78], "--", "false")
    (mail,) = eventually(lambda: mailbox.mails)
    assert (mail["Subject"], mail["Bcc"], mail.get_content_type()) == ("gpuq: run 1 failed", None, "text/plain")
    assert "(@everyone <!channel> [a](https://evil.example) $(touch owned) `touch owned`\\r\\n" in mail.get_content()
    assert "  gpuq logs 1" in mail.get_content().splitlines()

    (posted,) = eventually(lambda: receiver.bodies("/chat"))
    assert "everyone" in posted["message"]
    assert not any(each in posted["message"] for each in ("@", "<", "[", "`", "://", "evil.example", "\nB"))

    eventually((queue.work / "event").exists)
    event = json.loads((queue.work / "event").read_text())
    assert (event["event"], event["run"]["name"], event["next"][0]) == ("run.ended", HOSTILE[:78], "gpuq logs 1")
    assert not (queue.work / "owned").exists()
    request = queue.run(run)["request"]
    assert (request["notify"], request["notify_cmd"]) == ("mailto://… json://…", "cat …")


@pytest.mark.slow
def test_a_url_that_nothing_can_send_to_is_refused_and_a_broken_one_is_a_warning(queue, mailbox):
    held = queue.up().post(["true"], hold=True)
    for url in ("nosuch://secret", "slack://secret", "mailto://", "https://host:secret"):
        for words in (["submit", "--notify", url, "--", "true"], ["set", held, "--notify", url]):
            error = queue.cli(*words, status=2).stderr
            assert url.partition("://")[0] in error
            assert "secret" not in error
    assert "GPUQ_NOTIFY" in queue.cli("submit", "--", "true", env={"GPUQ_NOTIFY": "secret"}, status=2).stderr
    assert "secret" not in str(queue.http("POST", "/v1/runs", {"command": ["true"], "notify": [["ntfy://secret"]]}))
    assert (list(queue.runs()), queue.run(held)["request"]["notify"]) == ([held], None)

    wrong = mailbox.url.replace(PASSWORD, "secret-typo")
    queue.cli("set", held, "--notify", wrong, "--notify", mailbox.url, "--notify-cmd", "echo secret; exit 3")
    queue.cli("release", held)
    eventually(lambda: mailbox.mails)
    assert sorted(queue.until(held, lambda run: len(run["warnings"]) == 2)["warnings"]) == [
        "its --notify-cmd failed at the first of 5 tries (exit status 3)",
        "its notice to mailto://… failed at the first of 5 tries (the service answered 535)",
    ]
    assert "secret" not in (queue.home / "service.log").read_text() + queue.cli("show", held, "--json").stdout


@pytest.mark.slow  # it waits for the second try
def test_a_notice_whose_sender_is_killed_is_sent_again(queue, receiver):
    queue.up().post(["true"], notify=f"{receiver.url}/hang")
    eventually(lambda: receiver.calls)
    kill(queue.client.status().service_pid)
    queue.cli("status")
    eventually(lambda: len(receiver.calls) == 2)
    assert receiver.calls[1].body["event"] == "run.ended"


def test_the_recipe_of_a_nights_sweep_calls_when_it_holds_itself_and_when_it_ends(queue, mailbox):
    train = queue.work / "train.py"
    train.write_text("import dataset")
    export, submit = PAGE.read_text().split("```")[1].splitlines()[1:]
    assert export.startswith("export GPUQ_NOTIFY=")
    queue.env["GPUQ_NOTIFY"] = mailbox.url
    assert queue.up(2).spawn("sh", "-ec", submit).wait() == 0

    def mail_on(words):
        return eventually(
            lambda: next((each for each in mailbox.mails if words in each["Subject"]), None)
        ).get_content()

    held = mail_on("sweep 1 held itself after 5 failures")
    assert "No module named 'dataset'" in held
    train.write_text("import sys; print('val_loss =', sys.argv[2])")
    (release,) = (line.split()[1:] for line in held.splitlines() if "gpuq release" in line)
    queue.cli(*release)
    ended = mail_on("sweep 1 ended")
    assert f"The best is run {queue.json('compare', '--sweep', 1)[0]['id']} " in ended
    assert "gpuq rerun --sweep 1 --state failed" in ended
    assert len(mailbox.mails) == 2


@pytest.mark.slow
def test_a_thousand_failures_make_one_mail_that_counts_them_all(bench, make_queue, mailbox):
    stage_sweep(bench, 1000, notify=mailbox.url, notify_on=("failed", "ended"))
    end_runs(bench, 1000)
    make_queue(GPUQ_REDIS_URL=bench.store.connection.url).cli("status")
    (mail,) = eventually(lambda: mailbox.mails)
    assert mail["Subject"] == "gpuq: sweep 1 ended: 1000 failed; 1,000 runs of sweep 1 failed"
    assert "and 995 more" in mail.get_content()
    assert len(mail.get_content().splitlines()) < 30


def test_a_failure_of_apprise_is_named_without_the_url(receiver, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    deaf, refusing = f"127.0.0.1:{free_port()}", f"{receiver.url.replace('http', 'json')}/403/secret"
    urls = [f"mailto://me:secret@{deaf}?from=me@example.org", f"json://{deaf}/secret", refusing]
    whys = [apprise_process.send(url, "title", "body", {}) for url in urls]
    assert whys == ["Connection refused", "Connection refused", "the service answered 403"]


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "LIMIT_S", 1)
    why = command.run("sleep 613 & wait", "x" * 2**20, str(tmp_path), dict(os.environ), None)
    assert why == "it took more than 1 s"
    eventually(lambda: ["sleep", "613"] not in [each.info["cmdline"] for each in psutil.process_iter(["cmdline"])])
