"""A stopped run saves, with DataLoader workers and under the real wrappers: `make test-frameworks`."""

import shlex

import pytest

from tests.support.wrappers import (
    COMMANDS,
    TORCHRUN,
    TRAIN,
    UV_RUN,
    await_training,
    cancel_while_training,
    checkpoints_that_load,
)

pytestmark = pytest.mark.timeout(900)


def test_every_cancel_leaves_a_checkpoint_that_loads(queue):
    queue.up(2)
    runs = {run: name for name, command in COMMANDS.items() for run in cancel_while_training(queue, command, 2)}
    assert {name: queue.log(run)[-1500:] for run, name in runs.items() if "saved\n" not in queue.log(run)} == {}
    assert checkpoints_that_load(queue, runs) == len(runs)


def test_so_do_preemption_the_time_limit_and_its_warning(make_queue, machine):
    queue = make_queue(machine, GPUQ_PREEMPT_AFTER="0").up()
    limited = await_training(queue, queue.post([*UV_RUN, *TORCHRUN]))
    queue.client.set(limited, time=1)
    assert queue.ended(limited)["reason_code"] == "time_limit"

    warned = await_training(queue, queue.post(COMMANDS["conda run"], time="2h", signal="USR1@1h"))
    queue.client.set(warned, time=3601)
    assert queue.ended(warned)["reason_code"] == "time_limit"

    preempted = await_training(queue, queue.post(COMMANDS["accelerate launch"], preemptible=True))
    queue.started(queue.post(queue.gated(), priority=1))
    assert checkpoints_that_load(queue, [limited, warned, preempted]) == 3


def test_so_does_scancel_of_a_batch_job(queue):
    queue.up(2)
    runs = []
    for command in TRAIN, ["srun", *TORCHRUN], COMMANDS["uv run"], COMMANDS["accelerate launch"]:
        job = queue.cli("sbatch", "--parsable", "--gpus=1", "--wrap", shlex.join(command)).stdout
        runs.append(await_training(queue, int(job)))
        queue.cli("scancel", runs[-1])
    assert {queue.ended(run)["state"] for run in runs} == {"cancelled"}
    assert {run: queue.log(run)[-1500:] for run in runs if "saved\n" not in queue.log(run)} == {}
    assert checkpoints_that_load(queue, runs) == len(runs)
