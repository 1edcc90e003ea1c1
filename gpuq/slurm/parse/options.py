"""The options of sbatch, srun and salloc, read as Slurm's getopt reads them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from gpuq.base.text import some
from gpuq.errors import InvalidRequest

T = TypeVar("T")

# `name=` needs a value, `name?` may have one attached, and `/x` is its letter. Options that gpuq ignores are
# listed too, since they decide what an abbreviation means and whether the next word is a value.
_COMMON_OPTIONS = """
    account=/A acctg-freq= bb= bbf= begin=/b chdir=/D cluster-constraint= clusters=/M comment= constraint=/C
    container= contiguous core-spec=/S cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task=/c deadline=
    delay-boot= dependency=/d distribution=/m exclude=/x exclusive? extra= extra-node-info=/B gid= gpu-bind=
    gpu-freq= gpus=/G gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= help/h hint= hold/H
    job-name=/J licenses=/L mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus=
    network= nice? no-kill?/k nodefile=/F nodelist=/w nodes=/N ntasks=/n ntasks-per-core= ntasks-per-gpu=
    ntasks-per-node= ntasks-per-socket= overcommit/O oversubscribe/s partition=/p power= prefer= priority=
    profile= qos=/q quiet/Q reboot reservation= signal= sockets-per-node= spread-job switches= thread-spec=
    threads-per-core= time=/t time-min= tmp= tres-per-task= uid= use-min-nodes verbose/v version/V wckey=
"""
_STREAM_OPTIONS = "error=/e export= input=/i open-mode= output=/o propagate? test-only"
_OPTIONS_BY_COMMAND = {
    "sbatch": f"""{_STREAM_OPTIONS} array=/a batch= explain export-file= get-user-env? ignore-pbs kill-on-invalid-dep=
        no-requeue parsable requeue wait/W wait-all-nodes= wrap=""",
    "srun": f"""{_STREAM_OPTIONS} accel-bind= bcast? cpu-bind= disable-status/X epilog= exact immediate?/I jobid=
        kill-on-bad-exit?/K label/l mpi= multi-prog overlap preserve-env/E prolog= pty? quit-on-interrupt
        relative=/r resv-ports? slurmd-debug= task-epilog= task-prolog= unbuffered/u wait=/W whole x11?""",
    "salloc": "bell get-user-env? immediate?/I kill-command?/K no-bell no-shell wait-all-nodes= x11?",
}
_ALIASES = {
    "tasks": "ntasks",
    "tasks-per-node": "ntasks-per-node",
    "workdir": "chdir",
    "cluster": "clusters",
    "cpu_bind": "cpu-bind",
    "usage": "help",
}
_WITH_A_VARIABLE = """
    account constraint cpus-per-gpu error exclusive export gpu-bind gpus gpus-per-node gpus-per-task gres input job-name
    mem-per-cpu mem-per-gpu no-requeue open-mode output partition qos requeue reservation signal wait wckey
