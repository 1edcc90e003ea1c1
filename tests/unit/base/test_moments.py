import time
from datetime import datetime

import pytest

from gpuq.base import moments
from gpuq.errors import InvalidRequest
from gpuq.slurm.parse import values

NOW = datetime.fromisoformat("2026-03-28T15:00:00+01:00").timestamp()  # summer time begins in the night


@pytest.fixture(autouse=True)
def _berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "meant", "is_plain"),
    [
        ("22:00", "2026-03-28T22:00+01:00", False),
        ("9:30", "2026-03-29T09:30+02:00", False),
        ("12am", "2026-03-29T00:00+01:00", False),
        ("10 PM", "2026-03-28T22:00+01:00", False),
        ("teatime", "2026-03-28T16:00+01:00", False),
        ("tomorrow 16:00", "2026-03-29T16:00+02:00", False),
        ("2026-04-01", "2026-04-01T00:00+02:00", False),
        ("2026-04-01 08:00", "2026-04-01T08:00+02:00", False),
        ("2026-04-01t08:00:00z", "2026-04-01T08:00+00:00", True),
        ("+2h", "2026-03-28T17:00+01:00", True),
        ("90m", "2026-03-28T16:30+01:00", True),
        ("now+60", "2026-03-28T15:01+01:00", True),
        ("now+1weeks", "2026-04-04T15:00+01:00", True),
    ],
)
def test_a_time_is_read_as_it_is_meant(text, meant, is_plain):
    at = datetime.fromisoformat(meant).timestamp()
    assert moments.read(text, NOW) == moments.read(moments.pinned(text, NOW), NOW) == at
    assert moments.is_plain(moments.pinned(text, NOW))
    assert bool(moments.how_it_was_read(text, NOW)) is not is_plain


@pytest.mark.parametrize(
    "text", ["", "22", "25:00", "13pm", "3/4/26", "2026-02-30", "9999-01-01", "0001-01-01", "+", "-2h"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InvalidRequest):
        moments.read(text, NOW)


def test_slurms_dates_begin_with_the_month():
    assert values.begin("03/04/27") == values.begin("030427") == "2027-03-04T00:00"
    assert values.begin("03.04.27-09:30") == "2027-03-04T09:30"
