"""Tables that hold more than runs, and files that were given to the wrong option."""

import pytest

from gpuq.errors import InvalidRequest
from gpuq.sweeps import tables

ROWS = [{"lr": "0.1", "opt": "adam"}, {"lr": "0.2", "opt": "sgd"}]


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("lr,opt\nfloat,str\n0.1,adam\n0.2,sgd\n", "line 2 seems to hold types"),
        ("lr\topt\n<dbl>\t<chr>\n0.1\tadam\n0.2\tsgd\n", "line 2 seems to hold types"),
        ("lr,opt\n(1/step),\n0.1,adam\n0.2,sgd\n", "line 2 seems to hold types or units"),
        ("lr,opt\n-,\n0.1,adam\n0.2,sgd\n", "line 2 seems to hold types or units"),
        ("lr,opt\n0.1,adam\n0.2,sgd\nTotal,2\n", "line 4 seems to hold totals"),
        ("lr,opt\n0.1,adam\n0.2,sgd\n\nAverage,\n", "line 5 seems to hold totals"),
        (",lr,opt\n0,0.1,adam\n1,0.2,sgd\nTotal,0.3,\n", "line 4 seems to hold totals"),
        (",lr,opt\n0,0.1,adam\n1,0.2,sgd\n", None),
        (",Unnamed: 0,lr,opt\n0,4,0.1,adam\n1,9,0.2,sgd\n", None),
        ('"","lr","opt"\n"1",0.1,"adam"\n"2",0.2,"sgd"\n', None),
        (",lr,opt\nfirst,0.1,adam\nsecond,0.2,sgd\n", "passed over as an index"),
        ("| lr | opt |\n|---|---|\n| 0.1 | adam |\n| 0.2 | sgd |\n", None),
        ("```csv\nlr,opt\n0.1,adam\n0.2,sgd\n```\n", None),
        ("Date: Tuesday\nlr,opt\n0.1,adam\n0.2,sgd\n", None),
    ],
)
def test_what_is_no_run_is_passed_over(text, remark):
    table = tables.read_table(text)
    assert table.rows == ROWS
    assert remark in "\n".join(table.remarks) if remark else not table.remarks


@pytest.mark.parametrize(
    "text",
    [
        "dtype\nfloat16\nfloat32\n",
        "dtype,lr\nfloat16,0.1\nbf16,0.2\n",
        "reduction,lr\nmean,0.1\nsum,0.2\n",
        "norm,lr\nlayer,0.1\ntotal,0.2\n",
        "clip,opt\nnone,adam\n1.0,sgd\n",
        ",opt\n0,adam\n1,sgd\n",
    ],
)
def test_runs_that_look_like_types_or_totals_are_kept(text):
    table = tables.read_table(text)
    assert (len(table.rows), table.remarks) == (2, [])


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("lr,opt\nlearning rate,optimizer\n0.1,adam\n0.2,sgd\n", "line 2 has 'learning rate' for lr"),
        ("lr\n0.1\n#DIV/0!\n0.2\n", "line 3 has '#DIV/0!'"),
        ("resnet18\nresnet34\nresnet50\n", "'resnet18' on line 1 is taken for the name"),
        ("data/a.txt\ndata/b.txt\ndata/c.txt\n", "is taken for the name"),
    ],
)
def test_a_row_or_a_header_in_doubt_is_kept_with_a_remark(text, remark):
    table = tables.read_table(text)
    assert len(table.rows) == text.count("\n") - 1
    assert remark in table.remarks[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0.1\n0.01\n", "list of values with no header.*-p NAME=VALUES"),
        ("[0.1, 0.01]", "-p NAME=VALUES"),
        ("lr: [0.1, 0.2]\nopt: [adam, sgd]\n", "YAML"),
        ("- lr: 0.1\n  opt: adam\n- lr: 0.2\n  opt: sgd\n", "YAML"),
        ("method: grid\nparameters:\n  lr:\n    values: [1, 2]\n", "use --sweep-file"),
        ('{"method": "grid", "parameters": {"lr": {"value": 1}}}', "use --sweep-file"),
        ("python a.py --lr 1\npython a.py --lr 2\n", "use --commands"),
        ("--lr 1\n--lr 2\n", "list of arguments"),
    ],
)
def test_a_file_that_is_no_table_is_named_for_what_it_seems(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        tables.read_table(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/bin/bash\nfor lr in 1 2; do\n  go $lr\ndone\n", "shell script: line 2.*gpuq submit -- bash FILE"),
        ("#!/bin/sh\n#SBATCH -G1\nif true\nthen go\nfi\n", "gpuq sbatch FILE"),
        ("train() {\n  go\n}\ntrain\n", "shell script: line 1"),
        ("python <<EOF\nprint(1)\nEOF\n", "shell script: line 1"),
        ("lr,opt\n0.1,adam\n", "use --params"),
        ("lr\n0.1\n0.2\n", "use --params"),
        ('[{"lr": 1}]', "use --params"),
        ("method: grid\nparameters: {}\n", "use --sweep-file"),
    ],
)
def test_a_file_whose_lines_cannot_run_alone_is_named_for_what_it_seems(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        tables.read_commands(text)


def test_a_block_on_one_line_is_a_command():
    lines = ["for n in 1 2; do go $n; done", "{ a; b; } > log", "[ -e x ] || go", "python -c 'a; if b: c'", "done.sh"]
    assert tables.read_commands("\n".join(lines)) == lines
