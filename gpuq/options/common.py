"""The submit options that are stored under their own names. The others are in `wire/requests.py`."""

from dataclasses import KW_ONLY, dataclass

from gpuq.base.units import MAX_ID
from gpuq.options.declaration import Changeable, Flag, option
from gpuq.views.codes import ParamsAs, RankBy

MAX_RETRIES = 100


@dataclass(frozen=True, init=False, eq=False, repr=False)
class CommonOptions:
    """The fields that a request (`RunSpec`) and the stored options (`RunOptions`) both inherit.

    Their names and defaults belong to the store's format.
    """

    command: list[str] = option(list, "The program and its arguments.")
    _: KW_ONLY
    name: str | None = option(
        None,
        "A label for listings.",
        Flag("Most used", in_shell=True),
        api_help="A label; {NAME} is replaced as in the command.",
        longest=200,
    )
    gpus: int = option(
        1,
        "How many GPUs: 1 unless set, 0 for none.",
        Flag("Most used", "N", "GPU count", in_shell=True),
        api_help="How many GPUs, all on one host.",
        between=(0, 1024),
        changeable=Changeable.WAITING,
        set_help="How many GPUs.",
    )
    params_as: ParamsAs | None = option(
        None, "How a parameter with no placeholder is passed. Default: flags.", Flag("Sweeps")
    )

    minimize: str | None = option(
        None,
        "The metric that ranks the runs, lowest first.",
        Flag("Results", "NAME"),
        longest=100,
        changeable=Changeable.RANKING,
        set_help="Rank the runs anew by this metric, ended ones too.",
    )
    maximize: str | None = option(
        None, "Likewise, highest first.", Flag("Results", "NAME"), longest=100, changeable=Changeable.RANKING
    )
    rank_by: RankBy = option(
        "best",
        "The metric's value that counts. Default: best.",
        Flag("Results"),
        changeable=Changeable.RANKING,
        set_help="Likewise, by its best or its last value.",
    )
    run_dir: str | None = option(
        None, "Each run's own directory. Default: gpuq-runs/{gpuq.id}.", Flag("Results", "TEMPLATE"), longest=4096
    )

    snapshot: bool = option(False, "Run the code as it is now.", Flag("What it runs in"))
    cwd: str | None = option(
        None,
        "Where to run. Default: here.",
        Flag("What it runs in", "DIR"),
        api_help="An absolute path. Default: the worker's directory.",
        longest=4096,
    )
    inherit_env: bool | None = option(
        None,
        "Use the worker's environment and directory, not yours.",
        Flag("What it runs in", name="--worker-env"),
        api_help="Lay env over the worker's environment. Default: true over HTTP; the client sends its own.",
        strict=True,
    )
    shell: bool = option(False, "Run the command as a line of bash.", Flag("What it runs in"))

    gpu_type: str | None = option(
        None,
        "Only GPUs with this in their name.",
        Flag("Where", "TEXT", in_shell=True),
        longest=200,
        changeable=Changeable.WAITING,
    )
    host: str | None = option(
        None, "Only this host may serve.", Flag("Where", "H"), longest=255, changeable=Changeable.WAITING
    )
    cpus: int | None = option(
        None,
        "The cores that it needs of its host.",
        Flag("Where", "N", in_shell=True),
        between=(1, 100_000),
        changeable=Changeable.WAITING,
    )

    preemptible: bool = option(
        False, "It gives way to a more deserving run, and is staged again.", Flag("When"), changeable=Changeable.WAITING
    )
    freezable: bool = option(
        False, "It gives way by being frozen, and goes on where it was.", Flag("When"), changeable=Changeable.WAITING
    )

    retries: int = option(
        0,
        "Further attempts after a failure.",
        Flag("How it ends", "N"),
        between=(0, MAX_RETRIES),
        changeable=Changeable.UNENDED,
        set_help="Further attempts in all. Also of a running run.",
    )

    owner: str | None = option(
        None,
        "A label. Default: the service's user. On a shared queue it is always the caller.",
        longest=200,
        is_internal=True,
    )
    attach: str | None = option(
        None, "Internal: the socket of the terminal that waits for this run.", longest=4096, is_internal=True
    )
    borrow: int | None = option(
        None, "With attach: a run of yours that is frozen to lend its GPUs.", between=(1, MAX_ID), is_internal=True
    )
    umask: int | None = option(
        None, "Default: the worker's; the client sends its own.", between=(0, 0o777), is_internal=True
    )
