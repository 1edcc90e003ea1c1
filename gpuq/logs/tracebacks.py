"""The errors at the end of a log, and which of them brought the run down."""

import enum
import re
from dataclasses import dataclass, field

# An error that is followed by more ordinary output than this is taken to be one that the program survived.
MAX_LINES_AFTER = 30
# Other ranks go on printing until their launcher has noticed, and has stopped them.
MAX_LINES_BEFORE_RELAYED = 100
MAX_LINE = 2000

# What torchrun, vLLM, Ray, mpirun and `srun -l` put before each line of a process.
_PROCESS = re.compile(
    r"(?:\[(?:rank|default)\d+\]: ?|\([^()]{0,80}pid=\d+[^()]{0,80}\) |\[\d+,\d+\]<std\w+>:| *\d+: )*"
)
_VLLM_LOGGER = re.compile(r"(?:ERROR|CRITICAL) \d\d-\d\d [\d:.]+ \[?[\w./]+:\d+\] ?")
_EXCEPTION = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt|Exit|Fault|Timeout)(?:\(\w+\))?(?::.*)?")
_AFTER_FRAMES = re.compile(r"(?:\w+\.)*[A-Z][a-z]\w*(?::.*)?")
_CPP_EXCEPTION = re.compile(r"what\(\): +(.*)")
_TRACEBACK = "Traceback (most recent call last)"
_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_IGNORED = ("Exception ignored ", "Error in atexit.")
_THREAD = "Exception in thread "
# Stack frames, the boxes that rich draws around them, and wandb's summary.
_NOT_OUTPUT = (" ", "\t", "frame #", "│", "╭", "╰", "wandb:")
_RELAYED = re.compile(
    "|".join(
        [
            r"ChildFailedError|SignalException|ProcessExitedException|ProcessRaisedException",  # torchrun, spawn
            r"CalledProcessError|BrokenProcessPool",  # accelerate, and Python's own
            r"EngineDeadError|Engine (?:core initialization|process) failed|WorkerProc initialization failed",  # vLLM
            r"RayActorError|ActorDiedError",
            r"DataLoader worker \(pid|Pin memory thread exited",
            r"gloo.*Connection (?:closed|reset) by peer|DistNetworkError",
            r"NCCL communicator was aborted|remote process exited|collective operation timeout",
        ]
    )
)


class Kind(enum.IntEnum):
    """What an error means for the run. Of errors that come together, those of an earlier kind say more."""

    FATAL = enum.auto()
    SECONDARY = enum.auto()  # of another thread, or a script's bare "Error: ...", which often follow a fatal one
    RELAYED = enum.auto()  # a launcher or a peer says that some other process has failed
    IGNORED = enum.auto()  # by Python itself, as it shuts down


@dataclass
class Error:
    headline: str
    kind: Kind
    process: str
    position: int  # how many lines of ordinary output came before it
    message: list[str] = field(default_factory=list)  # the headline, and what its process wrote next
    cause: "Error | None" = None  # the one that was being handled

    def chain(self) -> list["Error"]:
        """The chained exceptions, from the first to this one."""
        errors = [self]
        while errors[-1].cause:
            errors.append(errors[-1].cause)
        return errors[::-1]


@dataclass
class _Process:
    """How far one process has got with printing an error."""

    next_kind: Kind = Kind.FATAL
    next_cause: Error | None = None
    last: Error | None = None
    is_in_traceback: bool = False
    is_at_source: bool = False


class LogEnd:
    """The errors and the output in the last lines of a log."""

    def __init__(self, lines: list[str]) -> None:
        self._errors: list[Error] = []
        self._processes: dict[str, _Process] = {}
        self._position = 0
        self._output: list[tuple[int, str]] = []
        for line in lines:
            self._read(line[:MAX_LINE].rstrip())

    def first_error(self) -> Error | None:
        """The error that brought the run down: the last error of the first process to die."""
        errors = self._final_errors()
        if not errors:
            return None
        kind = min(error.kind for error in errors)
        alike = [error for error in errors if error.kind is kind]
        if kind is not Kind.FATAL:
            return alike[0]
        last_of_each = {error.process: error for error in alike}
        return next(error for error in alike if error is last_of_each[error.process])

    def last_output(self) -> list[str]:
        """The last lines of output, without source code and the errors that Python ignored."""
        return [text for position, text in self._output if self._position - position <= MAX_LINES_AFTER]

    def _final_errors(self) -> list[Error]:
        """The errors that follow closely on one another up to the end."""
        found: list[Error] = []
        position, most = self._position, MAX_LINES_AFTER
        for error in reversed(self._errors):
            if position - error.position > most:
                break
            position = error.position
            most = MAX_LINES_BEFORE_RELAYED if error.kind is Kind.RELAYED else MAX_LINES_AFTER
            if error.kind is not Kind.IGNORED:
                found.append(error)
        return found[::-1]

    def _read(self, line: str) -> None:
        prefix = _PROCESS.match(line)
        name = prefix[0] if prefix else ""
        line = _VLLM_LOGGER.sub("", line.removeprefix(name), count=1)
        name, text = name.strip(), line.strip()
        process = self._processes.setdefault(name, _Process())
        is_source = process.is_at_source and line.startswith(" ")
        process.is_at_source = text.startswith('File "')
        if not text or is_source or process.is_at_source:
            return
        if text.startswith(_CHAIN):
            process.next_cause = next((error for error in reversed(self._errors) if error.process == name), None)
        elif any(marker in text for marker in _IGNORED):
            process.next_kind = Kind.IGNORED
        elif _THREAD in text:
            process.next_kind = Kind.SECONDARY
        elif _TRACEBACK in text:
            process.is_in_traceback, process.last = True, None
        elif not self._read_error(name, process, line):
            self._read_output(process, line)

    def _read_error(self, name: str, process: _Process, line: str) -> bool:
        """Notes the error that the line begins, and returns whether it begins one."""
        text, kind = line.strip(), process.next_kind
        if cpp := _CPP_EXCEPTION.fullmatch(text):
            text, kind = cpp[1], Kind.SECONDARY
        elif not _EXCEPTION.fullmatch(text) and not (process.is_in_traceback and _AFTER_FRAMES.fullmatch(line)):
            return False
        if text.startswith("Error") and not process.is_in_traceback:
            kind = max(kind, Kind.SECONDARY)
        if process.next_cause and process.next_cause.kind in (Kind.SECONDARY, Kind.IGNORED):
            kind = max(kind, process.next_cause.kind)
        if _RELAYED.search(text):
            kind = max(kind, Kind.RELAYED)
        error = Error(text, kind, name, self._position, [text], process.next_cause)
        self._errors.append(error)
        self._processes[name] = _Process(last=error)
        if kind is not Kind.IGNORED:
            self._output.append((self._position, text))
        return True

    def _read_output(self, process: _Process, line: str) -> None:
        is_indented = line.startswith(_NOT_OUTPUT)
        if process.is_in_traceback and is_indented:
            return
        if not is_indented:
            self._position += 1
        self._output.append((self._position, line.strip()))
        if process.last:
            process.last.message.append(line.strip())
