"""The options of notices as people type them, and a run's text in a chat."""

import re

import pytest

from gpuq.errors import InvalidRequest
from gpuq.notices.chat_text import defused
from gpuq.wire import notices


@pytest.mark.parametrize(
    "given", [["https://a/x", "ntfy://b", "https://a/x"], "https://a/x ntfy://b", " https://a/x, ntfy://b\n"]
)
def test_urls_may_be_repeated_or_listed(given):
    assert notices.read_urls(given) == "https://a/x ntfy://b"


@pytest.mark.parametrize(
    "url",
    [
        *("secret.txt", "", "secret@example.org", "mailto:secret@example.org", "https://", "http:///secret"),
        *("http://host:secret/", "http://[secret/", "http://me:secret/word@host/", "http://secret..org/"),
        *("http://host:0/secret", "https://host/a secret", "ntfy://secret\x1b", "ntfy://secret\ud800"),
        pytest.param(f"https://host/{'secret' * 700}", id="too long"),
    ],
)
def test_a_url_that_cant_be_one_is_refused_and_not_repeated(url):
    with pytest.raises(InvalidRequest, match="notify") as refusal:
        notices.read_urls([url])
    assert "secret" not in str(refusal.value)


def test_none_clears_and_events_are_read_in_any_spelling():
    assert notices.read_urls("None") is notices.read_command("none") is notices.read_stall("unlimited") is None
    assert notices.read_events(["Failed, ENDED"]) == notices.read_events("ended,failed") == ["ended", "failed"]
    for read, text in ((notices.read_events, "done"), (notices.read_command, " "), (notices.read_stall, "0")):
        with pytest.raises(InvalidRequest):
            read(text)


def test_what_is_shown_of_a_target_holds_no_secret():
    urls = "https://me:secret@host:8/secret?secret tgram://secret/secret ntfy://secret http://me:secret/x@host"
    assert notices.shown_urls(urls) == "https://host:8/… tgram://… ntfy://… http://…"
    lines = ["curl -d @- https://secret", "KEY=secret ./tell", "./tell", "tell</secret"]
    assert list(map(notices.shown_command, lines)) == ["curl …", "…", "./tell", "…"]


@pytest.mark.parametrize(
    "text",
    [
        *("@everyone", "<!channel>", "<@123>", "<a href='x'>y</a>", "[y](x)", "**y**", "_y_", "`y`", "~y~", "||y||"),
        *("https://x", "www.example.org", "10.0.0.1", "#general", "&lt;!here&gt;"),
    ],
)
def test_no_mention_markup_or_link_is_left(text):
    assert not re.search(r"[@<>\[\]*_`~|#&]|://|\.[a-z]|\d\.\d+\.\d", defused(text))


def test_names_and_numbers_stay_as_they_are():
    text = "run 7 (lr=0.001 wd=1.5e-05): val_loss 0.25, ValueError: größe 'x'. Tried 3/4"
    assert defused(text) == text
