"""The names of a job's output files, and opening them."""

import os
import re
from dataclasses import dataclass

NO_ARRAY_TASK = 4294967294  # what Slurm writes for %a outside an array


def default_output(*, is_array: bool) -> str:
    return "slurm-%A_%a.out" if is_array else "slurm-%j.out"


@dataclass(frozen=True)
class JobIdentity:
    """What the codes of a file name stand for. A job that waits has no host yet."""

    id: int
    name: str
    user: str
    host: str | None
    array_id: int | None = None
    array_task: int | None = None

    def path(self, pattern: str, cwd: str, step: int | None = None, task: int = 0) -> str:
        codes: dict[str, str | int | None] = {
            "%": "%",
            "A": self.array_id or self.id,
            "a": NO_ARRAY_TASK if self.array_task is None else self.array_task,
            "J": self.id if step is None else f"{self.id}.{step}",
            "j": self.id,
            "N": self.host and self.host.partition(".")[0],
            "n": 0,
            "s": "batch" if step is None else step,
            "t": task,
            "u": self.user,
            "x": self.name,
        }

        def fill(match: re.Match[str]) -> str:
            value = codes.get(match[2])
            if isinstance(value, int):
                return str(value).zfill(min(int(match[1] or 0), 10))
            return match[0] if value is None else value

        name = pattern.replace("\\", "") if "\\" in pattern else re.sub(r"%([0-9]{0,9})(.)", fill, pattern)
        return os.devnull if pattern.lower() == "none" else os.path.join(cwd, name)


def has_job_id(pattern: str) -> bool:
    """Whether the name is one that no other job of this queue has."""
    codes = set() if "\\" in pattern else set(re.findall(r"%[0-9]{0,9}(.)", pattern))
    return "j" in codes or "J" in codes or {"A", "a"} <= codes


def open_output(path: str, *, append: bool) -> int:
    """Opens a file so that writes always go to its end: tasks which share it must not write over each other."""
    if not os.path.lexists(os.path.dirname(path)):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    keeps = append or path in ("/dev/stdout", "/dev/stderr")
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if keeps else os.O_TRUNC), 0o666)
