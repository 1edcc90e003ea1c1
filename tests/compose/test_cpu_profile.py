"""The image is built, and its containers are restarted under runs, by a real Docker engine."""

from tests.compose.stack import slowly

# It goes on until its gate is open. On USR1 it takes longer to save than Docker waits by default, and exits with 0.
TRAIN = """
import os, signal, time
signals = []
signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))
print("attempt", os.environ["GPUQ_ATTEMPT"])
while not signals and not os.path.exists("gate-" + os.environ["GPUQ_RUN_ID"]):
    time.sleep(0.3)
if signals:
    time.sleep(12)
print("saved" if signals else "done")
"""


def log_of(stack, run_id):
    return b"".join(stack.client.logs(run_id)).decode()


def start_runs(stack):
    """One on each worker."""
    options = {"signal": "USR1", "grace": "3m", "inherit_env": True}
    ids = [stack.client.submit(["python", "-S", "-c", TRAIN], **options).id for _ in range(2)]
    await_attempt(stack, ids, 1)
    return ids


def await_attempt(stack, ids, number):
    slowly(lambda: all(f"attempt {number}\n" in log_of(stack, each) for each in ids))


def finish(stack, run_id):
    stack.open_gate(run_id)
    return slowly(lambda: (run := stack.client.run(run_id)).ended_at and run)


def test_the_manuals_first_run_completes(stack):
    run_id = stack.gpuq("submit", "--worker-env", "--wait", "--", "python", "-c", 'print("hello")').strip()
    assert stack.gpuq("logs", run_id) == "hello\n"
    assert [(gpu.host, gpu.index) for gpu in stack.client.gpus()] == [("compose", "0"), ("compose", "1")]
    assert stack.client.status().warnings == []


def test_runs_go_on_while_the_service_and_redis_restart(stack):
    ids = start_runs(stack)
    for name in ("service", "redis"):
        stack.compose("restart", name)
        await_attempt(stack, ids, 1)
    for run_id in ids:
        run = finish(stack, run_id)
        assert (run.state, run.attempt, log_of(stack, run_id)) == ("completed", 1, "attempt 1\ndone\n")


def test_every_container_is_healthy(stack):
    slowly(lambda: stack.health() == ["healthy"] * 4)


def test_runs_save_and_start_again_when_their_workers_restart_or_are_made_anew(stack):
    ids = start_runs(stack)
    stack.compose("restart")  # Redis goes first, so the workers can't record how their runs end
    await_attempt(stack, ids, 2)
    stack.compose("up", "-d", "--force-recreate", "--no-deps", "cpu0", "cpu1")
    await_attempt(stack, ids, 3)
    for run_id in ids:
        run = finish(stack, run_id)
        assert (run.state, [attempt.cause for attempt in run.attempts]) == ("completed", ["lost", "lost", None])
        lines = [line for line in log_of(stack, run_id).splitlines() if not line.startswith("---")]
        assert lines == ["attempt 1", "saved", "attempt 2", "saved", "attempt 3", "done"]
