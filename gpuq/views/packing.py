"""What has been found about sharing GPUs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SweepPacking:
    """How many of a sweep's runs share a GPU, and what that gains."""

    sweep: int
    per_gpu: int | None = None
    packing_gain: float | None = None  # a GPU's pace with that number, over its pace with one run
    packing: str | None = None  # the same in words, or the advice to try `--per-gpu auto`
