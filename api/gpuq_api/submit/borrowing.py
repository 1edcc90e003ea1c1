"""Checking a request to borrow a run's GPUs. The scheduler then has that run frozen."""

from dataclasses import replace

from gpuq.errors import Conflict, Forbidden
from gpuq.model import Phase, RunOptions
from gpuq_api.context import Context


def on_lenders_gpus(service: Context, options: RunOptions) -> RunOptions:
    """The options with the host and the GPUs of the run that they borrow from, if any."""
    if options.borrow is None:
        return options
    lender = service.own_run(options.borrow)
    if lender.submission.member != service.caller.member:
        raise Forbidden(f"only {lender.submission.member} may borrow the GPUs of run {lender.id}")
    leases = service.store.board.read().leases
    lease = next((each for each in leases if each.id == lender.lease), None)
    if lease is None or not lease.gpu_keys or lease.phase not in (Phase.LEASED, Phase.CLAIMED):
        state = "frozen" if lease and lease.freezing else "ending" if lease and lease.gpu_keys else lender.state
        raise Conflict(f"run {lender.id} is {state}, and has no GPU to lend")
    if lease.shape.borrow:
        raise Conflict(f"run {lender.id} has only borrowed its GPUs")
    if options.host not in (None, lease.host):
        raise Conflict(f"run {lender.id} is on {lease.host}: log in there to borrow its GPUs")
    if other := next((each for each in leases if each is not lease and {*each.gpu_keys} & {*lease.gpu_keys}), None):
        raise Conflict(f"run {lender.id} shares its GPU with run {other.run}, so it can't lend it")
    return replace(options, host=lease.host, on=lender.attempts[-1].gpus, gpus=len(lease.gpu_keys))
