"""Proof that chaos's checks of changes in place can fail."""

import pytest

from tests.faults.chaos_audit import Entry
from tests.faults.chaos_changes import Change, audit_changes


@pytest.mark.parametrize(
    ("tag", "setting", "noted", "expected"),
    [
        ("tag.101", "101:2", 1, None),
        ("tag.101", "101:2", 2, "shows 2 changes"),
        ("tag.0", "0:", 1, "started without a change"),
        ("tag.102", "102:1", 1, "which was refused"),
        ("tag.0", "101:2", 1, "only a part"),
        ("tag.101", "101:1", 1, "only a part"),
    ],
)
def test_a_change_that_is_lost_doubled_or_partial_is_found(tag, setting, noted, expected):
    runs, ledger = {1: {"changes": [{"field": "env"}] * noted}}, [Entry(1, "setting", 1, 1, tag, setting)]
    found = list(audit_changes({1: [Change(101, True, 0)]}, runs, ledger))
    assert [expected in each for each in found] == [True] * bool(expected)
