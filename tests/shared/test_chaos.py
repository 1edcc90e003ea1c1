"""The short form of `make chaos USERS=3`."""

from collections import Counter

import pytest

from tests.chaos.chaos import Chaos, small_disks
from tests.chaos.chaos_audit import read_ledger


@pytest.mark.timeout(400)
def test_the_promises_hold_among_several_users_and_each_command_runs_as_its_owner(make_lab, scratch):
    with small_disks(scratch / "lab0") as disks:  # before the queue, whose mount namespace must have them
        lab = make_lab()
        uids = [lab.add_member(name).account.uid for name in ("ann", "bob", "cat")]
        assert Chaos(lab, disks, seed=2, runs=150, faults=28).run().violations == []
    ledger = read_ledger(lab.work / "ledger")
    assert {entry.detail for entry in ledger if entry.event == "user"} == {f"{uid}:{uid}" for uid in uids}
    events = Counter(entry.event for entry in ledger)
    assert events["user"] >= events["start"] > 100
