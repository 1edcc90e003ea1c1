"""What a user may ask for. These classes are the HTTP bodies and the Python client's arguments alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gpuq.base import process_limits, units
from gpuq.base.text import byte_length
from gpuq.errors import InvalidRequest
from gpuq.options.common import CommonOptions
from gpuq.options.declaration import Changeable, Flag, declarations, option
from gpuq.wire import notices, stopping
from gpuq.wire.body import Body, Number, Whole, check_argument, check_lengths, check_text

MAX_RUNS = 100_000
MAX_PARENTS = 10_000
MAX_PARENT_SWEEPS = 100
MAX_GLOBS = 20
MAX_PER_GPU = 1024
MAX_STEPS = 10**9
MAX_RUNGS = 100
RUN_DIRS = "gpuq-runs"  # where a run has its own directory, unless it names another
MAX_COMMAND_BYTES = 2**20
MAX_SCRIPT_BYTES = 4 * 2**20
MAX_COMMENT = 1024
MAX_PRIORITY = 2**31
MAX_SEED = 2**53
MAX_SWEEP_FILE = 2**18

Value = str | bool | int | float
Search = Literal["random", "tpe"]


@dataclass(frozen=True, eq=False, repr=False)
class Source(Body):
    """The state of the code at submit. The CLI and the Python client fill this in."""

    root: str
    digest: str
    commit: str | None = None
    dirty: bool | None = None
    archive: str | None = option(None, "The snapshot: a gzipped tar file in base64")
    import_paths: tuple[str, ...] = option((), "Directories of the snapshot to put on PYTHONPATH")
    warnings: tuple[str, ...] = option((), "What the snapshot could not freeze", max_length=20)


@dataclass(frozen=True, eq=False, repr=False)
class SlurmJob(Body):
    """What makes a run a job of the Slurm dialect. `gpuq sbatch`, `srun` and `salloc` fill this in."""

    script: str | None = option(None, "Runs in place of the command's first word", longest=MAX_SCRIPT_BYTES)
    tasks: int = option(1, "How many tasks srun starts", between=(1, MAX_RUNS))
    cpus: int = option(1, "Reported to the job, and not enforced", between=(1, MAX_RUNS))
    gpu_bind: str | None = option(
        None,
        "Which GPUs each task sees",
        pattern=r"^(none|(single|per_task):[1-9][0-9]{0,5}|map_gpu:[0-9]+(,[0-9]+)*)$",
    )
    input: str | None = option(None, "A file name, with Slurm's % codes", longest=4096)
    output: str | None = option(None, "Likewise", longest=4096)
    error: str | None = option(None, "Likewise. Default: output", longest=4096)
    append: bool = option(False, "Keep what output and error hold")
    truncate: bool = option(False, "Empty them even where they hold an earlier attempt's output")
    signal: int | None = option(None, "Sent to the tasks ahead of the time limit", between=(1, 64))
    signal_before_s: int = option(60, "How far ahead", between=(0, 99_999))
    signal_script: bool = option(False, "Send it to the script instead")
    requeue: bool | None = option(None, "True: also after a lost attempt. False: never", strict=True)
    comment: str | None = option(None, "For squeue's %k", longest=MAX_COMMENT)


def _read_gpu_names(on: Iterable[str | int]) -> list[str]:
    names = on.split(",") if isinstance(on, str) else map(str, on)
    return sorted({name.strip() for name in names} - {""})


def _read_vram(vram: str | int) -> int | None:
    return None if str(vram).lower() == "auto" else units.mebibytes(vram)


def _read_per_gpu(per_gpu: str | int) -> int | None:
    text = str(per_gpu).lower()
    if text != "auto" and not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_PER_GPU):
        raise InvalidRequest(f"per_gpu must be auto, or a whole number from 1 to {MAX_PER_GPU}")
    return None if text == "auto" else int(text)


def _read_sweep_ids(sweeps: int | list[int]) -> list[int]:
    ids = sorted({sweeps} if isinstance(sweeps, int) else set(sweeps))
    if len(ids) > MAX_PARENT_SWEEPS or not all(0 < each <= units.MAX_ID for each in ids):
        raise InvalidRequest(f"after_sweep takes the ids of up to {MAX_PARENT_SWEEPS} sweeps")
    return ids


def _read_globs(given: str | list[str]) -> list[str]:
    globs = [given] if isinstance(given, str) else given
    if len(globs) > MAX_GLOBS or not all(0 < len(glob) <= 4096 for glob in globs):
        raise InvalidRequest(f"metrics_from takes up to {MAX_GLOBS} globs, each of 1 to 4,096 characters")
    return globs


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RunSpec(CommonOptions, Body):
    """One run."""

    # These are stored in another form than they are given, or not among a run's options.
    time: str | Number | None = option(
        None,
        "Time limit: 90s, 2h or 1-12:00:00.",
        Flag("Most used", "TIME", in_shell=True),
        api_help="Time limit of an attempt: 90s, 2h, or a number of seconds.",
        read=units.seconds,
        stored_as="time_s",
        changeable=Changeable.UNENDED,
        set_help="The time limit, or unlimited. Also of a running run.",
    )
    skip_done: bool = option(False, "Leave out runs that have completed, run or wait.", Flag("Sweeps"))
    metrics_from: list[str] | str = option(
        list, "Also read these TensorBoard or CSV files.", Flag("Results", "GLOB", "repeats"), read=_read_globs
    )
    env: dict[str, str] = option(
        dict,
        "Set a variable.",
        Flag("What it runs in", "K=V", "pairs"),
        api_help="Variables for the run. No reply shows their values.",
    )
    on: list[str | Whole] | str = option(
        list,
        "Only these GPUs may serve, by index or UUID.",
        Flag("Where", "0,2", "list", in_shell=True),
        read=_read_gpu_names,
        changeable=Changeable.WAITING,
    )
    per_gpu: str | Whole | None = option(
        None,
        "Runs to a GPU at most, or as many as gain.",
        Flag("Where", "K|auto", in_shell=True),
        api_help="Share a GPU among this many runs at most, or auto: among as many as finish the sweep soonest.",
        read=_read_per_gpu,
        changeable=Changeable.WAITING,
    )
    vram: str | Whole | None = option(
        None,
        "Share a GPU by declared or measured memory.",
        Flag("Where", "6G|auto", in_shell=True),
        api_help="Share a GPU by memory: 6G, a number of MiB, or auto.",
        read=_read_vram,
        stored_as="vram_mib",
        changeable=Changeable.WAITING,
    )
    mem: str | Whole | None = option(
        None,
        "The host memory that it needs, and may use.",
        Flag("Where", "32G", in_shell=True),
        api_help="The memory that it needs of its host: 32G, or a number of MiB.",
        read=units.mebibytes,
        stored_as="mem_mib",
        changeable=Changeable.WAITING,
    )
    priority: int = option(
        0,
        "Higher goes first. Default: 0.",
        Flag("When", "N", in_shell=True),
        between=(-MAX_PRIORITY, MAX_PRIORITY),
        changeable=Changeable.WAITING,
        set_help="Higher goes first.",
    )
    after: list[Whole | str] = option(list, "Wait for these runs to complete.", Flag("When", "IDS", "list"))
    after_any: list[Whole | str] = option(list, "Wait for these runs to end.", Flag("When", "IDS", "list"))
    after_failure: list[Whole | str] = option(list, "Wait for these runs to end without completing.")
    after_sweep: list[Whole] | Whole = option(
        list, "Wait for all its runs to end.", Flag("When", "ID", "sweep ids"), read=_read_sweep_ids
    )
    hold: bool = option(False, "Start nothing until `gpuq release`.", Flag("When"))
    begin: str | None = option(
        None,
        "Not before then: 22:00, +2h or 2026-01-31T09:00.",
        Flag("When", "WHEN"),
        longest=100,
        changeable=Changeable.WAITING,
        set_help="Not before then: 22:00, +2h, or now.",
    )
    retry_on: list[str | Whole] | str | Whole = option(
        list,
        "Retry only these exit codes and causes.",
        Flag("How it ends", "75,time_limit", "list"),
        read=stopping.read_retry_on,
    )
    grace: str | Number = option(
        30,
        "Wait between TERM and KILL. Default: 30s.",
        Flag("How it ends", "TIME"),
        read=units.seconds,
        stored_as="grace_s",
    )
    signal: str | None = option(
        None,
        "In place of TERM. With @, also before the time limit.",
        Flag("How it ends", "USR1[@90s]"),
        api_help="Asks it to stop, in place of TERM. USR1@90s also comes before the time limit.",
        longest=100,
    )
    stall: str | Number | None = option(
        None,
        "Stop an attempt that shows no sign of life for so long.",
        Flag("How it ends", "TIME"),
        read=notices.read_stall,
        stored_as="stall_s",
        changeable=Changeable.WAITING,
    )
    notify: list[str] | str | None = option(
        None,
        "Tell this webhook, mailbox or chat; or none. Default: GPUQ_NOTIFY.",
        Flag("How it ends", "URL", "repeats"),
        api_help="Where notices go: http(s) URLs, Apprise's such as mailto://, or none.",
        read=notices.read_urls,
        changeable=Changeable.UNENDED,
        set_help="Where notices go, or none. Also of a running run.",
    )
    notify_cmd: str | None = option(
        None,
        "Run this for each notice, with its JSON on stdin.",
        Flag("How it ends", "COMMAND"),
        longest=notices.MAX_COMMAND,
        read=notices.read_command,
        changeable=Changeable.UNENDED,
    )
    notify_on: list[str] | str = option(
        list,
        "Of ended, held, failed and quiet. Default: all but failed.",
        Flag("How it ends", "EVENTS", "list"),
        read=notices.read_events,
        changeable=Changeable.UNENDED,
    )
    env_templates: list[str] | None = option(
        None, "The variables of env in which placeholders apply. Default: all.", is_internal=True
    )
    source: Source | None = option(None, "Default: what the service finds in cwd.", is_internal=True)
    slurm: SlurmJob | None = option(None, "Internal: set by gpuq sbatch, srun and salloc.", is_internal=True)
    limits: dict[str, Whole] = option(
        dict, "Soft resource limits, such as NOFILE; -1 is none. Default: as umask.", is_internal=True, max_length=32
    )

    @property
    def has_placeholders(self) -> bool:
        return self.slurm is None

    def parents(self) -> dict[int, str]:
        """Each run that this one waits for, with the outcome that it waits for."""
        found: dict[int, str] = {}
        for outcome, items in (("any", self.after_any), ("failure", self.after_failure), ("success", self.after)):
            for first, last in map(units.id_range, items):
                if len(found) + last - first >= MAX_PARENTS:
                    raise InvalidRequest(f"a run can wait for {MAX_PARENTS:,} others at most")
                found.update(dict.fromkeys(range(first, last + 1), outcome))
        return found

    @property
    def metrics_globs(self) -> list[str]:
        return _read_globs(self.metrics_from)

    def check(self) -> None:
        """Refuses what the fields' types and limits let through."""
        for name, value in vars(self).items():
            check_text(name, value)
        for body in filter(None, (self, self.slurm)):
            check_lengths(body, declarations(type(body)))
        self._check_command()
        noted = {name: value for name, value in vars(self.source).items() if name != "archive"} if self.source else {}
        if len(str([noted, self.env_templates])) > 2 * MAX_COMMAND_BYTES:
            raise InvalidRequest("source, without its archive, and env_templates are larger than 2 MiB")
        if self.cwd is not None and not self.cwd.startswith("/"):
            raise InvalidRequest("cwd must be an absolute path")
        if any(not name or "=" in name for name in self.env):
            raise InvalidRequest("env has a name that is empty or holds '='")
        if sum(byte_length(name + value) for name, value in self.env.items()) > MAX_COMMAND_BYTES:
            raise InvalidRequest("env is larger than 1 MiB")
        for name, value in self.env.items():
            check_argument(f"the variable {name[:40]}", byte_length(f"{name}={value}"))
        for name, value in self.limits.items():
            if name not in process_limits.NAMES or not -1 <= value < 2**63:
                raise InvalidRequest(f"limits takes {', '.join(process_limits.NAMES)}, each with -1 or a size")
        self._check_experiment()
        read = read_options(vars(self))
        self._check_stopping(read["time_s"])
        if self.gpus == 0 and (read["on"] or self.gpu_type or self.per_gpu or self.vram is not None):
            raise InvalidRequest("a run with 0 GPUs can't have on, gpu_type, per_gpu or vram")
        if len(",".join(read["on"])) > 4096:
            raise InvalidRequest("on is longer than 4,096 characters")
        if self.slurm and (self.shell or not self.command):
            raise InvalidRequest("a Slurm job takes a command, and neither shell nor commands")
        if self.snapshot and self.cwd is None:
            raise InvalidRequest("snapshot needs cwd, the directory to freeze")
        self.parents()  # raises if they can't be read

    def _check_stopping(self, time_s: float | None) -> None:
        if time_s == 0:
            raise InvalidRequest("time must be above 0: leave it out for no limit")
        if self.preemptible and self.attach:
            raise InvalidRequest("a run that is attached to a terminal can't be preemptible")
        if self.borrow and (not self.attach or self.gpus != 1 or self.on or self.gpu_type):
            raise InvalidRequest("borrow is for `gpuq shell`, and takes that run's GPUs: give no gpus, on or gpu_type")
        if self.signal is None:
            return
        if self.slurm:
            raise InvalidRequest("a Slurm job takes its signal from sbatch's --signal")
        _, before_s = stopping.read_signal(self.signal)
        if before_s and time_s and before_s >= time_s:
            raise InvalidRequest(f"the signal {self.signal} would come as the run starts: its time limit is too short")

    def _check_experiment(self) -> None:
        if self.minimize is not None and self.maximize is not None:
            raise InvalidRequest("give either minimize or maximize: one metric ranks the runs")
        for name in ("minimize", "maximize", "run_dir"):
            if (text := getattr(self, name)) is not None and not text.strip():
                raise InvalidRequest(f"{name} is empty")

    def _check_command(self) -> None:
        if not self.command or not self.command[0].strip():
            raise InvalidRequest("command is empty: name a program to run")
        if sum(byte_length(word) + 1 for word in self.command) > MAX_COMMAND_BYTES:
            raise InvalidRequest("command is larger than 1 MiB")
        if self.shell:
            check_argument("the shell line", byte_length(" ".join(self.command)))
        check_argument("an argument", max(map(byte_length, self.command)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SweepSpec(RunSpec):
    """A run for each command, row and point of the grid."""

    params: dict[str, list[Value] | Value] = option(
        dict,
        "An axis of a grid.",
        Flag("Most used", "NAME=VALUES", "pairs", name="-p"),
        api_help="A grid: lists of values, or text like range[1:17].",
        set_help="One new value for a parameter.",
    )
    rows: list[dict[str, Value]] = option(
        list,
        "A run for each row of CSV, TSV or JSON.",
        Flag("Sweeps", "FILE", "file", name="--params"),
        api_help="Parameters for one run each, crossed with params.",
    )
    commands: list[str] = option(
        list,
        "A run for each shell line; - is stdin.",
        Flag("Sweeps", "FILE", "file"),
        api_help="In place of command: one shell line for each run.",
    )
    sweep_file: str | None = option(
        None, "A sweep in Weights & Biases' YAML.", Flag("Sweeps", "FILE", "file"), longest=MAX_SWEEP_FILE
    )
    trials: int | None = option(
        None, "Draw this many points, in place of the grid.", Flag("Sweeps", "N"), between=(1, MAX_RUNS)
    )
    search: Search | None = option(None, "How trials are drawn. Default: random.", Flag("Sweeps"))
    seed: int | None = option(None, "The same seed draws the same trials.", Flag("Sweeps", "N"), between=(0, MAX_SEED))
    max_parallel: int | None = option(
        None, "At most this many runs of the sweep at once.", Flag("Sweeps", "N"), between=(1, MAX_RUNS)
    )
    max_failures: int | None = option(
        None,
        "Hold the sweep at its Nth failure; 0: never.",
        Flag("Sweeps", "N"),
        api_help="Hold the rest at this failure; 0 never does. Default: if the first five fail.",
        between=(0, MAX_RUNS),
    )
    extend: int | None = option(
        None, "Add to this sweep, with its options.", Flag("Sweeps", "SWEEP"), between=(1, units.MAX_ID)
    )
    after_each: int | None = option(
        None,
        "A run for each run of this sweep, once that has completed.",
        Flag("When", "SWEEP"),
        between=(1, units.MAX_ID),
    )
    current_code: bool = option(
        False,
        "With --extend: freeze the code as it is now, in place of the old.",
        Flag("Which runs"),
        set_help="Take the code as it is now.",
    )
    early_stop: int | None = option(
        None,
        "Stop runs that trail. A whole run reports its metric this many times; 0: none.",
        Flag("Results", "STEPS"),
        between=(0, MAX_STEPS),
    )
    early_stop_rungs: list[Whole] = option(list, "Judge runs at these reports instead.", max_length=MAX_RUNGS)
    early_stop_eta: Number | None = option(None, "One in so many goes on at every rung.", gt=1, le=MAX_STEPS)

    def _check_experiment(self) -> None:
        super()._check_experiment()
        if self.current_code and not self.extend:
            raise InvalidRequest("current_code is for extend and rerun: a new submit runs the current code anyway")
        if self.early_stop == 1:
            raise InvalidRequest("early_stop is how often a whole run reports its metric: at least 2, or 0 for none")
        if not all(1 <= rung <= MAX_STEPS for rung in self.early_stop_rungs):
            raise InvalidRequest(f"early_stop_rungs are counts of reports, from 1 to {MAX_STEPS:,}")

    def _check_command(self) -> None:
        if self.sweep_file is not None and not self.command and not self.commands:
            return
        if not self.commands:
            super()._check_command()
        elif self.command:
            raise InvalidRequest("give either a command or commands, not both")
        elif not all(line.strip() for line in self.commands):
            raise InvalidRequest("commands has an empty line")


CHANGEABLE = {name: declared for name, declared in declarations(RunSpec).items() if declared.changeable}


def read_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Fields of a request, each as its declaration reads it, and by the name that it is stored under."""
    declared = declarations(SweepSpec)
    return {
        declared[name].stored_as or name: read(value) if (read := declared[name].read) and value is not None else value
        for name, value in given.items()
    }
