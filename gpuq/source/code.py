"""Telling code from the data that runs read and write, by a file's name."""

import re

SCRIPTS = (".py", ".sh", ".bash", ".cu", ".cpp", ".c", ".h", ".jl", ".R", ".lua")
CONFIGURATION = (".yaml", ".yml", ".toml", ".json", ".cfg", ".ini", ".gin")
_OTHER_CODE = (
    *(".ipynb", ".pyx", ".pxd", ".cuh", ".cc", ".cxx", ".hpp", ".cl", ".f90", ".rs", ".go", ".java", ".scala", ".js"),
    *(".ts", ".m", ".r", ".pl", ".rb", ".sql", ".zsh", ".sbatch", ".slurm", ".smk", ".nf", ".cmake", ".mk", ".so"),
    *(".jsonnet", ".conf", ".prototxt", ".jinja", ".j2", ".env"),
)
SOURCE = (*SCRIPTS, *_OTHER_CODE, *CONFIGURATION)
# Builds, reports and editors write these.
_OFTEN_WRITTEN = (".so", ".js", ".ipynb", ".cmake", ".env")
# Results are saved in the formats of configuration too.
_RESULTS = re.compile(
    r"(?:^|[/_.-])(?:results?|outputs?|out|logs|metrics|scores|runs|checkpoints)[/_.-]", re.IGNORECASE
)
_DATA_DIRECTORY = re.compile(r"(?:^|/)(?:data|datasets?|wandb|mlruns|multirun)/", re.IGNORECASE)
_PROSE = re.compile(r"(?:^|/)(?:README|LICEN[CS]E|COPYING|NOTICE|NOTES|TODO|AUTHORS|CHANGES|CHANGELOG)$", re.IGNORECASE)
# Runs and experiment trackers save copies of the scripts and the configuration in these.
_OUTPUT_DIRECTORY = re.compile(
    r"(?:^|/)(?:(?:[^/]*[_-])?(?:results?|outputs?|out|logs?|checkpoints?|ckpts?)|wandb|mlruns|multirun"
    r"|(?:[^/]*[_-])?runs/[^/]+)/",
    re.IGNORECASE,
)
_CONFIGURATION_FILE = re.compile(r"(?:config|conf|cfg|params|settings|pyproject|setup)\.(?!json)\w+")
_CONFIGURATION_DIRECTORY = re.compile(r"(?:^|/)(?:conf|configs?)/")


def is_code(name: str) -> bool:
    """Whether a tracked file is code. One with no suffix is taken for a script or a submodule."""
    if name.endswith(SCRIPTS + _OTHER_CODE):
        return True
    if _PROSE.search(name) or not (name.endswith(CONFIGURATION) or "." not in name.rpartition("/")[2]):
        return False
    if _CONFIGURATION_DIRECTORY.search(name):
        return True
    return not (_RESULTS.search(f"{name}.") or (name.endswith(".json") and _DATA_DIRECTORY.search(name)))


def is_untracked_code(name: str) -> bool:
    """Whether a file that git does not track is code. Most are what earlier runs wrote, so fewer kinds count."""
    if name.endswith(CONFIGURATION):
        return bool(_CONFIGURATION_DIRECTORY.search(name) or _CONFIGURATION_FILE.fullmatch(name))
    return name.endswith(SCRIPTS + _OTHER_CODE) and not name.endswith(_OFTEN_WRITTEN)


def output_directory_of(name: str) -> str | None:
    """The directory above a file that is named like one for outputs, with its closing slash."""
    found = _OUTPUT_DIRECTORY.search(name)
    return name[: found.end()] if found else None
