"""What a user may ask for. These classes are the HTTP bodies and the Python client's arguments alike."""

import re
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal

from gpuq.base import process_limits, units
from gpuq.base.text import byte_length
from gpuq.errors import InvalidRequest
from gpuq.views.codes import ParamsAs, RankBy
from gpuq.wire import stopping

MAX_RUNS = 100_000
MAX_PARENTS = 10_000
MAX_PARENT_SWEEPS = 100
MAX_GLOBS = 20
MAX_RETRIES = 100
MAX_STEPS = 10**9
MAX_RUNGS = 100
RUN_DIRS = "gpuq-runs"  # where a run has its own directory, unless it names another
MAX_COMMAND_BYTES = 2**20
MAX_ARGUMENT_BYTES = 131_071  # Linux's limit for one argument or variable, less its closing NUL
MAX_SCRIPT_BYTES = 4 * 2**20
MAX_COMMENT = 1024
MAX_PRIORITY = 2**31
MAX_SEED = 2**53
MAX_SWEEP_FILE = 2**18

# What JSON can spell and a program's arguments can't: NUL, and surrogates that stand for no byte.
_IMPOSSIBLE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")

Value = str | bool | int | float
Search = Literal["random", "tpe"]


class _Strict:
    """Tells pydantic, without importing it, not to take `true` for 1."""

    def __get_pydantic_core_schema__(self, kind: type, handler: Any) -> Any:
        return {**handler(kind), "strict": True}


Whole = Annotated[int, _Strict()]
Number = Annotated[float, _Strict()]


def _option(default: Any, description: str, **limits: Any) -> Any:
    """A field whose metadata pydantic reads at the HTTP edge."""
    metadata = {"description": description, **limits}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


def _whole(default: int | None, description: str, least: int, most: int) -> Any:
    return _option(default, description, strict=True, ge=least, le=most)


def _text(description: str, most: int) -> Any:
    """`check` applies the limit: pydantic would refuse text that holds bytes which are not UTF-8."""
    return _option(None, description, json_schema_extra={"maxLength": most})


def _flag(default: bool, description: str) -> Any:
    return _option(default, description, strict=True)


