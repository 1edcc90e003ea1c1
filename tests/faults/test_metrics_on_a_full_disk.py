"""A run's curves are whole in the end, though there was no room for them when it ended."""

import pytest

from tests.support.disk import CannotMount, SmallDisk
from tests.support.queue import eventually


@pytest.fixture
def logs_disk(queue):
    try:
        disk = SmallDisk(queue.home / "logs", 1)
    except CannotMount as error:
        pytest.skip(str(error))
    yield disk
    disk.close()


def test_the_rest_is_read_once_there_is_room(queue, logs_disk):
    rows = "seq {} {} | sed 's/.*/&,&.5/' >> log.csv".format
    command = f"echo step,loss > log.csv; {rows(1, 5)}; until [ -e go ]; do sleep 0.05; done; {rows(6, 20)}"
    (run,) = queue.up().submit("--maximize", "loss", "--metrics-from", "log.csv", "--", "sh", "-c", command)
    eventually(lambda: len(queue.client.metrics(run).get("loss", ())) == 5)
    logs_disk.fill()
    (queue.work / "go").touch()
    ended = queue.ended(run)
    assert (ended["objective"], ended["warnings"]) == (20.5, ["its metrics are still being read"])
    logs_disk.make_room()
    queue.until(run, lambda now: not now["warnings"])
    assert len(queue.client.metrics(run)["loss"]) == 20
