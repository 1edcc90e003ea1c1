"""A second command comes while a run is still being stopped: what gpuq says of it is what happens."""


def stubborn(queue, **fields):
    """A run that is deaf to TERM, and ends when its gate opens."""
    run = queue.post(["sh", "-c", f"trap '' TERM; {' '.join(queue.gated())}"], grace="10m", **fields)
    queue.started(run)
    return run


def test_a_run_that_is_being_cancelled_takes_no_other_order(queue):
    run = stubborn(queue.up())
    queue.cli("cancel", run)
    assert "not once it is being cancelled" in queue.cli("requeue", run, status=1).stderr
    assert "being cancelled" in queue.cli("scontrol", "requeue", run, status=1).stderr
    assert queue.http("POST", f"/v1/runs/{run}/requeue")[0] == 409
    assert (queue.client.set(run, retries=3).skipped, queue.client.set(run, time="2d").skipped) == ([run], [run])
    assert (queue.client.hold(run).skipped, queue.client.remove(run).skipped) == ([run], [run])
    queue.open_gate(run)
    assert (queue.ended(run)["state"], queue.run(run)["attempt"]) == ("cancelled", 1)

    run = stubborn(queue)
    assert queue.client.requeue(run).run_ids == queue.client.cancel(run).run_ids == [run]
    queue.open_gate(run)
    assert (queue.ended(run)["state"], queue.run(run)["attempt"]) == ("cancelled", 1)


def test_a_time_limit_can_not_be_raised_once_it_has_stopped_the_run(queue):
    run = stubborn(queue.up())
    queue.client.set(run, time=0.1)
    (record,) = (path for path in queue.home.glob("attempts/*") if not path.suffix)
    queue.until(run, lambda _: '"timed_out": true' in record.read_text())
    assert "is not being stopped" in queue.cli("set", run, "--time", "2d", status=1).stderr
    assert queue.client.set(run, retries=1).run_ids == [run]
    queue.open_gate(run)
    assert queue.until(run, lambda found: found["attempt"] == 2)["attempts"][0]["cause"] == "time_limit"
