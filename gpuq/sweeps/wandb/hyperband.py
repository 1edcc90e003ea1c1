"""The rungs of a sweep file's `early_terminate`."""

from collections.abc import Iterator

from gpuq.sweeps.wandb.config import Hyperband
from gpuq.wire.requests import MAX_RUNGS, MAX_STEPS


def steps_of(hyperband: Hyperband) -> int:
    """How many reports a whole run makes. Without `max_iter` the file does not say, and this is a guess."""
    return min(MAX_STEPS, max(2, hyperband.max_iter or 10 * (hyperband.min_iter or 1)))


def rungs_of(hyperband: Hyperband) -> list[int]:
    """The reports at which runs are judged. Weights & Biases counts from 0, so its band 3 is the fourth report."""
    least, most = hyperband.min_iter or 1, hyperband.max_iter or MAX_STEPS
    bands = [band for band in _bands_below_max(hyperband) if band >= least] or _bands_from_min(hyperband)
    return sorted({int(band) + 1 for band in bands if band + 1 < min(most, MAX_STEPS)})


def _bands_below_max(hyperband: Hyperband) -> Iterator[float]:
    """Divides `max_iter` by `eta`, `s` times. With neither `s` nor `min_iter`, it goes down to 1."""
    band = float(hyperband.max_iter or 0)
    for _ in range(min(hyperband.s or (0 if hyperband.min_iter else MAX_RUNGS), MAX_RUNGS)):
        band /= hyperband.eta
        yield band


def _bands_from_min(hyperband: Hyperband) -> Iterator[float]:
    band = float(hyperband.min_iter or 1)
    for _ in range(MAX_RUNGS):
        yield band
        band *= hyperband.eta
