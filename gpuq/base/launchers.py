"""Launchers that would take a run off its own GPUs, take more of one than the run's share, or hold its output back."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping

_MAX_FILE_BYTES = 256 * 1024
_DEEPSPEED_CHOICES = ("--num_gpus", "--num_accelerators", "--include", "-i", "--exclude", "-e")
_OTHERS_GPU = "so it may use another run's GPU"
_LIVE_OUTPUT = "--no-capture-output"
_CONDA_LIVE_OPTIONS = (_LIVE_OUTPUT, "--live-stream", "-s")
_CONDA_VALUE_OPTIONS = ("-n", "--name", "-p", "--prefix", "--cwd")
_DOCKER_FORM = r"""docker run --rm --init --gpus "\"device=$GPUQ_GPU_UUIDS\"" IMAGE"""


def mask_warnings(text: str, cwd: str, environment: Mapping[str, str]) -> list[str]:
    """Warnings of launchers that overrule CUDA_VISIBLE_DEVICES, in a command, lines of shell or a script."""
    found = []
    for options in _options_of(r"deepspeed", text):
        for option in filter(options.__contains__, _DEEPSPEED_CHOICES):
            found.append(
                f"deepspeed {option} overrules CUDA_VISIBLE_DEVICES, {_OTHERS_GPU}: "
                f"remove {option}, and it uses all the GPUs that the run asks for"
            )
    for options in _options_of(r"accelerate[ -]launch|accelerate\.commands\.launch", text):
        if "--gpu_ids" in options:
            ids, where = options["--gpu_ids"], "on the command line"
        else:
            path = os.path.join(cwd, options.get("--config_file") or _default_accelerate_config(environment))
            setting = re.search(r"""^\s*"?gpu_ids"?: *["']?([^\s"'#]*)""", read_start(path), re.MULTILINE)
            ids, where = setting[1] if setting else "all", f"in {path}"
        if ids.rstrip(",") not in ("", "all", "null", "$CUDA_VISIBLE_DEVICES", "${CUDA_VISIBLE_DEVICES}"):
            found.append(
                f"accelerate's gpu_ids {where} overrules CUDA_VISIBLE_DEVICES, {_OTHERS_GPU}: "
                "write accelerate launch --gpu_ids all"
            )
    for arguments in _calls_of(r"docker[ \t]+(?:container[ \t]+)?run", text):
        if re.search(r"--gpus\b|--runtime[ =]nvidia", arguments) and "GPUQ_GPU_UUIDS" not in arguments:
            found.append(
                f"a container does not follow CUDA_VISIBLE_DEVICES, {_OTHERS_GPU}, and without --init it can outlive "
                f"a cancel: in a script or with --shell, write {_DOCKER_FORM}"
            )
    return list(dict.fromkeys(found))


def output_warnings(text: str) -> list[str]:
    """Warnings of launchers that hold output back, in lines of shell or a script, which gpuq does not rewrite."""
    if not any(_conda_captures(_words(arguments)) for arguments in _calls_of(r"conda[ \t]+run", text)):
        return []
    return [
        "conda run keeps all output until its command ends, so there is no live log, no metrics and no early stopping: "
        f"write conda run {_LIVE_OUTPUT}"
    ]


def with_live_output(argv: list[str]) -> list[str]:
    """The command, or if it is a `conda run` that would keep all output until its end, one that does not."""
    if argv[1:2] == ["run"] and os.path.basename(argv[0]) == "conda" and _conda_captures(argv[2:]):
        return [*argv[:2], _LIVE_OUTPUT, *argv[2:]]
    return argv


def _conda_captures(arguments: list[str]) -> bool:
    words = iter(arguments)
    for word in words:
        if word in _CONDA_LIVE_OPTIONS:
            return False
        if word in _CONDA_VALUE_OPTIONS:
            next(words, None)
        elif word == "--" or not word.startswith("-"):
            break
    return True


def sharing_warnings(text: str, cwd: str) -> list[str]:
    """Warnings of programs that take a whole GPU, for a run that shares one. No variable limits vLLM."""
    scripts = list(dict.fromkeys(word for word in _words(text) if word.endswith(".py")))[:10]
    code = "\n".join(read_start(os.path.join(cwd, script)) for script in scripts)
    is_program = re.search(r"(?<![\w.-])vllm (?:serve|bench|run-batch)\b|-m vllm\b", text)
    is_imported = re.search(r"^\s*(?:from|import) vllm\b", code, re.MULTILINE)
    if not (is_program or is_imported) or re.search(r"gpu.memory.utilization|kv.cache.memory", text + code):
        return []
    return [
        "vLLM takes 90% of the GPU as it starts, whatever the run's share: "
        "set --gpu-memory-utilization to that share, such as 0.3"
    ]


def _without_comments(text: str) -> str:
    """The text without comment lines, and with continued lines joined."""
    return re.sub(r"(?m)^[ \t]*#.*", "", text).replace("\\\n", " ")


def _calls_of(program: str, text: str) -> list[str]:
    """The arguments of each call of the program."""
    return re.findall(rf"(?<![\w.=-])(?:{program})[ \t]+([^\n;&|]{{0,4096}})", _without_comments(text))


def _options_of(launcher: str, text: str) -> Iterator[dict[str, str]]:
    """For each call of the launcher, the options that come before its script. Those after it are the script's."""
    text = _without_comments(text)
    for call in re.finditer(rf"(?<![\w.=-])(?:{launcher})[ \t]+(?=([^\n;&|]{{0,4096}}))", text):
        before = _words(text[max(0, call.start() - 100) : call.start()].rpartition("\n")[2])
        if before and before[-1].startswith("--") and any(word.endswith(".py") for word in before):
            continue  # the value of a script's option, as in train.py --strategy deepspeed
        options, words = {}, _words(call[1])[::-1]
        while words and words[-1].startswith("-"):
            name, equals, value = words.pop().partition("=")
            if not equals and words and not words[-1].startswith("-") and not words[-1].endswith((".py", ".sh")):
                value = words.pop()
            options[name[:2] + name[2:].replace("-", "_")] = value
        yield options


def _words(text: str) -> list[str]:
    return [word.replace('"', "").replace("'", "") for word in text.split()]


def _default_accelerate_config(environment: Mapping[str, str]) -> str:
    cache = environment.get("XDG_CACHE_HOME", "~/.cache")
    home = environment.get("HF_HOME", os.path.join(cache, "huggingface"))
    return os.path.expanduser(os.path.join(home, "accelerate", "default_config.yaml"))


def read_start(path: str) -> str:
    """The start of a user's script or configuration, or nothing if it can't be read."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            return file.read(_MAX_FILE_BYTES)
    return ""
