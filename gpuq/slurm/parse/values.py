"""The values of Slurm's options. A ValueError says how to write one, and the caller adds where it stood."""

import itertools
import math
import re
import signal
import time
from dataclasses import dataclass
from datetime import date

from gpuq.base import moments, signal_names
from gpuq.base.units import MAX_SECONDS
from gpuq.errors import InvalidRequest
from gpuq.wire.requests import MAX_PRIORITY, MAX_RUNS

MAX_COUNT = 100_000
_N = "[0-9]{1,10}"


def count(text: str, least: int = 1) -> int:
    if not re.fullmatch(_N, text) or not least <= int(text) <= MAX_COUNT:
        raise ValueError(f"write a whole number from {least} to {MAX_COUNT:,}")
    return int(text)


def min_nodes(text: str) -> int:
    low, dash, high = text.partition("-")
    if dash and count(high) < count(low):
        raise ValueError("write the smaller number first")
    return count(low)


def nice(text: str) -> int:
    if text and not (re.fullmatch(f"[-+]?{_N}", text) and abs(int(text)) <= MAX_PRIORITY):
        raise ValueError("write a whole number, such as 100")
    return int(text or 100)


def time_limit(text: str) -> int | None:
    """Reads --time as seconds, rounded up to a minute. None is no limit."""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return None
    match = re.fullmatch(rf"(?:({_N})-)?({_N}(?::{_N}){{0,2}})", text)
    if not match:
        raise ValueError("write MINUTES, MM:SS, HH:MM:SS, DAYS-HH, DAYS-HH:MM or DAYS-HH:MM:SS")
    parts = list(map(int, match[2].split(":")))
    sizes = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    total = int(match[1] or 0) * 86400 + sum(part * size for part, size in zip(parts, sizes, strict=False))
    if total > MAX_SECONDS:
        raise ValueError("it is over ten years: write 0 for no limit")
    return math.ceil(total / 60) * 60 or None


def mebibytes(text: str) -> int:
    match = re.fullmatch(rf"({_N}(?:\.{_N})?)(?:([KMGT])(?:I?B)?)?", text.upper())
    if not match:
        raise ValueError("write a size such as 4000M or 16G")
    return math.ceil(float(match[1]) * {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}[match[2] or "M"])


def appends(text: str) -> bool:
    if not text or not ("append".startswith(text.lower()) or "truncate".startswith(text.lower())):
        raise ValueError("write append or truncate")
    return text[0] in "aA"


@dataclass(frozen=True)
class Array:
    indices: list[int]
    limit: int | None = None

    @property
    def step(self) -> int:
        gaps = {after - before for before, after in itertools.pairwise(self.indices)}
        return gaps.pop() if len(gaps) == 1 else 1


def array(text: str) -> Array:
    listed, percent, limit = text.replace("[", "").replace("]", "").partition("%")
    indices: set[int] = set()
    for item in listed.split(","):
        match = re.fullmatch(f"({_N})(?:-({_N})(?::({_N}))?)?", item)
        if not match or int(match[1]) > int(match[2] or match[1]) or not int(match[3] or 1):
            raise ValueError("write indices such as 0-15, 1,3,7 or 0-15:4, and %2 after them to run two at once")
        span = range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
        indices.update(span[: MAX_RUNS + 1])
        if len(indices) > MAX_RUNS:
            raise ValueError(f"an array has {MAX_RUNS:,} tasks at most")
    return Array(sorted(indices), count(limit, 0) or None if percent else None)


def signal_number(text: str) -> int:
    if re.fullmatch(_N, text) and int(text) in signal.valid_signals():
        return int(text)
    if found := signal_names.find(text):
        return int(found)
    raise ValueError(f"{text[:40]!r} is not a signal: write a name such as USR1, or a number")


@dataclass(frozen=True)
class TimeLimitSignal:
    """The signal that --signal sends ahead of the time limit."""

    signal: int
    before_s: int
    to_script: bool


def begin(text: str) -> str:
    """Rewrites --begin for gpuq's own. Slurm also has dates that begin with the month: MM/DD/YY, MM.DD and MMDDYY."""
    if dated := re.fullmatch(r"([0-9]{2})[/.]?([0-9]{2})(?:[/.]?([0-9]{2}))?(?:[-T]([0-9:]+))?", text):
        today, day = date.today(), (int(dated[1]), int(dated[2]))
        year = 2000 + int(dated[3]) if dated[3] else today.year + (1 if day < (today.month, today.day) else 0)
        text = f"{year}-{dated[1]}-{dated[2]}T{dated[4] or '00:00'}"
    try:
        moments.read(text, time.time())
    except InvalidRequest as error:
        raise ValueError(str(error)) from None
    return text


def time_limit_signal(text: str) -> TimeLimitSignal:
    match = re.fullmatch(r"(?:([BR]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", text, re.IGNORECASE)
    if not match:
        raise ValueError("write SIGNAL@SECONDS, such as USR1@90, with B: before it to signal the script itself")
    return TimeLimitSignal(signal_number(match[2]), int(match[3] or 60), "B" in (match[1] or "").upper())


