"""How scripts and options are read. Nothing here starts a process."""

import contextlib
import json
import re

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.cli.slurm.sbatch import sbatch
from gpuq.errors import InvalidRequest
from gpuq.slurm.parse import request, script, values
from gpuq.slurm.parse.options import Grammar, Options
from gpuq.slurm.runtime.output_files import JobIdentity


def header(*directives):
    return "#!/bin/bash\n" + "".join(f"#SBATCH {line}\n" for line in directives) + "srun true\n"


def invoke(text, *options, env=None):
    return CliRunner().invoke(sbatch, ["--explain", *options], input=text, env=env, catch_exceptions=False)


def explain(text, *options, env=None):
    return json.loads(invoke(text, *options, env=env).stdout)


def test_a_script_is_explained():
    text = header("-J 'my net' # why", "--gres gpu:a100:2 -t1-2", "--arr=0-6:2%2", "-o a#b", "--err=$HOME/e", "-p gpu")
    assert explain(text) == {
        "name": "my net",
        "gpus": 2,
        "gpu_type": "a100",
        "per_gpu": None,
        "tasks": 1,
        "nodes": 1,
        "time_limit_s": 26 * 3600,
        "array": [0, 2, 4, 6],
        "array_limit": 2,
        "output": "a",
        "error": "$HOME/e",
        "ignored": ["partition"],
    }


@pytest.mark.parametrize(
    ("options", "gpus", "tasks", "gpu_type", "per_gpu"),
    [
        ("--gres=gpu", 1, 1, None, None),
        ("--gres=gpu:v100", 1, 1, "v100", None),
        ("--gres=gpu:1080:2,scratch:9G", 2, 1, "1080", None),
        ("--gres=gpu:'RTX 3090':1", 1, 1, "RTX 3090", None),
        ("--gres=gpu:nvidia_a100_1g.5gb:1", 1, 1, "1g.5gb", None),
        ("--gres=gpu:v100:0", 0, 1, None, None),
        ("-G3", 3, 1, None, None),
        ("-N2 --gpus-per-node=a40:4 --tasks-per-node 4", 8, 8, "a40", None),
        ("-n3 --gpus-per-task=2", 6, 3, None, None),
        ("--gpus=4 --gpus-per-task=1", 4, 4, None, None),
        ("-n12 --ntasks-per-gpu=3", 4, 12, None, None),
        ("--gpus=4 --ntasks-per-gpu=3", 4, 12, None, None),
        ("--gres=mps:20", 1, 1, None, 5),
        ("--gres=shard:a30:2", 1, 1, "a30", 4),
    ],
)
def test_gpus_in_every_spelling(options, gpus, tasks, gpu_type, per_gpu):
    read = explain(header(options))
    assert (read["gpus"], read["tasks"], read["gpu_type"], read["per_gpu"]) == (gpus, tasks, gpu_type, per_gpu)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("5", 5),
        ("5:01", 6),
        ("1:02:00", 62),
        ("1-1", 1500),
        ("1-0:30", 1470),
        ("1-0:0:1", 1441),
        ("0", 0),
        ("UNLIMITED", 0),
    ],
)
def test_time_is_rounded_up_to_a_minute(text, minutes):
    assert explain(header(f"--time={text}"))["time_limit_s"] == (minutes * 60 or None)


def test_the_command_line_beats_variables_which_beat_the_last_directive():
    text = header("-J first --gres=gpu:v100:4", "-J second")
    assert explain(text)["name"] == "second"
    assert explain(text, env={"SBATCH_JOB_NAME": "third"})["name"] == "third"
    read = explain(text, "-Jfourth", "--gpus", "1", env={"SBATCH_JOB_NAME": "third"})
    assert (read["name"], read["gpus"], read["gpu_type"]) == ("fourth", 1, None)


def test_only_directives_before_the_first_command_count():
    text = "#!/bin/sh\n\n# a\n##SBATCH -G2\n# SBATCH -G3\n #SBATCH -G4\n#sbatch -G5\n#SBATCH -G1\ntrue\n#SBATCH -G6\n"
    result = invoke(text)
    assert json.loads(result.stdout)["gpus"] == 1
    assert "line 10: #SBATCH after the first command (line 9) has no effect" in result.stderr
    assert "line 6: an indented #SBATCH" in result.stderr


