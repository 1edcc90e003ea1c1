"""Checks a run's options against its owner's limits."""

import math
from dataclasses import replace

from gpuq.base.text import count
from gpuq.base.units import show_seconds
from gpuq.errors import InvalidRequest
from gpuq.model import Limits, RunOptions, StoredRun


def within_limits(options: RunOptions, limits: Limits) -> RunOptions:
    """Refuses options that pass a limit, and gives a run with no time limit the longest that is allowed."""
    if options.time_s:
        check_time(options.time_s, limits, options.owner)
    check_gpus(options, limits)
    grace_s = min(options.grace_s, limits.max_grace_s or options.grace_s)
    if grace_s < options.grace_s != RunOptions().grace_s:
        raise InvalidRequest(f"the longest --grace for {options.owner} is {show_seconds(grace_s)} (max_grace)")
    return replace(options, time_s=options.time_s or limits.max_time_s, grace_s=grace_s)


def cut_to_limits(run: StoredRun, limits: Limits) -> StoredRun:
    """Cuts a run's time and grace to today's limits, for more runs like it. It may have been given longer."""
    options = run.submission.options
    time_s = options.time_s and min(options.time_s, limits.max_time_s or math.inf)
    options = replace(options, time_s=time_s, grace_s=min(options.grace_s, limits.max_grace_s or math.inf))
    return replace(run, submission=replace(run.submission, options=options))


def check_gpus(options: RunOptions, limits: Limits) -> None:
    if limits.max_gpus is not None and options.gpus > limits.max_gpus and not options.preemptible:
        raise InvalidRequest(
            f"{options.owner} may hold {count(limits.max_gpus, 'GPU')} at once (max_gpus), so a run with "
            f"{options.gpus} could never start: only a --preemptible one may go beyond that"
        )


def check_time(time_s: float, limits: Limits, name: str | None) -> None:
    """Refuses a time limit that is too long, where 0 stands for unlimited."""
    if limits.max_time_s and not 0 < time_s <= limits.max_time_s:
        raise InvalidRequest(f"the longest --time for {name} is {show_seconds(limits.max_time_s)} (max_time)")