@dataclass(frozen=True)
class Resource:
    count: int
    type: str | None = None


def gpus(text: str) -> Resource:
    """Reads `2`, `a100:2` or `a100`."""
    kind, colon, number = text.rpartition(":")
    if not colon and re.search("[A-Za-z]", text):
        kind, number = text, "1"
    if not re.fullmatch(_N, number) or (colon and not kind) or re.search("[:,=$]", kind) or len(kind) > 100:
        raise ValueError("write a count, or one type and a count, such as a100:2")
    return Resource(count(number, 0), kind or None)


def gres(text: str) -> dict[str, Resource | None]:
    """Reads --gres, by name. What is not a GPU or a share of one is a site's own, and stands as None."""
    found: dict[str, Resource | None] = {}
    for item in [] if text.lower() in ("", "none") else filter(None, text.split(",")):
        name, colon, rest = re.sub("^gres[:/]", "", item).partition(":")
        if name.lower() in ("gpu", "shard", "mps"):
            if name.lower() in found:
                raise ValueError("a job's GPUs are all of one type: name one")
            found[name.lower()] = gpus(rest) if colon else Resource(1)
        elif re.fullmatch(r"[A-Za-z][\w.-]*", name) and not re.fullmatch(r"gpu(s|[0-9]+)", name.lower()):
            found[name] = None
        else:
            raise ValueError("write gpu:COUNT or gpu:TYPE:COUNT")
    return found


def binding(text: str) -> str | None:
    """Reads --gpu-bind. The kinds that depend on CPUs give None, as CPUs are not bound."""
    kind, _, rest = text.lower().removeprefix("verbose").removeprefix(",").partition(":")
    if kind in ("single", "per_task"):
        return f"{kind}:{count(rest)}"
    if kind == "map_gpu":
        return f"{kind}:{','.join(map(str, _gpu_map(rest)))}"
    if kind not in ("", "none", "closest", "mask_gpu"):
        raise ValueError("write single:N, per_task:N, map_gpu:LIST or none")
    return kind if kind == "none" else None


def _gpu_map(text: str) -> list[int]:
    """Expands `0*2,1` to 0,0,1."""
    gpus: list[int] = []
    for gpu, star, times in (item.partition("*") for item in text.split(",")):
        gpus += [count(gpu, 0)] * (count(times) if star else 1)
        if len(gpus) > MAX_COUNT:
            raise ValueError(f"it maps more than {MAX_COUNT:,} tasks")
    return gpus


@dataclass(frozen=True)
class Export:
    everything: bool
    names: dict[str, str | None]  # None takes the submitter's value


def export(text: str) -> Export:
    everything, names = False, dict[str, str | None]()
    for item in re.findall(r"""(?:'[^']*'|"[^"]*"|[^,])+""", text):
        name, equals, value = item.partition("=")
        if item.upper() in ("ALL", "NONE", "NIL"):
            everything = item.upper() == "ALL"
        elif not re.fullmatch(r"[^\s=]+", name):
            raise ValueError("write ALL, NONE, or NAME and NAME=VALUE separated by commas")
        else:
            names[name] = re.sub(r"""^(['"])(.*)\1$""", r"\2", value) if equals else None
    return Export(everything or not text, names)


@dataclass(frozen=True)
class JobDependency:
    kind: str
    jobs: list[str]


def dependencies(text: str) -> list[JobDependency]:
    if "?" in text:
        raise ValueError("gpuq can wait for all of several jobs, but not for any one: use commas in place of ?")
    found: list[JobDependency] = []
    for item in filter(None, text.lower().split(",")):
        kind, *jobs = item.split(":") if item[0].isalpha() else ["afterany", *item.split(":")]
        if len(jobs) == 1 and item == jobs[0] and found and found[-1].jobs:
            kind = found[-1].kind
        are_ids = jobs and all(re.fullmatch(rf"{_N}(_({_N}|\*))?", job) for job in jobs)
        if item != "singleton" and not (are_ids and re.fullmatch("after(ok|any|notok|corr)?", kind)):
            raise ValueError("write afterok:ID, afterany:ID, afternotok:ID or singleton")
        found.append(JobDependency(kind, jobs))
    return found


def split_list(text: str) -> list[str]:
    """Splits at commas and spaces, but not within brackets."""
    return re.findall(r"(?:\[[^\]]*\]|[^,\s])+", text)


def hostnames(text: str) -> list[str]:
    """Expands `node[01-03,7],other`."""
    hosts: list[str] = []
    for item in split_list(text):
        pieces = [_numbers(each) if at % 2 else [each] for at, each in enumerate(re.split(r"\[([^\]]*)\]", item))]
        if item.count("[") != item.count("]") or len(hosts) + math.prod(map(len, pieces)) > MAX_COUNT:
            raise ValueError(f"write up to {MAX_COUNT:,} names such as node[1-3,7]")
        hosts += map("".join, itertools.product(*pieces))
    return hosts


def _numbers(text: str) -> list[str]:
    spans = (item.partition("-") for item in text.split(","))
    return [f"{n:0{len(low)}}" for low, _, high in spans for n in range(count(low, 0), count(high or low, 0) + 1)]