@dataclass(frozen=True, eq=False, repr=False)
class Body:
    """Without a repr, which would show the environment, and without eq: both cost every command time to make."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}


@dataclass(frozen=True, eq=False, repr=False)
class Source(Body):
    """The state of the code at submit. The CLI and the Python client fill this in."""

    root: str
    digest: str
    commit: str | None = None
    dirty: bool | None = None
    archive: str | None = _option(None, "The snapshot: a gzipped tar file in base64")
    import_paths: tuple[str, ...] = _option((), "Directories of the snapshot to put on PYTHONPATH")
    warnings: tuple[str, ...] = _option((), "What the snapshot could not freeze", max_length=20)


@dataclass(frozen=True, eq=False, repr=False)
class SlurmJob(Body):
    """What makes a run a job of the Slurm dialect. `gpuq sbatch`, `srun` and `salloc` fill this in."""

    script: str | None = _text("Runs in place of the command's first word", MAX_SCRIPT_BYTES)
    tasks: int = _whole(1, "How many tasks srun starts", 1, MAX_RUNS)
    cpus: int = _whole(1, "Reported to the job, and not enforced", 1, MAX_RUNS)
    gpu_bind: str | None = _option(
        None,
        "Which GPUs each task sees",
        pattern=r"^(none|(single|per_task):[1-9][0-9]{0,5}|map_gpu:[0-9]+(,[0-9]+)*)$",
    )
    input: str | None = _text("A file name, with Slurm's % codes", 4096)
    output: str | None = _text("Likewise", 4096)
    error: str | None = _text("Likewise. Default: output", 4096)
    append: bool = _flag(False, "Keep what output and error hold")
    truncate: bool = _flag(False, "Empty them even where they hold an earlier attempt's output")
    signal: int | None = _whole(None, "Sent to the tasks ahead of the time limit", 1, 64)
    signal_before_s: int = _whole(60, "How far ahead", 0, 99_999)
    signal_script: bool = _flag(False, "Send it to the script instead")
    requeue: bool | None = _option(None, "True: also after a lost attempt. False: never", strict=True)
    comment: str | None = _text("For squeue's %k", MAX_COMMENT)


@dataclass(frozen=True, eq=False, repr=False)
class RunSpec(Body):
    """One run."""

    command: list[str] = _option(list, "The program and its arguments")
    _: KW_ONLY
    name: str | None = _text("A label; {NAME} is replaced as in the command", 200)
    cwd: str | None = _text("An absolute path. Default: the worker's directory", 4096)
    env: dict[str, str] = _option(dict, "Variables for the run. No reply shows their values")
    env_templates: list[str] | None = _option(None, "The variables of env in which placeholders apply. Default: all")
    params_as: ParamsAs | None = _option(None, "How a parameter with no placeholder is passed. Default: flags")
    inherit_env: bool | None = _option(
        None, "Lay env over the worker's environment. Default: true over HTTP; the client sends its own", strict=True
    )
    shell: bool = _flag(False, "Join the command with spaces and give it to bash -c")
    gpus: int = _whole(1, "How many GPUs, all on one host", 0, 1024)
    on: list[str | Whole] | str = _option(list, "Indices or UUIDs of the GPUs that may serve")
    gpu_type: str | None = _text("Part of the GPU's name, in any case", 200)
    host: str | None = _text("The host that must serve", 255)
    per_gpu: int | None = _whole(None, "Share a GPU among this many runs at most", 1, 1024)
    vram: str | Whole | None = _option(None, "Share a GPU by memory: 6G, a number of MiB, or auto")
    cpus: int | None = _whole(None, "The cores that it needs of its host", 1, 100_000)
    mem: str | Whole | None = _option(None, "The memory that it needs of its host: 32G, or a number of MiB")
    preemptible: bool = _flag(False, "It may be stopped for a more deserving run, and is then staged again")
    priority: int = _whole(0, "Higher goes first", -MAX_PRIORITY, MAX_PRIORITY)
    after: list[Whole | str] = _option(list, "Ids and ranges of runs that must complete first")
    after_any: list[Whole | str] = _option(list, "Runs that must end first, in any way")
    after_failure: list[Whole | str] = _option(list, "Runs that must end first without completing")
    after_sweep: list[Whole] | Whole = _option(list, "Sweeps whose runs must all end first, in any way")
    hold: bool = _flag(False, "Start nothing until it is released")
    begin: str | None = _text("Not before then: 22:00, +2h or an RFC 3339 time", 100)
    time: str | Number | None = _option(None, "Time limit of an attempt: 90s, 2h, or a number of seconds")
    grace: str | Number = _option(30, "Wait between TERM and KILL")
    signal: str | None = _text("Asks it to stop, in place of TERM. USR1@90s also comes before the time limit", 100)
    retries: int = _whole(0, "Further attempts after a failure", 0, MAX_RETRIES)
    retry_on: list[str | Whole] | str | Whole = _option(list, "The exit codes and causes that retries applies to")
    snapshot: bool = _flag(False, "Run the code as it is now")
    skip_done: bool = _flag(False, "Leave out a run that is like one that has completed, runs or waits")
    run_dir: str | None = _text("The run's own directory. Default: gpuq-runs/{gpuq.id}", 4096)
    minimize: str | None = _text("The metric that ranks runs, lowest first", 100)
    maximize: str | None = _text("Likewise, highest first", 100)
    rank_by: RankBy = _option("best", "Which value of the ranking metric is a run's objective")
    metrics_from: list[str] | str = _option(list, "Globs of TensorBoard event files or CSV files to read")
    notify: str | None = _text("A URL to POST to when the run or sweep ends", 2048)
    owner: str | None = _text("A label. Default: the service's user. On a shared queue it is always the caller", 200)
    source: Source | None = _option(None, "Default: what the service finds in cwd")
    attach: str | None = _text("Internal: the socket of the terminal that waits for this run", 4096)
    slurm: SlurmJob | None = _option(None, "Internal: set by gpuq sbatch, srun and salloc")
    umask: int | None = _whole(None, "Default: the worker's; the client sends its own", 0, 0o777)
    limits: dict[str, Whole] = _option(
        dict, "Soft resource limits, such as NOFILE; -1 is none. Default: as umask", max_length=32
    )

    @property
    def has_placeholders(self) -> bool:
        return self.slurm is None

    @property
    def time_s(self) -> float | None:
        return None if self.time is None else units.seconds(self.time)

    @property
    def grace_s(self) -> float:
        return units.seconds(self.grace)

    @property
    def vram_is_auto(self) -> bool:
        return str(self.vram).lower() == "auto"

    @property
    def vram_mib(self) -> int | None:
        return None if self.vram is None or self.vram_is_auto else units.mebibytes(self.vram)

    @property
    def mem_mib(self) -> int | None:
        return None if self.mem is None else units.mebibytes(self.mem)

    @property
    def retried_failures(self) -> tuple[str, ...]:
        return stopping.read_retry_on(self.retry_on if isinstance(self.retry_on, list) else [self.retry_on])

    @property
    def allowed_gpus(self) -> tuple[str, ...]:
        names = self.on.split(",") if isinstance(self.on, str) else map(str, self.on)
        return tuple(sorted({name.strip() for name in names} - {""}))

    @property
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
    def parent_sweeps(self) -> list[int]:
        return sorted({self.after_sweep} if isinstance(self.after_sweep, int) else set(self.after_sweep))

    @property
    def metrics_globs(self) -> list[str]:
        return [self.metrics_from] if isinstance(self.metrics_from, str) else self.metrics_from

    def check(self) -> None:
        """Refuses what the fields' types and limits let through."""
        for name, value in vars(self).items():
            _check_text(name, value)
        for body in filter(None, (self, self.slurm)):
            _check_lengths(body)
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
        self._check_stopping()
        if self.gpus == 0 and (self.allowed_gpus or self.gpu_type or self.per_gpu or self.vram is not None):
            raise InvalidRequest("a run with 0 GPUs can't have on, gpu_type, per_gpu or vram")
        if len(",".join(self.allowed_gpus)) > 4096:
            raise InvalidRequest("on is longer than 4,096 characters")
        if self.notify is not None and not re.fullmatch(r"https?://[^\s/?#]+\S*", self.notify, re.IGNORECASE):
            raise InvalidRequest("notify must be an http:// or https:// URL")
        if self.slurm and (self.shell or not self.command):
            raise InvalidRequest("a Slurm job takes a command, and neither shell nor commands")
        if self.snapshot and self.cwd is None:
            raise InvalidRequest("snapshot needs cwd, the directory to freeze")
        for name in ("grace_s", "vram_mib", "mem_mib", "retried_failures", "parents"):
            getattr(self, name)  # raises if its text can't be read

    def _check_stopping(self) -> None:
        if self.time_s == 0:
            raise InvalidRequest("time must be above 0: leave it out for no limit")
        if self.preemptible and self.attach:
            raise InvalidRequest("a run that is attached to a terminal can't be preemptible")
        if self.signal is None:
            return
        if self.slurm:
            raise InvalidRequest("a Slurm job takes its signal from sbatch's --signal")
        _, before_s = stopping.read_signal(self.signal)
        if before_s and self.time_s and before_s >= self.time_s:
            raise InvalidRequest(f"the signal {self.signal} would come as the run starts: its time limit is too short")

    def _check_experiment(self) -> None:
        if self.minimize is not None and self.maximize is not None:
            raise InvalidRequest("give either minimize or maximize: one metric ranks the runs")
        for name in ("minimize", "maximize", "run_dir"):
            if (text := getattr(self, name)) is not None and not text.strip():
                raise InvalidRequest(f"{name} is empty")
        if len(self.metrics_globs) > MAX_GLOBS or not all(0 < len(glob) <= 4096 for glob in self.metrics_globs):
            raise InvalidRequest(f"metrics_from takes up to {MAX_GLOBS} globs, each of 1 to 4,096 characters")
        if len(self.parent_sweeps) > MAX_PARENT_SWEEPS or not all(
            0 < each <= units.MAX_ID for each in self.parent_sweeps
        ):
            raise InvalidRequest(f"after_sweep takes the ids of up to {MAX_PARENT_SWEEPS} sweeps")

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

    params: dict[str, list[Value] | Value] = _option(dict, "A grid: lists of values, or text like range[1:17]")
    rows: list[dict[str, Value]] = _option(list, "Parameters for one run each, crossed with params")
    commands: list[str] = _option(list, "In place of command: one shell line for each run")
    trials: int | None = _whole(None, "Draw this many points from params, in place of the whole grid", 1, MAX_RUNS)
    search: Search | None = _option(None, "How trials are drawn. Default: random")
    seed: int | None = _whole(None, "The same seed draws the same trials. Default: a new one", 0, MAX_SEED)
    sweep_file: str | None = _text("A sweep in Weights & Biases' YAML. The client also takes its path", MAX_SWEEP_FILE)
    early_stop: int | None = _whole(None, "Stop runs that trail. A whole run reports its metric so often", 0, MAX_STEPS)
    early_stop_rungs: list[Whole] = _option(list, "Judge runs at these reports instead", max_length=MAX_RUNGS)
    early_stop_eta: Number | None = _option(None, "One in so many goes on at every rung", gt=1, le=MAX_STEPS)
    extend: int | None = _whole(None, "Add the runs to this sweep. Its fields apply, unless given", 1, units.MAX_ID)
    current_code: bool = _flag(False, "With extend: in place of the sweep's snapshot, freeze the code as it is now")
    max_parallel: int | None = _whole(None, "Run this many at once at most", 1, MAX_RUNS)
    max_failures: int | None = _whole(
        None, "Hold the rest at this failure; 0 never does. Default: if the first five fail", 0, MAX_RUNS
    )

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


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Body):
    """The runs that meet all of the conditions given."""

    runs: list[Whole | str] = _option(list, "Ids and ranges such as 9-12", max_length=MAX_RUNS)
    sweep: Whole | list[Whole] | None = _option(None, "A sweep's id, or several")
    states: list[str] = _option(list, "Any of these states", max_length=20)
    _: KW_ONLY
    where: list[str] = _option(list, "Conditions on parameters or metrics, such as val_loss<0.3", max_length=20)
    name: str | None = _text("A glob that the run's name matches", 1000)
    user: str | None = _text("The runs' owner", 200)
    mine: bool = _flag(False, "The caller's runs")

    @property
    def sweeps(self) -> list[int]:
        return [] if self.sweep is None else self.sweep if isinstance(self.sweep, list) else [self.sweep]

    @property
    def names_runs(self) -> bool:
        """Whether it says itself whose runs it means."""
        return bool(self.runs) or self.sweep is not None or self.user is not None or self.mine

    @property
    def is_everything(self) -> bool:
        return not self.names_runs and not self.states and not self.where and self.name is None


def check_argument(what: str, size: int) -> None:
    if size > MAX_ARGUMENT_BYTES:
        raise InvalidRequest(f"{what} has {size:,} bytes, and Linux allows {MAX_ARGUMENT_BYTES:,}: pass it in a file")


def _check_lengths(body: Body) -> None:
    for each in fields(body):
        most = each.metadata.get("json_schema_extra", {}).get("maxLength")
        if most and len(getattr(body, each.name) or "") > most:
            raise InvalidRequest(f"{each.name} is longer than {most:,} characters")


def _check_text(name: str, value: object) -> None:
    if isinstance(value, str):
        if found := _IMPOSSIBLE.search(value):
            raise InvalidRequest(f"{name} holds {'a NUL byte' if found[0] == chr(0) else 'invalid Unicode'}")
    elif isinstance(value, Body):
        _check_text(name, list(vars(value).values()))
    elif isinstance(value, dict):
        _check_text(name, [*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            _check_text(name, item)
