import pytest

from gpuq.base import settings, units
from gpuq.errors import InvalidRequest


def test_durations_and_sizes_are_read_as_people_type_them():
    durations = {"90": 90, "90S": 90, "1.5h": 5400, "1h 30min": 5400, "2 days": 172800, "1:30:00": 5400}
    durations |= {"1-00:00:00": 86400, "2-12": 216000, "0-1:30": 5400, "1:5:0": 3900}
    assert {text: units.seconds(text) for text in durations} == durations
    sizes = {"6G": 6144, "6 gb": 6144, "1.5GiB": 1536, "500M": 500}
    assert {text: units.mebibytes(text) for text in sizes} == sizes


@pytest.mark.parametrize("text", ["", "-1", "1:30", "nan", "1e99", "5x"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(InvalidRequest, match="duration"):
        units.seconds(text)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rediss://user:p@ss@host:1/0", "rediss://user@host:1/0"),
        ("redis://:pass@host", "redis://host"),
        ("unix:///run/r.sock?password=pass&db=1", "unix:///run/r.sock?db=1"),
    ],
)
def test_an_address_is_shown_without_its_password(url, shown):
    assert settings.without_password(url) == shown
