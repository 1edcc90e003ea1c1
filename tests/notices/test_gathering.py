"""How the store queues, gathers and paces events."""

import pytest

from gpuq.model import Outcome, Row, RunOptions, Submission
from gpuq.store.actions import Action, Settings
from gpuq.store.edits import Edit
from gpuq.store.staging import Batch, Key
from gpuq.views import Cause, State
from gpuq.wire.changes import Change

HOOK, MAIL = "https://hook.example/a", "mailto://me@example.org"
FAILURE = Outcome(Cause.EXIT_CODE, exit_code=1)


def stage_sweep(bench, count, max_failures=0, **options):
    submission = Submission(RunOptions(["true"], **options), "", is_sweep=True, max_failures=max_failures)
    return bench.store.staging.stage(Batch(submission, [Row()] * count, [], 0), Key.unique())


def end_runs(bench, count, outcome=FAILURE):
    for _ in range(count):
        bench.end(bench.place()[0], outcome)


def let_pass(bench, seconds):
    """Brings all that the store has booked so much nearer."""
    with bench.store.connection.redis() as client:
        for key in ["gpuq:notice_targets", *client.keys("gpuq:notice_topics:*")]:
            for name in client.zrange(key, 0, -1):
                client.zincrby(key, -seconds, name)
        for key in client.keys("gpuq:notice_pace:*"):
            client.expire(key, client.ttl(key) - seconds)


def take_due(bench, *, close=True):
    notices, taken = bench.store.notices, []
    for target in notices.due_targets():
        while notice := notices.take(target):
            taken.append(notice)
            if close:
                notices.close(notice)
    return taken


def told(notices):
    return [(each.address, *((event.kind, event.first) for event in each.events)) for each in notices]


def test_runs_without_a_target_or_an_event_that_it_wants_queue_nothing(bench):
    stage_sweep(bench, 2)
    bench.stage(notify=HOOK, notify_on=("held", "quiet"))
    end_runs(bench, 3)
    with bench.store.connection.redis() as client:
        assert client.keys("gpuq:notice*") == []


def test_a_nights_failures_make_few_mails_and_none_is_lost_or_delays_the_end(bench):
    sweep, mails = stage_sweep(bench, 120, notify=MAIL, notify_on=("failed", "ended")), []
    for _ in range(119):  # one each half minute
        end_runs(bench, 1)
        let_pass(bench, 30)
        mails += take_due(bench)
    assert 4 < len(mails) <= 4 + 4
    end_runs(bench, 1)
    let_pass(bench, 3)
    mails += take_due(bench)
    events = [(event.kind, event.first) for mail in mails for event in mail.events]
    assert events == [*(("run.failed", run) for run in sweep.ids), ("sweep.ended", 1)]
    with bench.store.connection.redis() as client:
        assert [key.split(":")[1] for key in client.keys("gpuq:notice*")] == ["notice_pace"]


def test_runs_of_many_submits_share_a_mail_and_have_a_webhook_each(bench):
    runs = [bench.stage(notify=f"{HOOK} {MAIL}") for _ in range(3)]
    bench.store.actions.apply(Action.CANCEL, runs, None)
    let_pass(bench, 3)
    ended = [("run.ended", run) for run in runs]
    assert told(take_due(bench)) == [*((HOOK, each) for each in ended), (MAIL, *ended)]


def test_a_program_gets_a_sweeps_failures_together_and_then_its_hold(bench):
    stage_sweep(bench, 9, max_failures=2, notify_cmd="tell", notify_on=("held", "failed"))
    end_runs(bench, 2)
    taken = told(take_due(bench))
    assert [each for notice in taken for each in notice[1:]] == [
        ("run.failed", 1),
        ("run.failed", 2),
        ("sweep.held", 1),
    ]
    assert len(taken) == 2


def test_a_sweep_with_nothing_left_to_hold_is_not_said_to_be_held(bench):
    stage_sweep(bench, 2, max_failures=2, notify=HOOK)
    end_runs(bench, 2)
    assert told(take_due(bench)) == [(HOOK, ("sweep.ended", 1))]


def test_a_notice_stays_until_it_is_closed_and_closing_twice_loses_no_later_event(bench):
    first, second = (bench.stage(notify=MAIL) for _ in range(2))
    bench.store.actions.apply(Action.CANCEL, [first], None)
    for tries in range(1, 8):  # its sender crashes each time
        let_pass(bench, 1800)
        (notice,) = take_due(bench, close=False)
        assert notice.tries == tries
    bench.store.actions.apply(Action.CANCEL, [second], None)
    let_pass(bench, 60)
    assert take_due(bench) == []
    bench.store.notices.close(notice)
    bench.store.notices.close(notice)
    let_pass(bench, 3)
    (later,) = take_due(bench)
    assert (told([later]), later.tries) == ([(MAIL, ("run.ended", second))], 1)


def test_an_event_does_not_join_a_notice_that_has_used_up_tries(bench):
    first, second = (bench.stage(notify=MAIL) for _ in range(2))
    for run in (first, second):
        bench.store.actions.apply(Action.CANCEL, [run], None)
        let_pass(bench, 60)
        (notice,) = take_due(bench, close=False)
    assert (told([notice]), notice.tries) == ([(MAIL, ("run.ended", first))], 2)


def test_one_command_in_two_directories_is_told_in_each(bench):
    for cwd in ("/one", "/two"):
        bench.stage(notify_cmd="cat >> events", notify_on=("failed",), cwd=cwd)
    end_runs(bench, 2)
    let_pass(bench, 3)
    assert sorted(told(take_due(bench))) == [("cat >> events", ("run.failed", run)) for run in (1, 2)]


@pytest.mark.parametrize(("was_told", "state"), [(True, State.FAILED), (False, State.COMPLETED)])
def test_an_idle_run_that_ends_before_its_stop_reaches_it_keeps_its_result(bench, was_told, state):
    run = bench.stage(retries=1)
    bench.claim(bench.place()[0])
    bench.store.notices.stop_as_idle(*bench.store.board.read().leases)
    bench.end(*bench.store.board.read().leases, Outcome(exit_code=0, was_told_to_stop=was_told))
    assert bench.store.runs.get(run).state is state


@pytest.mark.parametrize("before", [None, "https://before.example"])
def test_events_follow_what_set_has_changed(bench, before):
    def change(runs, **options):
        edits = {run.id: Edit(run.revision, "[]", {}) for run in bench.store.runs.read(runs)}
        bench.store.actions.change(list(edits), None, Settings(changes=Change(**options).options(0), edits=edits))

    stage_sweep(bench, 2, notify=before)
    silenced = bench.stage(notify=HOOK)
    change([1], notify=HOOK, notify_on="ended,failed")
    change([silenced], notify="none")
    end_runs(bench, 3)
    assert told(take_due(bench)) == [(HOOK, ("run.failed", 1)), (HOOK, ("sweep.ended", 1))]
