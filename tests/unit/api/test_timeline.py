"""Gaps are the time in which a GPU is known to have had no run."""

from dataclasses import replace

from gpuq.model import Board, GpuEvent, Lease, Shape, TimelineEntry
from gpuq.store.scripts import KEPT_TIMELINE as KEPT
from gpuq.views import State
from gpuq_api.presenters.timestamps import timestamp
from gpuq_api.queries.timeline import Gap, timeline
from tests.support.model import stored_gpu

DEVICES = tuple(replace(stored_gpu(key), key=key) for key in "01")


def ended(*spans):
    """Newest first, as the store has them."""
    return [TimelineEntry(run, ("0",), start, end, State.COMPLETED) for run, (start, end) in enumerate(spans, 1)][::-1]


def gaps(*spans):
    return [Gap(timestamp(start), timestamp(end)) for start, end in spans]


def test_shared_runs_and_handovers_leave_no_gap():
    found = timeline(Board(100, DEVICES), ended((10, 50), (20, 30), (50.02, 60), (70, 80)), {}, 3600)
    assert [gpu.gaps for gpu in found.gpus] == [gaps((60, 70), (80, 100)), gaps((10, 100))]


def test_a_run_that_began_before_the_window_covers_its_start():
    found = timeline(Board(100, DEVICES), ended((0, 5), (10, 90)), {}, 50)
    assert ([span.run for span in found.gpus[0].spans], found.gpus[0].gaps) == ([2], gaps((90, 100)))


def test_a_wide_run_is_on_each_of_its_gpus_and_a_run_without_one_on_none():
    leases = (Lease(1, 7, "node", "0", Shape(), ("0", "1"), started_at=40), Lease(2, 8, "node", "0", Shape(0)))
    found = timeline(Board(100, DEVICES, leases), [], {}, 3600)
    assert [([span.run for span in gpu.spans], gpu.gaps) for gpu in found.gpus] == [([7], [])] * 2


def test_what_the_store_has_forgotten_is_not_shown_as_idle():
    found = timeline(
        Board(9000, DEVICES), ended((0, 1000), *((1000 + n, 1001 + n) for n in range(KEPT - 1))), {}, 86400
    )
    assert found.since == timestamp(1000)


def gaps_and_outages(events, *spans, online=True):
    board = Board(100, (replace(DEVICES[0], online=online),))
    other = TimelineEntry(99, ("1",), 0, 1, State.COMPLETED)
    (gpu,) = timeline(board, [*ended(*spans), other], {"0": [GpuEvent(*each) for each in events]}, 3600).gpus
    return gpu.gaps, gpu.out_of_service


def test_time_before_a_gpu_joined_or_while_it_had_failed_is_not_idle():
    events = [("joined", 20), ("failed", 50), ("recovered", 70)]
    assert gaps_and_outages(events, (30, 40)) == (gaps((20, 30), (40, 50), (70, 100)), gaps((0, 20), (50, 70)))


def test_a_worker_that_has_left_counts_until_its_last_run_ended():
    events = [("joined", 0), ("joined", 60)]
    found = gaps_and_outages(events, (10, 20), (70, 80), online=False)
    assert found == (gaps((0, 10), (60, 70)), gaps((20, 60), (80, 100)))
