"""Chaos's changes in place, and proof that their checks can fail."""

from random import Random

import pytest

from tests.chaos.chaos_audit import Entry, read_ledger
from tests.chaos.chaos_changes import Change, Changes, audit_changes
from tests.chaos.chaos_load import Load


def test_the_loads_changes_reach_its_commands(queue):
    load = Load(queue, Random(1))
    changes = Changes(queue, load, Random(1), share=1)
    queue.up(4).cli("pause", "--all")
    load.staged.append(load.stage_saver())
    for _ in range(6):
        load.submit(5)
        changes.now_and_then()
    queue.cli("resume", "--all")
    load.wait_for_room(0)
    ledger = read_ledger(queue.work / "ledger")
    assert any(entry.event == "setting" and entry.detail.startswith("10") for entry in ledger)
    assert list(audit_changes(changes.acknowledged, load.runs(), ledger)) == []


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
