import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuq.errors import GpuqError
from gpuq.logs import progress
from gpuq.logs.diagnosis import diagnose
from gpuq.logs.reader import Log
from gpuq.logs.text import LogDecoder

pieces = st.lists(
    st.sampled_from([b"a", b"\n", b"\r", b"\x1b[31m", b"\x1b[2J", b"\x1b[A", b"\x1b", b"\xc3", b"\xa9", b"\x07"])
)


def decoded(chunks):
    decoder = LogDecoder()
    return "".join(map(decoder.feed, chunks)) + decoder.finish()


@given(pieces)
def test_text_is_safe_and_the_same_however_the_log_arrives(chunks):
    assert decoded(chunks) == decoded([b"".join(chunks)])
    assert decoded(chunks).replace("\n", "").isprintable()


@given(st.lists(st.text("a\n"), min_size=1, max_size=3), st.integers(1, 5))
def test_a_tail_spans_attempts(tmp_path, texts, lines):
    paths = [tmp_path / str(number) for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    log = Log(paths)
    assert log.read(log.tail_offset(lines)).decode() == "".join("".join(texts).splitlines(keepends=True)[-lines:])


def nested_bars(*, leave):
    """What tqdm writes for 3 epochs of 500 steps."""
    text = ""
    for epoch in range(3):
        text += f"\repoch {epoch}/3" + "".join(f"\n\rstep {step}/500\x1b[A" for step in range(500))
        text += "\rstep 500/500\n" if leave else "\n\r            \x1b[A"
    return text + "\repoch 3/3\ndone\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (nested_bars(leave=False), "epoch 3/3\ndone\n"),
        (nested_bars(leave=True), "step 500/500\n" * 3 + "epoch 3/3\ndone\n"),
        ("\ra 1\n\rb 1\x1b[A" + "\n\n\rc 1\x1b[A\x1b[A" * 99 + "\n\rb 2\x1b[A\ra 2", "a 2\nb 2\nc 1\n"),
        ("\rb 7\x1b[A\n\rb 8\x1b[A\n\rb 9\x1b[A", "b 9\n"),
        ("\ra 1\n\rb 1\x1b[A\r   \r\n\r   \r\x1b[A\rsaved\n\ra 1\n\rb 2\x1b[A", "saved\na 1\nb 2\n"),
        ("kept\n\x1b[Aalso\n", "kept\nalso\n"),
    ],
    ids=["cleared", "left", "three deep", "from the middle", "tqdm.write", "text is never drawn over"],
)
def test_nested_bars_take_one_line_each(text, expected):
    assert decoded([text.encode()]) == expected
    assert decoded([bytes([byte]) for byte in text.encode()]) == expected


def test_a_followed_log_keeps_back_only_a_bar_that_may_still_change():
    decoder = LogDecoder()
    assert decoder.feed(b"one\r\n\n\rfirst 9/9\n") == "one\n\n"
    assert decoder.open_line == "first 9/9"
    assert decoder.feed(b"\rsecond 1/9\rsecond 2/9") == "first 9/9\n"
    assert decoder.open_line == "second 2/9"


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink(path, path)])
def test_a_log_that_cannot_be_read_shows_nothing_and_is_named(tmp_path, make):
    make(tmp_path / "log")
    assert diagnose(tmp_path / "log") == (None, None)
    assert progress.read(tmp_path / "log") == (None, None)
    with pytest.raises(GpuqError, match=f"the log {tmp_path}/log can't be read"):
        Log([tmp_path / "log"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\r  0%|          | 0/8 [00:00<?, ?it/s]", (0, None)),
        ("\rEpoch 2:  25%|██▌       | 2/8 [00:10<1:00:30,  5.0s/it, loss=0.3]\nsaved\n", (0.25, 3630)),
        ("\r 50%|#####     | 1.5M/3.0M [00:01<00:02, 1MB/s]", (0.5, 2)),
        ("\r 10%|#    | 1/10 [00:05<00:45, 5s/it]\n\r 90%|#### | 9/10 [00:04<00:01, 2it/s]\x1b[A", (0.1, 45)),
        ("accuracy 93%", (None, None)),
    ],
)
def test_progress_is_that_of_the_outer_bar(tmp_path, text, expected):
    (tmp_path / "log").write_text(text)
    assert progress.read(tmp_path / "log") == expected
