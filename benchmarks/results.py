"""Figures, their targets, and how both are printed."""

import os
import platform
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Target:
    """A bound on the first figure of a row, or on its ratio to the figure named by `of`."""

    bound: float
    of: str | None = None
    is_floor: bool = False
    is_long_term: bool = False


@dataclass(frozen=True)
class Row:
    title: str
    figures: dict[str, float]
    targets: list[Target] = field(default_factory=list)

    def value(self, target: Target) -> float | None:
        own = next(iter(self.figures.values()))
        if target.of is None:
            return own
        return own / self.figures[target.of] if target.of in self.figures else None

    def is_met(self, target: Target) -> bool | None:
        value = self.value(target)
        return None if value is None else value >= target.bound if target.is_floor else value <= target.bound

    def __str__(self) -> str:
        figures = "   ".join(f"{name} {_number(figure)}" for name, figure in self.figures.items())
        return "\n".join([self.title, f"  {figures}", *map(self._verdict, self.targets)])

    def _verdict(self, target: Target) -> str:
        value = self.value(target)
        if value is None:
            return f"  {'-':8}{target.of} is not installed"
        word = "met" if self.is_met(target) else "not yet" if target.is_long_term else "MISSED"
        found = f"{value:.2f} times {target.of}" if target.of else _number(value)
        kind = "long-term goal" if target.is_long_term else "target"
        return f"  {word:8}{found} ({kind}: at {'least' if target.is_floor else 'most'} {target.bound:,g})"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    scratch = Path(tempfile.gettempdir()).resolve()
    mounts = [each for each in psutil.disk_partitions(all=True) if scratch.is_relative_to(each.mountpoint)]
    disk = max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {disk} in {scratch}, Linux {platform.release()}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
    )