@pytest.mark.parametrize(
    "save", [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r")]
)
def test_line_ends_and_a_byte_order_mark_change_nothing(save):
    text = header("-J net \\", "-G 1")
    assert script.read("a", save(text).encode()) == script.read("a", text.encode())


def test_what_has_no_meaning_here_is_listed_in_one_line():
    result = invoke(header("-A lab --mem 4G --gres=gpu,nvme:10", "--image repo/x:1 --site-flag", "--mail-type=END"))
    assert result.stderr == "sbatch: ignored here: --account, --mem, --image, --site-flag, --mail-type, --gres=nvme\n"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (header("-J x"), "asks for no GPU, so it will see none"),
        (header("-G1") + "export CUDA_VISIBLE_DEVICES=0\n", "line 4: assigning CUDA_VISIBLE_DEVICES"),
        (header("-G1") + "A=1 CUDA_VISIBLE_DEVICES=1 python x.py\n", "line 4: assigning CUDA_VISIBLE_DEVICES"),
        (header("-G1 --tiem=10"), "did you mean --time?"),
        (header("-G4 -n12"), "--ntasks-per-gpu=3 gives each task one"),
        (header("-G1 --signal=USR1"), "there is none: add --time"),
        ("#!/bin/sh\n#SBATCH -G1 -t5 --signal=USR1\npython x.py", "the script has no srun"),
        (header("-G1 -N2"), "it would be refused: stdin, line 2: --nodes=2: a job runs on one node"),
    ],
)
def test_silent_mistakes_get_a_warning(text, warning):
    assert warning in invoke(text).stderr


def test_reading_the_mask_is_not_assigning_it():
    assert not invoke(header("-G1") + 'echo "CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"\n').stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--time=5m", "--time=5m: write MINUTES"),
        ("--time = 5", "stray word '5'"),
        ("-p one, two", "stray word 'two'"),
        ("\u2013gpus=1", "typographic"),
        ("-gres=gpu:1", "needs two dashes"),
        ("--gpu=1", "ambiguous"),
        ("--time", "needs a value"),
        ("--hold=1", "takes no value"),
        ("-J 'open", "left open"),
        ("--array=5-1", "write indices"),
        ("--array=0-9999999999", "100,000 tasks at most"),
        ("--gres=gpu:$N", "write a count"),
        ("--gres=gpu=2", "write gpu:COUNT"),
        ("--gpus=-1", "write a count"),
        ("--gres=mps:200", "up to mps:100"),
        ("-n4 -G2 --gpus-per-task=1", "need 4 GPUs"),
        ("--mem=lots", "write a size"),
        ("--signal=NOPE@5", "not a signal"),
        ("--dependency=afterok:", "write afterok:ID"),
        ("--dependency=afterok:1?afterok:2", "not for any one"),
        ("--open-mode=keep", "append or truncate"),
        ("hetjob", "heterogeneous"),
    ],
)
def test_a_refusal_names_the_line_and_the_fix(line, cause):
    with pytest.raises(InvalidRequest, match=f"stdin, line 3: .*{re.escape(cause)}"):
        explain(header("-J x", line))


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "line 1"), (b"\n#!/bin/sh\n", "very first line"), ("#!".encode("utf-16"), "UTF-8")]
)
def test_what_is_no_script_is_refused(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        explain(data)


def test_file_names_take_slurms_codes():
    identity = JobIdentity(13, "net", "user1", "node1.lan", 9, 4)
    assert identity.path("%x/%j_%A_%a_%N_%u_%t_%4j_%%_%q", "/w") == "/w/net/13_9_4_node1_user1_0_0013_%_%q"


def test_host_lists_expand():
    assert values.hostnames("n[08-10,3],r[1-2]x") == ["n08", "n09", "n10", "n3", "r1x", "r2x"]


_PIECES = [*"0129-:,%[]@?='\"\\# _.$\u0663\u00b2", "gpu", "mps", "shard", "single", "B:", "USR1", "afterok", "9" * 30]
_VALUES = st.lists(st.sampled_from(_PIECES), max_size=6).map("".join) | st.sampled_from(["0", "1", "3", "100000"])
_NAMES = """array gres gpus gpus-per-node gpus-per-task ntasks ntasks-per-gpu ntasks-per-node nodes time signal nice
    dependency export gpu-bind mem open-mode cpus-per-task cpus-per-gpu output"""
_OPTIONS = st.builds("--{}={}".format, st.sampled_from(_NAMES.split() + list(Grammar("sbatch").kinds)), _VALUES)


@settings(max_examples=1000)
@given(st.lists(_OPTIONS | st.text(max_size=12), max_size=4), st.binary(max_size=12))
def test_the_parser_reads_or_refuses_anything(directives, tail):
    with contextlib.suppress(InvalidRequest):
        read = script.read("job", header(*directives).encode() + tail)
        job = request.batch(Options(read.directives), read, "job")
        explanation = json.loads(json.dumps(job.explanation()))
        assert explanation["gpus"] >= 0
        assert explanation["tasks"] >= 1
        assert all(job.warnings(read.text))
        assert job.fields(["job"], {})["gpus"] == explanation["gpus"]
