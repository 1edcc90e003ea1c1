"""What has been found about sharing a GPU among the runs of one sweep."""

from dataclasses import dataclass, field

from gpuq.model.gpu import StoredGpu

# With fewer runs, none is left to gain from what the first have shown.
LEAST_PACKED_RUNS = 3


@dataclass(frozen=True)
class Choice:
    """For one kind of GPU. A *crowd* is the number of runs that work on one GPU."""

    limit: int = 1  # the crowd to have now, which may be a trial
    best: int = 1  # the best that was measured
    gain: float | None = None  # of the best; None until two crowds have been compared
    losing: int | None = None  # the least crowd above the limit that was measured to lose


@dataclass(frozen=True)
class Needs:
    """What one of its runs was measured to use: cores on average, and memory at most."""

    cores: float = 0
    host_mib: int = 0
    # Set if NVML tells no run's own memory: the GPU's used memory over its runs, or 0 if that is not known either.
    gpu_mib: int | None = None


@dataclass(frozen=True)
class Packing:
    choices: dict[str, Choice] = field(default_factory=dict)  # by kind of GPU
    needs: Needs = Needs()
    usable_mib: dict[str, int] = field(default_factory=dict)  # by host: what is available, and what its runs have

    def on(self, gpu: StoredGpu) -> Choice:
        return self.choices.get(kind_of(gpu)) or Choice()

    @property
    def summary(self) -> Choice:
        """That of the kind of GPU which gains most."""
        return max(self.choices.values(), key=lambda choice: choice.gain or 0, default=Choice())


def kind_of(gpu: StoredGpu) -> str:
    return f"{gpu.hardware.name or 'GPU'}{' with MPS' if gpu.worker.mps_directory else ''}"
