"""A command line means what its author meant, or says that it does not."""

import shlex

import click
import pytest
from click.testing import CliRunner

from gpuq.cli import gpuq, line_checks


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("GPUQ_HOME", "/dev/null/home")  # none of these commands may reach a queue
    monkeypatch.delenv("GPUQ_URL", raising=False)
    return tmp_path


def run(line):
    return CliRunner().invoke(gpuq, shlex.split(line), prog_name="gpuq")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("submit --after 1 2 -- true", "write --after 1,2\n"),
        ("submit --after-any=1 2 5-7 --hold -- true", "write --after-any 1,2,5-7\n"),
        ("submit --after 1, 2 true", "write --after 1,2\n"),
        ("submit --host node5 --on 0 1 -- true", "write --on 0,1\n"),
        ("shell --on 0 1", "write --on 0,1\n"),
        ("submit -p lr=0.1 0.01 -- true", "write -p lr=0.1,0.01\n"),
        ("submit -p lr=1 seed=2 -- true", "write -p lr=1 -p seed=2\n"),
        ("submit --env A=1 B=/b -- true", "write --env A=1 --env B=/b\n"),
        ("submit --name first attempt -- true", "--name takes one word"),
        ("compare --over seed --over lr", "--over is given more than once"),
        ("submit --params a.csv --params b.csv true", "put the rows in one file"),
        ("submit --gpus 0 --gpus 1 true", "--on 0,1"),
        ("worker --gpu 0 --gpu 1", "gpuq up --gpus 0,1"),
        ("rm --state timeout", "only some of the failed runs"),
    ],
)
def test_a_line_that_would_mean_something_else_is_refused(line, remedy):
    result = run(line)
    assert result.exit_code == 2
    assert remedy in result.stderr


@pytest.mark.parametrize(
    "command", ["-- 2 -- true", "env -- true", "./not-built-yet -- x", "true --name a --name b", "--host far tool -- x"]
)
def test_a_programs_own_words_are_left_alone(command):
    result = run(f"submit --dry-run --after 1 {command}")
    assert (result.exit_code, result.stdout) == (0, command.removeprefix("-- ").removeprefix("--host far ") + "\n")


def test_no_repeated_option_is_dropped_in_silence(capsys):
    context = click.Context(gpuq)
    for name in ["submit", "shell", "ls", "logs", "wait", "set", "pause", "worker", "serve", "doctor"]:
        command = gpuq.get_command(context, name)
        for option in command.params:
            if isinstance(option, click.Option) and not option.is_flag and not option.multiple:
                try:
                    line_checks.check(command, context, [option.opts[0], "1", option.opts[-1], "2"])
                    said = capsys.readouterr().err
                except click.UsageError as error:
                    said = error.message
                assert "is given more than once" in said, (name, option)


def test_the_last_of_a_setting_counts_and_slurm_keeps_its_rule():
    result = run("submit --dry-run --time soon --time UNLIMITED true")
    assert (result.exit_code, result.stdout) == (0, "true\n")
    result = run("sbatch --explain -G1 -t 5 -t 7 --wrap true")
    assert (result.stderr, '"time_limit_s": 420' in result.stdout) == ("", True)


@pytest.mark.parametrize("line", ["submit --params '{}' true", "show 1 '{}'", "'{}'", "ls '--{}'", "'--{}'"])
def test_refused_words_stay_text(line):
    result = run(line.format("\x1b]0;title\x07"))
    assert result.exit_code == 2
    assert "\x1b" not in result.stderr


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("deepspeed --num_gpus 1 train.py", "remove --num_gpus"),
        ("/venv/bin/deepspeed --master_port 1 --include=localhost:0 train.py", "remove --include"),
        ("--shell 'cd x && deepspeed -i localhost:1 train.py'", "remove -i"),
        ("bash -c 'deepspeed --num_gpus=2 train.py'", "remove --num_gpus"),
        ("deepspeed train.py --num_gpus 1", None),
        ("python train.py --strategy deepspeed --num_gpus 1", None),
        ("accelerate launch --multi_gpu --gpu-ids 0,1 train.py", "gpu_ids on the command line"),
        ("accelerate launch --config_file pinned.yaml train.py", "gpu_ids in ./pinned.yaml"),
        ("accelerate launch --config_file pinned.yaml --gpu_ids all train.py", None),
        ("accelerate launch --config_file all.yaml train.py", None),
        ("accelerate launch train.py", "hf/accelerate/default_config.yaml"),
        ("env CUDA_VISIBLE_DEVICES=1 python train.py", "remove it, and use --on"),
        ("--vram 8G vllm serve model", "--gpu-memory-utilization"),
        ("--vram auto python -m vllm.entrypoints.openai.api_server", "--gpu-memory-utilization"),
        ("--per-gpu 2 python generate.py", "--gpu-memory-utilization"),
        ("--vram 8G vllm serve model --gpu-memory-utilization 0.3", None),
        ("vllm serve model", None),
        ("docker run --gpus all image python train.py", "device=$GPUQ_GPU_UUIDS"),
        ("--shell 'docker run --gpus device=$CUDA_VISIBLE_DEVICES image'", "device=$GPUQ_GPU_UUIDS"),
        ("--shell 'docker run --init --gpus device=$GPUQ_GPU_UUIDS image'", None),
        ("docker run image", None),
        ("conda run -n env python -s train.py", "gpuq adds --no-capture-output"),
        ("conda run -n env --live-stream python train.py", None),
        ("--shell 'cd x && conda run -n env python train.py'", "write conda run --no-capture-output"),
        ("bash conda.sh", "write conda run --no-capture-output"),
    ],
)
def test_a_launcher_that_leaves_its_gpu_or_its_share_gets_a_warning(directory, line, warning):
    (directory / "hf/accelerate").mkdir(parents=True)
    for name in ("pinned.yaml", "hf/accelerate/default_config.yaml"):
        (directory / name).write_text("debug: false\ngpu_ids: '0'\n")
    (directory / "all.yaml").write_text("gpu_ids: all\n")
    (directory / "conda.sh").write_text("conda run \\\n  -n env python train.py\n")
    (directory / "generate.py").write_text("from vllm import LLM\n")
    result = run(f"submit --dry-run --host anywhere {line}")
    assert (result.exit_code, result.stderr.count("warning: ")) == (0, 1 if warning else 0)
    assert (warning or "") in result.stderr


def test_a_batch_script_gets_the_same_warnings(directory):
    script = "#!/bin/bash\n#SBATCH -G1\n# deepspeed --include x\nsrun deepspeed \\\n  --num_gpus 1 train.py\n"
    (directory / "job.sh").write_text(script)
    (warning,) = run("sbatch --explain job.sh").stderr.splitlines()
    assert "remove --num_gpus" in warning
