"""The short form of `make chaos`, and proof that its checks can fail."""

from collections import Counter

import pytest

from tests.chaos.chaos import Chaos, small_disks
from tests.chaos.chaos_audit import Audit, Entry, audit_answers, audit_durations, audit_ledger, audit_logs, read_ledger
from tests.chaos.chaos_faults import FAULTS
from tests.chaos.chaos_files import audit_outputs, cut_files, write_checkpoints
from tests.chaos.chaos_load import JOB, Order, Receipts
from tests.support.queue import eventually


def audit(change, damaged=None):
    """The violations of one run that exited with 3, if gpuq's account of it has this change."""
    ledger = [Entry(1, "start", 1, 1, "tag", "0"), Entry(2, "exit", 1, 1, "tag", "3")]
    ending = {"exit_code": 3, "signal": None, "cause": "exit_code", "reason": "ended", "reason_code": "exit_code"}
    run = {"id": 1, "command": ["bash", JOB, "tag"], "attempt": 1, "state": "failed", "gpus": ["0"], **ending, **change}
    receipts = Receipts({1: Order("tag", {"retries": 0})})
    return list(Audit({run["id"]: {**run, "attempts": [run]}}, ledger, receipts, Counter(), damaged or {}).violations())


@pytest.mark.timeout(400)
def test_the_promises_hold_under_every_kind_of_fault(queue):
    with small_disks(queue.directory) as disks:
        result = Chaos(queue, disks, seed=1, runs=150, faults=28).run()
    assert result.violations == []
    assert (result.states.total(), result.faults.total()) == (150, 28)
    assert result.faults.keys() == {name for _, name in FAULTS if disks or not name.startswith("fill")}
    assert result.answers["staged"] > 0
    assert result.states.keys() == {"completed", "failed", "cancelled"}


@pytest.mark.parametrize(
    ("runs_and_seats", "expected"),
    [
        ([(1, 2), (2, 2)], []),
        ([(1, 1), (2, 2)], ["found GPU 0 over-booked"]),
        ([(1, 2), (2, 1)], ["found GPU 0 over-booked"]),
        ([(1, 2), (2, 2), (3, 2)], ["found GPU 0 over-booked"]),
        ([(1, 2), (1, 2)], ["while a process of another attempt was alive", "started 2 times"]),
    ],
)
def test_a_command_notices_what_an_earlier_one_left_behind(queue, runs_and_seats, expected):
    (queue.work / "locks").mkdir()
    for run, seats in runs_and_seats:
        env = {"GPUQ_RUN_ID": str(run), "GPUQ_ATTEMPT": "1", "CUDA_VISIBLE_DEVICES": "0"}
        job = queue.spawn("bash", JOB, "tag", seats, 0, "litter", 7, env=env)
        assert eventually(job.poll) == 7
    found = list(audit_ledger(read_ledger(queue.work / "ledger")))
    assert len(found) == len(expected)
    assert all(words in sentence for words, sentence in zip(expected, found, strict=True))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, None),
        ({"id": 2}, "was acknowledged, and is lost"),
        ({"exit_code": 4}, "but the ledger has"),
        ({"exit_code": None, "cause": "lost"}, "though its shim was spared"),
        ({"exit_code": None, "signal": 15}, "but the ledger has"),
        ({"gpus": ["1"]}, "was given GPUs"),
        ({"state": "completed"}, "is completed"),
        ({"state": "cancelled"}, "is cancelled"),
    ],
)
def test_the_audit_notices_a_false_account(change, expected):
    found = audit(change)
    assert expected in found[0] if expected else found == []


@pytest.mark.parametrize(
    ("damaged", "change", "is_excused"),
    [
        ({1: "record"}, {"exit_code": None, "cause": "lost"}, True),
        ({1: "manifest"}, {"exit_code": None, "cause": "lost"}, True),
        ({1: "log"}, {"exit_code": None, "cause": "lost"}, False),
        ({2: "record"}, {"exit_code": None, "cause": "lost"}, False),
        ({1: "record"}, {"exit_code": 0, "cause": None, "state": "completed"}, False),
        ({1: "record"}, {"state": "running"}, False),
    ],
)
def test_only_the_run_whose_file_was_damaged_may_lose_its_status(damaged, change, is_excused):
    assert (audit(change, damaged) == []) == is_excused


@pytest.mark.parametrize(
    ("outcome", "allowed"), [("staged", [[1]]), ("failed", [[]]), ("unknown", [[], [1], [2]]), ("crashed", [])]
)
@pytest.mark.parametrize("staged", [[], [1], [2], [1, 2]])
def test_the_audit_holds_the_client_to_its_word(outcome, allowed, staged):
    runs = {run_id: {"command": ["bash", JOB, "tag" if run_id in staged else "other"]} for run_id in (1, 2)}
    found = list(audit_answers([{"tag": "tag", "outcome": outcome, "run": 1}], runs))
    assert (found == []) == (staged in allowed)


def test_the_audit_notices_a_command_that_ran_as_somebody_else():
    run = {"id": 1, "command": ["bash", JOB, "tag"], "state": "cancelled", "reason": "", "attempts": []}
    run["reason_code"] = "cancelled"
    audit = Audit(
        {1: run}, [Entry(1, "user", 1, 1, "tag", "7:0")], Receipts({1: Order("tag", {"retries": 0}, 7)}), Counter(), {}
    )
    assert "run 1 ran with the uids {'7:0'}, and not as 7" in list(audit.violations())


@pytest.mark.parametrize("lines", [0, 1, 2])
def test_the_audit_notices_a_log_that_is_lost_or_doubled(lines):
    found = list(audit_logs({7: "attempt 1 of run 7\n" * lines}, [Entry(1, "exit", 7, 1, "tag", "0")]))
    assert (found == []) == (lines == 1)


def test_the_audit_notices_a_file_that_is_cut_or_gone(tmp_path):
    write_checkpoints(tmp_path)
    assert list(cut_files(tmp_path)) == []
    (tmp_path / "model-0.pt").unlink()
    (tmp_path / "model-1.pt").write_bytes(b"cut")
    gone, cut = sorted(cut_files(tmp_path))
    assert ("was gone" in gone, "was cut" in cut) == (True, True)


@pytest.mark.parametrize(
    ("state", "place", "violations"),
    [("completed", ".", 0), ("failed", "kept", 0), ("completed", "kept", 1), ("failed", "other", 1)],
)
def test_the_audit_notices_an_output_that_did_not_arrive(tmp_path, state, place, violations):
    (tmp_path / place).mkdir(exist_ok=True)
    (tmp_path / place / "result-1-1.pt").touch()
    run = {"state": state, "attempt": 1, "warnings": [f"as 1 file in {tmp_path}/kept: move it"]}
    assert len(list(audit_outputs(tmp_path, {1: run}, [Entry(1, "saved", 1, 1, "tag", "-")]))) == violations


@pytest.mark.parametrize(("ended", "is_true"), [("12:00:00", False), ("12:00:01", True), ("13:00:01", False)])
def test_the_audit_notices_a_duration_that_follows_the_clock(ended, is_true):
    attempt = {"attempt": 1, "started_at": "2026-01-01T12:00:00Z", "ended_at": f"2026-01-01T{ended}Z"}
    found = list(audit_durations({1: {"attempts": [attempt]}}, [Entry(1, "slept", 1, 1, "tag", "0.6")], 100))
    assert (found == []) == is_true
