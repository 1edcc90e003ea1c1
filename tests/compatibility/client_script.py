"""A user's script, written for the release: it calls the client's main methods, with most options.

It wants a queue with one idle GPU, whose index is 0, and a git repository as its directory.
"""

import os

from gpuq import errors
from gpuq.client import Client
from gpuq.views import Cause, GpuState, State


def refuses(error, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except error:
        return True
    return False


def output(run_id, **options):
    return b"".join(client.logs(run_id, **options))


client = Client()
status = client.status()
assert (status.ok, status.workers) == (True, 1)
(gpu,) = Client(status.url, client.token()).gpus()
assert (gpu.index, gpu.state, gpu.memory_total_mib) == ("0", GpuState.FREE, 24576)

os.environ["OWN"] = "own"
first = client.submit(["echo $OWN $GIVEN; pwd"], shell=True, env={"GIVEN": "given"}, cwd="/", name="first")
assert output(first.id, follow=True) == b"own given\n/\n"
assert output(first.id, tail=1, attempt=1) == b"/\n"
assert client.wait(first.id).all_completed

snapshot = client.submit(["sh", "code.sh"], snapshot=True, after=[first.id], vram="6G", per_gpu=2, on=[0], time="1h")
assert client.wait(snapshot.id, timeout=60).all_completed
snapshot = client.run(snapshot.id)
assert (snapshot.snapshot, snapshot.git_dirty, snapshot.time_limit_s, snapshot.gpus) == (True, False, 3600, ["0"])
assert output(snapshot.id) == b"frozen\n"

sweep = client.sweep(["sh", "-c", "exit {code}"], params={"code": [0, 3]}, max_parallel=1, max_failures=0, retries=1)
tally = client.wait(sweep=sweep.id)
assert (tally.counts["completed"], tally.counts["failed"], tally.all_completed) == (1, 1, False)
(failed,) = client.runs(sweep=sweep.id, state="failed")
assert (failed.params, failed.exit_code, failed.state) == ({"code": "3"}, 3, State.FAILED)
assert [attempt.cause for attempt in failed.attempts] == [Cause.EXIT_CODE, Cause.EXIT_CODE]
(failure,) = client.report(sweep=sweep.id).failures
assert (failure.cause, failure.run_ids) == (Cause.EXIT_CODE, [failed.id])
assert client.overview(sweep=sweep.id).sweeps[0].varying == ["code"]
(again,) = client.rerun(sweep=sweep.id, state="failed").run_ids
assert client.wait(again).counts["failed"] == 1

rows = client.sweep(["echo"], rows=[{"lr": "0.10"}], gpus=0, inherit_env=True, after_failure=[failed.id])
lines = client.sweep(commands=["echo line"], gpu_type="3090", host=gpu.host, after_any=[failed.id], grace="5s")
assert client.wait(rows.run_ids + lines.run_ids).all_completed
assert (output(rows.run_ids[0]), output(lines.run_ids[0])) == (b"--lr 0.10\n", b"line\n")

assert client.pause(0, host=gpu.host).state is GpuState.PAUSED
long = client.submit(["sh", "-c", "echo started; exec sleep 600"], priority=2, hold=True, notify=None)
assert (long.state, long.priority) == (State.HELD, 2)
assert client.release(long.id).run_ids == [long.id]
assert refuses(TimeoutError, client.wait, long.id, timeout=0.1)
assert client.hold([long.id, first.id]).skipped == [first.id]
assert client.set(long.id, priority=7).run_ids == [long.id]
assert client.run(long.id).priority == 7
client.release(state="held")
client.resume(0)
assert next(client.logs(long.id, follow=True)) == b"started\n"
assert client.abandon(long.id).skipped == [long.id]
assert client.requeue(long.id).run_ids == [long.id]
assert client.cancel(f"{long.id}-{long.id}").run_ids == [long.id]
assert client.wait(long.id).counts["cancelled"] == 1
assert client.remove(long.id).run_ids == [long.id]

assert refuses(errors.NotFound, client.run, long.id)
assert refuses(errors.Conflict, client.forget, 0)
assert refuses(errors.InvalidRequest, client.submit, ["true"], priority=10**12)
assert refuses(errors.Unauthorized, Client(status.url, "wrong").gpus)
print(len(list(client.runs())), "runs")
