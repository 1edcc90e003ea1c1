"""Warnings about a submit that is valid, but probably not what was meant."""

import os
import re
import shutil
from collections.abc import Iterator

from gpuq.devices.cuda_variables import MASK
from gpuq.wire.requests import RunSpec, SweepSpec

_LINES_CHECKED = 1000
_SCRIPTS_READ = 5


def about(spec: RunSpec) -> list[str]:
    lines = _shell_lines(spec)
    found = [*_missing_paths(spec)]
    text = "\n".join(lines) or " ".join(spec.command)
    found += _launcher_warnings(spec, text)
    if any(re.search(r"(?<![&\\])&\s*$", line) for line in lines):
        found.append("a line ends in &: a run is over when its shell is, and what is left in the background is ended")
    if MASK in spec.env:
        found.append(f"gpuq sets {MASK} itself, over your --env: choose GPUs with --on")
    if re.search(rf"(?<!\w){MASK}=", text):
        found.append(f"assigning {MASK} can put the run on another's GPU: remove it, and use --on")
    return found


def runs_hydra(spec: RunSpec) -> bool:
    """Whether a script or module that the command names has Hydra's decorator."""
    text = "\n".join(_shell_lines(spec)) or " ".join(spec.command)
    scripts = [word for word in text.split() if word.endswith(".py")]
    scripts += [f"{module.replace('.', '/')}.py" for module in re.findall(r" -m ([\w.]+)", text)]
    if not scripts:
        return False
    from gpuq.base import launchers

    paths = [os.path.join(spec.cwd or ".", script) for script in dict.fromkeys(scripts)][:_SCRIPTS_READ]
    return any(re.search(r"^[ \t]*@hydra\.main\b", launchers.read_start(path), re.MULTILINE) for path in paths)


def _shell_lines(spec: RunSpec) -> list[str]:
    if isinstance(spec, SweepSpec) and spec.commands:
        return spec.commands[:_LINES_CHECKED]
    return [" ".join(spec.command)] if spec.shell and spec.command else []


def _launcher_warnings(spec: RunSpec, text: str) -> list[str]:
    """Warns of launchers in the command, and in the shell scripts that it names."""
    is_shared = spec.vram is not None or spec.per_gpu not in (None, 1, "1")
    if not is_shared and not re.search(r"deepspeed|accelerate|docker|conda|\.sh\b", text):
        return []
    from gpuq.base import launchers

    cwd = spec.cwd or "."
    names = list(dict.fromkeys(word for word in text.split() if word.endswith(".sh")))[:_SCRIPTS_READ]
    scripts = "\n".join(launchers.read_start(os.path.join(cwd, name)) for name in names)
    everything = f"{text}\n{scripts}"
    found = launchers.mask_warnings(everything, cwd, {**os.environ, **spec.env})
    if not spec.shell and launchers.with_live_output(spec.command) != spec.command:
        found.append("conda run would keep all output until its command ends, so gpuq adds --no-capture-output")
        found += launchers.output_warnings(scripts)
    else:
        found += launchers.output_warnings(everything)
    return found + launchers.sharing_warnings(everything, cwd) if is_shared else found


def _missing_paths(spec: RunSpec) -> Iterator[str]:
    """Warns of a missing directory or program. It is no error: another host, or an earlier run, may have it."""
    if spec.host or spec.inherit_env:
        return
    cwd = spec.cwd or "."
    if not os.path.isdir(cwd):
        yield f"the directory {cwd} does not exist here: the run fails unless it does when it starts"
    elif spec.command and not spec.shell and "{" not in (program := spec.command[0]):
        if "/" in program:
            is_found = os.path.exists(os.path.join(cwd, program))
        else:
            is_found = shutil.which(program, path=spec.env.get("PATH")) is not None
        if not is_found:
            yield f"the program {program} is not found here{_hint(program, cwd)}"


def _hint(program: str, cwd: str) -> str:
    if "=" in program:
        return f": set a variable with --env {program}"
    if " " in program:
        return ": for a line of shell, use --shell"
    if os.path.isfile(os.path.join(cwd, program)):
        return f": write {'python ' if program.endswith('.py') else './'}{program}"
    return ": the run fails unless it is when it starts"
