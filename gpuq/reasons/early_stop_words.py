"""Why a run was stopped early, in words."""

from gpuq.base.text import count
from gpuq.base.units import show_number
from gpuq.model import Decision, RunOptions


def in_words(decision: Decision, options: RunOptions) -> str:
    name, when = decision.metric or options.ranking_metric, _when(decision, options)
    whose = "its setting's" if decision.is_shared else "its"
    if decision.value is None:
        seeds = f" in {count(decision.seeds, 'seed')}" if decision.is_shared else ""
        return f"{when} {whose} {name} was not finite{seeds}"
    seeds = f" over {count(decision.seeds, 'seed')}" if decision.is_shared else ""
    value = f"{decision.rank_by} {name} was {show_number(decision.value)}{seeds}"
    needed = "" if decision.threshold is None else f", and {show_number(decision.threshold)} would have gone on"
    return f"{when} {whose} {value}, rank {decision.rank} of {decision.compared}{needed}"


def _when(decision: Decision, options: RunOptions) -> str:
    if decision.folds:
        return f"after {count(decision.folds, 'fold')}"
    if decision.epoch is not None:
        return f"at epoch {show_number(decision.epoch)}"
    if decision.step is not None:
        return f"at step {decision.step:,.0f}"
    if decision.rung < (options.early_stop or 0):
        return f"at report {decision.rung:,} of {options.early_stop:,}"
    return f"at report {decision.rung:,}"
