"""What a run's owner is told about its metrics."""

import shlex

from gpuq.base.text import some
from gpuq.model import Score, StoredRun
from gpuq.views import State

STILL_READING = "its metrics are still being read"


def warnings_of(run: StoredRun) -> list[str]:
    metrics, ranking = run.metrics, run.submission.options.ranking
    if metrics and ((metrics.is_behind and not run.lease) or (ranking and not run.score)):
        return [STILL_READING]
    found = list(metrics.left_out) if metrics else []
    score = run.score or (ranking and Score(ranking.name))
    if score and score.metric:
        return found + _about_the_curve(score)
    if score and score.candidates:
        return [*found, ambiguous(score.name, score.candidates, _set_command(run, score))]
    # A run that fails before it reports anything says nothing about the metric's name.
    if score and (run.state is State.COMPLETED or (metrics and run.state is State.FAILED)):
        return [*found, _never_reported(score.name, list(metrics.latest) if metrics else [])]
    return found


def ambiguous(name: str, candidates: tuple[str, ...], command: str) -> str:
    choices = some(map(shlex.quote, candidates), 12)
    return f"{name!r} could be any of {choices}, so nothing is ranked or stopped by it. Choose with `{command}`"


def _about_the_curve(score: Score) -> list[str]:
    found = []
    if others := [name for name in score.candidates if name != score.metric]:
        found.append(f"{score.name!r} is taken to mean {score.metric!r}, and not {some(others, 6)}")
    if score.are_folds_inferred:
        found.append(f"its {score.metric!r} starts over, so it is ranked by the mean of {score.folds} folds")
    return found


def _set_command(run: StoredRun, score: Score) -> str:
    runs = f"--sweep {run.sweep}" if run.sweep else str(run.id)
    return f"gpuq set {runs} --{'maximize' if score.maximize else 'minimize'} NAME"


def _never_reported(name: str, reported: list[str]) -> str:
    if not reported:
        return f"it never reported {name!r}, nor any other metric: print a line such as `{name}=0.5`"
    import difflib  # workers use this package too, and are spared its memory

    meant = difflib.get_close_matches(name, reported, 1)
    hint = f". Was {meant[0]!r} meant?" if meant else ""
    return f"it never reported {name!r}, but did report {some(sorted(reported), 12)}{hint}"
