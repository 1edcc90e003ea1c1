"""Starts the service's periodic tasks, each on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

from gpuq.attempt.metrics.leftovers import read_leftovers
from gpuq.errors import GpuqError, Unavailable
from gpuq_api.context import Context
from gpuq_api.notices import quiet_runs
from gpuq_api.notices.delivery import Delivery
from gpuq_api.shared import directory_quota
from gpuq_api.submit import stages
from gpuq_api.tasks.earlier_jobs import EarlierJobs
from gpuq_api.tasks.rescoring import rescore_pending_runs
from gpuq_api.tasks.silent_workers import SilenceCheck

log = logging.getLogger(__name__)

TEND_EVERY_S = 0.5
SILENCE_CHECK_EVERY_S = 1


def start(service: Context) -> None:
    _repeat(service, TEND_EVERY_S, lambda: _reconcile_queue(service))
    _repeat(service, SILENCE_CHECK_EVERY_S, SilenceCheck(service).run)
    _repeat(service, 0.5, service.logs.collect)
    _repeat(service, 2, lambda: stages.catch_up(service))
    _repeat(service, 5, lambda: read_leftovers(service.store, service.home))
    _repeat(service, 2, lambda: rescore_pending_runs(service.store, service.home, 5))
    _repeat(service, 5, service.logs.forget_absent_services)
    _repeat(service, 0.5, Delivery(service).send_due)
    _repeat(service, quiet_runs.CHECK_EVERY_S, lambda: quiet_runs.check_quiet_runs(service))
    _repeat(service, 1, service.cluster.reconcile)
    _repeat(service, 2, EarlierJobs(service.store, service.home).tend)
    _repeat(service, 60, service.text_index.keep_current)
    _repeat(service, 600, lambda: service.hub.forget_other_gpus({gpu.key for gpu in service.store.board.read().gpus}))
    if members := service.members:
        _repeat(service, 0.5, members.policy_watch.synchronize)
        _repeat(service, 2, members.record_deleted_users)
        _repeat(service, directory_quota.MEASURE_EVERY_S, members.directory_quota.enforce)
    if server := service.server:
        _repeat(service, 0.1, lambda: server.keep_running(service.store.connection))


def _repeat(service: Context, interval_s: float, task: Callable[[], None]) -> None:
    def loop() -> None:
        last_error = ""
        while not service.hub.is_closing:
            try:
                task()
                last_error = ""
            except Unavailable:
                pass
            except (GpuqError, OSError) as error:
                if str(error) != last_error:
                    log.error("%s", last_error := str(error))
                time.sleep(0.5)
            except Exception:
                log.exception("housekeeping failed")
                time.sleep(5)
            time.sleep(interval_s)

    threading.Thread(target=loop, daemon=True).start()


def _reconcile_queue(service: Context) -> None:
    board = service.store.board.read()
    service.orphans.reconcile(board)
    if board.chores:  # there may be no worker, and so no scheduler, to do them
        service.store.actions.finish_chores()