"""
_VARIABLES = {
    "ARRAY_INX": "array",
    "MEM_PER_NODE": "mem",
    "TIMELIMIT": "time",
    **{name.upper().replace("-", "_"): name for name in _WITH_A_VARIABLE.split()},
}


@dataclass(frozen=True)
class GivenOption:
    """An option, and the place to name if it is wrong. An option with no value has an empty one."""

    name: str
    value: str
    where: str

    def refusal(self, problem: object) -> InvalidRequest:
        spelled = f"--{self.name}={self.value[:60]}" if self.value else f"--{self.name}"
        return InvalidRequest(f"{self.where}: {spelled}: {problem}")


class Options:
    """The last of each option, in the order given. It notes which were read: the others are the ignored ones."""

    def __init__(self, given: Iterable[GivenOption]) -> None:
        self.given: dict[str, GivenOption] = {}
        self._read: set[str] = set()
        for each in given:
            self.given.pop(each.name, None)
            self.given[each.name] = each

    def peek(self, name: str, parse: Callable[[str], T]) -> T | None:
        if name not in self.given:
            return None
        try:
            return parse(self.given[name].value)
        except ValueError as error:
            raise self.given[name].refusal(error) from None

    def read(self, name: str, parse: Callable[[str], T]) -> T | None:
        self._read.add(name)
        return self.peek(name, parse)

    def text(self, name: str) -> str | None:
        return self.read(name, str) or None

    def flag(self, name: str) -> bool:
        return self.read(name, str) is not None

    def refuse(self, name: str, why: str) -> None:
        if name in self.given:
            raise self.given[name].refusal(why)

    @property
    def unread(self) -> list[str]:
        return [name for name in self.given if name not in self._read]


class Grammar:
    def __init__(self, command: str) -> None:
        entries = re.findall(r"([\w-]+)([=?]?)(?:/(\w))?", f"{_COMMON_OPTIONS} {_OPTIONS_BY_COMMAND[command]}")
        self.kinds: dict[str, str] = {name: kind for name, kind, _ in entries}
        self._letters = {letter: name for name, _, letter in entries if letter}
        self._names = {name: name for name in self.kinds}
        self._names |= {old: name for old, name in _ALIASES.items() if name in self.kinds}

    def parse(
        self, words: list[str], where: str = "the command line", *, is_directive: bool = False
    ) -> tuple[list[GivenOption], list[str]]:
        """Returns the options up to the first word that is none, and the words from there on."""
        found, rest = [], words[::-1]
        while rest and rest[-1].startswith("-") and rest[-1] != "-":
            word = rest.pop()
            if word == "--":
                break
            for name, value in self._long(word, where) if word.startswith("--") else self._short(word, where):
                if value is None and self.kinds.get(name) == "=":
                    if not rest:
                        raise InvalidRequest(f"{where}: --{name} needs a value: write --{name}=VALUE")
                    value = rest.pop()
                elif value is None and name not in self.kinds and is_directive and rest and rest[-1][:1] != "-":
                    value = rest.pop()  # a site's own option, whose value this must be
                found.append(GivenOption(name, value or "", where))
        return found, rest[::-1]

    def _long(self, word: str, where: str) -> list[tuple[str, str | None]]:
        typed, equals, value = word[2:].partition("=")
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", typed):
            raise InvalidRequest(f"{where}: {word[:60]!r} is not an option: write --name=VALUE")
        meant = {name for spelling, name in self._names.items() if spelling.startswith(typed)}
        if typed not in self._names and len(meant) > 1:
            choices = some(f"--{name}" for name in sorted(meant))
            raise InvalidRequest(f"{where}: --{typed} is ambiguous: write one of {choices}")
        name = self._names.get(typed) or next(iter(meant), typed)
        if equals and self.kinds.get(name) == "":
            raise InvalidRequest(f"{where}: --{name} takes no value: remove ={value[:60]}")
        return [(name, value if equals else None)]

    def _short(self, word: str, where: str) -> list[tuple[str, str | None]]:
        typed = word[1:].partition("=")[0]
        if typed in self.kinds:
            raise InvalidRequest(f"{where}: -{typed} needs two dashes: write --{typed}")
        found: list[tuple[str, str | None]] = []
        for end, letter in enumerate(word[1:], 2):
            if not (name := self._letters.get(letter)):
                raise InvalidRequest(f"{where}: -{letter} is not an option: a long one begins with two dashes")
            if self.kinds[name]:
                return [*found, (name, word[end:] or None)]
            found.append((name, None))
        return found


def from_variables(environment: Mapping[str, str]) -> list[GivenOption]:
    found = ((name, f"SBATCH_{suffix}") for suffix, name in _VARIABLES.items())
    given = [
        GivenOption(name, environment[variable], variable) for name, variable in found if environment.get(variable)
    ]
    switches = ("wait", "requeue", "no-requeue")
    return [each for each in given if each.name not in switches or each.value.lower() not in ("0", "no")]
