"""Listings of more runs than one answer holds."""

import pytest


@pytest.fixture
def two_sweeps(queue):
    """Runs 1 to 60 and 61 to 63, all held. Run 30 has a priority of its own."""
    for size in (60, 3):
        body = {"command": ["echo", "needle"], "params": {"n": list(range(size))}, "hold": True}
        assert queue.http("POST", "/v1/sweeps", body)[0] == 201
    assert queue.http("PATCH", "/v1/runs/30", {"priority": 5})[0] == 200


def all_pages(queue, path, body):
    pages, cursor = [], None
    while cursor or not pages:
        _, page = queue.http("POST", path, {**body, "cursor": cursor})
        pages.append([run["id"] for run in page["runs"]])
        cursor = page["next"]
    return pages


def test_every_listing_has_each_run_once_and_a_large_sweep_hides_no_other(queue, two_sweeps):
    oldest = [list(range(1, 51)), list(range(51, 64))]
    newest = [list(range(63, 13, -1)), list(range(13, 0, -1))]
    for order, pages in (("oldest", oldest), ("newest", newest)):
        assert all_pages(queue, "/v1/search", {"limit": 50, "order": order}) == pages
        for text in ("", "needle"):
            assert all_pages(queue, "/v1/dashboard/runs", {"text": text, "order": order}) == pages
    assert all_pages(queue, "/v1/find", {"limit": 50, "text": "needle"}) == newest

    compact = queue.http("POST", "/v1/search?compact=true", {})[1]["runs"]
    assert [run["id"] for run in compact if "state" in run] == [1, 30, 31, 61]

    overview = queue.http("POST", "/v1/overview", {})[1]
    assert [run["sweep"] for run in overview["runs"]] == [1] * 5 + [2]
    assert [(each["counts"]["held"], each["varying"]) for each in overview["sweeps"]] == [(60, ["n"]), (3, ["n"])]
