"""Marking the runs that have gone quiet, and applying `max_idle`, from what the workers broadcast."""

from gpuq.base import settings
from gpuq.model import Lease
from gpuq.model.freezing import FreezeCause
from gpuq.reasons import quiet_words
from gpuq.scheduling.hangs import Patience, Signs, is_past_max_idle, quiet_mark
from gpuq_api.context import Context
from gpuq_api.hub import Hub

CHECK_EVERY_S = 1


def check_quiet_runs(service: Context) -> None:
    board, notices = service.store.board.read(), service.store.notices
    silent_s, unused_s = settings.quiet_seconds(), settings.unused_seconds()
    for lease in board.leases:
        patience = Patience(silent_s, unused_s, service.limits_of(lease.shape.owner).max_idle_s)
        signs = _signs(service.hub, lease)
        if (quiet := quiet_mark(lease, signs, patience, board.now)) != lease.quiet:
            notices.mark_quiet(lease, quiet, quiet_words.idle_warning(quiet, is_freezable=lease.shape.freezable))
        elif is_past_max_idle(lease, signs, patience):
            _take_gpus_from(service, lease)


def _take_gpus_from(service: Context, lease: Lease) -> None:
    """Acts on an attempt that is past `max_idle`. One that can't be frozen is stopped, freezable or not."""
    if not service.store.freezes.ask(lease.id, FreezeCause.IDLE):
        service.store.notices.stop_as_idle(lease)


def _signs(hub: Hub, lease: Lease) -> Signs:
    """Each GPU is read by its own worker. A run that uses any one of its GPUs is not idle."""
    activity = hub.activity(lease.worker, lease.run, lease.attempt)
    readings = [hub.reading(key) for key in lease.gpu_keys]
    spans = [reading.unused_s.get(str(lease.id), 0) for reading in readings if reading]
    return Signs(
        silence=activity.silence if activity else None,
        has_output=bool(activity and activity.log_bytes),
        unused_s=min(spans, default=0) if len(spans) == len(readings) else None,
    )
