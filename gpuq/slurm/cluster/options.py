"""What gpuq has to know of the user's sbatch options. They reach sbatch as they are, and it is their judge."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuq.errors import InvalidRequest
from gpuq.slurm.parse import resources, values
from gpuq.slurm.parse.options import GivenOption, Grammar, Options, from_variables
from gpuq.slurm.parse.resources import Resources

_REFUSED = {
    "array": "each job is asked for by itself: use `gpuq cluster start --max-jobs`",
    "wrap": "gpuq writes the job's script: stage the command with `gpuq submit`",
    "wait": "sbatch would not return while the job runs: leave it out",
    **dict.fromkeys(["test-only", "help", "version"], "sbatch would submit nothing: leave it out"),
}
_FOR_EACH_TASK = ("gpus-per-task", "ntasks-per-gpu")


@dataclass(frozen=True)
class RequestedResources:
    """What the options ask for. None is what they don't say, or say in a way that gpuq can't read."""

    nodes: int = 1
    gpus: int | None = None
    time_s: float | None = None
    clusters: str | None = None


def read(words: Sequence[str], env: Mapping[str, str]) -> RequestedResources:
    """Reads the options. Refuses those with which one call of sbatch would not be one job that runs gpuq's script."""
    options = Options([*from_variables(env), *_given(words)])
    for name, why in _REFUSED.items():
        options.refuse(name, why)
    found, time_s = _resources(options), None
    with contextlib.suppress(InvalidRequest):
        time_s = options.read("time", values.time_limit)
    clusters = options.text("clusters") or env.get("SBATCH_CLUSTERS") or env.get("SLURM_CLUSTERS")
    return RequestedResources(found.nodes, found.gpus or None, time_s, clusters)


def _given(words: Sequence[str]) -> list[GivenOption]:
    """Parses the options, leaving out any that gpuq can't: it may be a spelling that only this Slurm knows."""
    grammar, found = Grammar("sbatch"), []
    for option in _split_options(words):
        try:
            given, operands = grammar.parse(option, "the sbatch options", is_directive=True)
        except InvalidRequest:
            continue
        if operands:
            raise InvalidRequest(
                f"{operands[0][:60]!r} is not an option of sbatch: gpuq writes the job's script, and `gpuq submit` or "
                "`gpuq sbatch` stages the work"
            )
        found += given
    return found


def _split_options(words: Sequence[str]) -> list[list[str]]:
    """Groups each option with the words that follow it."""
    options: list[list[str]] = []
    for word in words:
        if word.startswith("-") or not options:
            options.append([])
        options[-1].append(word)
    return options


def _resources(options: Options) -> Resources:
    """Reads resources from the options that gpuq can read. If they disagree, those for each task give way."""
    readable = [each for each in options.given.values() if _try_resources([each])]
    for_the_job = [each for each in readable if each.name not in _FOR_EACH_TASK]
    return _try_resources(readable) or _try_resources(for_the_job) or resources.read(Options([]))


def _try_resources(given: list[GivenOption]) -> Resources | None:
    try:
        return resources.read(Options(given))
    except InvalidRequest:
        return None
