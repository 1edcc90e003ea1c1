"""Trainings on a whole queue."""

from tests.support.cuda import TRAIN
from tests.support.queue import eventually


def training(queue, *arguments, **fields):
    run_id = queue.post([*TRAIN, *map(str, arguments)], **fields)
    goes_on(queue, run_id)
    return run_id


def goes_on(queue, run_id):
    before = len(queue.log(run_id).splitlines())
    eventually(lambda: len(queue.log(run_id).splitlines()) > before + 1)
