import contextlib
import csv
import io
import subprocess
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps import tables, text_files, values
from gpuq.sweeps.template import command_of
from gpuq.wire.requests import RunSpec, SweepSpec
from tests.support.sweeps import rows_of

ROWS = [{"lr": "0.10", "id": "007"}, {"lr": "1e-3", "id": "no"}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a, b,c", ["a", "b", "c"]),
        ("[007,1.10,no]", ["007", "1.10", "no"]),
        ("[1,2],[3,4]", ["[1,2]", "[3,4]"]),
        ("[[1,2]]", ["[1,2]"]),
        ("O'Neil,'a,b',''", ["O'Neil", "a,b", ""]),
        ("range[4]", ["0", "1", "2", "3"]),
        ("range[3:1:-1]", ["3", "2", "1"]),
        ("range[08:10]", ["08", "09", "10"]),
        ("range[0:1:0.4]", ["0", "0.4", "0.8"]),
        ("range[100:300:100]", ["100", "200", "300"]),
        ("linspace[0:1:5]", ["0", "0.25", "0.5", "0.75", "1"]),
        ("linspace[0:1:4]", ["0", "0.333333333333", "0.666666666667", "1"]),
        ("logspace[-4:-1:4]", ["0.0001", "0.001", "0.01", "0.1"]),
    ],
)
def test_values_are_read_as_typed(text, expected):
    assert list(values.parse(text)) == expected


@pytest.mark.parametrize(
    "text", ["", "a,,b", "[a,b", "range[0]", "range[1:5:0]", "range[5:1]", "range(4)", "logspace[1:2]"]
)
def test_doubtful_values_are_refused(text):
    with pytest.raises(InvalidRequest):
        values.parse(text)


@given(st.decimals(-9, 9, places=2), st.decimals(0, 9, places=2), st.decimals("0.01", 3, places=2))
def test_a_decimal_range_is_exact_and_never_passes_its_end(first, length, step):
    found = [Decimal(value) for value in values.parse(f"range[{first}:{first + length}:{step}]")]
    assert found == [first + step * index for index in range(len(found))]
    assert found[-1] <= first + length < found[-1] + step


@given(st.lists(st.sampled_from(["range[", "logspace[", "linspace[", *"[]:,.-e'\" 0179"]), max_size=12).map("".join))
@settings(max_examples=500)
def test_any_values_are_read_or_refused(text):
    with contextlib.suppress(InvalidRequest):
        assert 1 <= len(rows_of(SweepSpec(["go"], params={"x": text}))) <= 100_000


@given(st.text("ab '\"$`\\\n;*()#{}", max_size=8))
@settings(max_examples=40)
def test_a_value_stays_one_word_wherever_it_stands_in_a_shell_line(value):
    line = """printf '%s|' {x} "<{x}>" '<{x}>' "$(printf '%s.' {x})" \\'{x} "${x}" """
    printed = subprocess.check_output(
        command_of(RunSpec([line], shell=True, params_as="flags"), Row({"x": value})), text=True
    )
    assert printed == f"{value}|<{value}>|<{value}>|{value}.|'{value}||"


@pytest.mark.parametrize("line", ["echo `echo {x}`", "cat <<E\n{x}\nE", "echo # {x}", "echo $(( {x} ))"])
def test_a_value_that_cannot_be_quoted_is_refused(line):
    assert rows_of(SweepSpec([line], shell=True, params={"x": ["1"]}))
    with pytest.raises(InvalidRequest, match="one word"):
        rows_of(SweepSpec([line], shell=True, params={"x": ["1", "a b"]}))


@pytest.mark.parametrize(
    "text",
    [
        "lr,id\n0.10,007\n1e-3,no",
        "\ufefflr;id\r\n\r\n0.10;007\r\n;\r\n1e-3;no\r\n",
        "lr\tid\r0.10\t007\r1e-3\tno\r",
        'sep=;\n"lr";"id"\n"0.10";"007"\n"1e-3";"no"\n',
        "Runs for Tuesday,,\n\n,lr, id\n,0.10, 007 \n,1e-3,no\n",
        "Runs\nlr,id,\n0.10,007,\n# the next is a guess\n1e-3,no,\n",
        '[{"lr": 0.10, "id": "007"}, {"lr": 1e-3, "id": "no"}]',
        '{"lr": 0.10, "id": "007"}\n{"lr": 1e-3, "id": "no"}\n',
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(text):
    assert tables.read_table(text_files.decode(text.encode())).rows == ROWS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no rows"),
        (b"0.1,1\n0.2,2\n", "no header"),
        (b"learning rate,opt\nlow,adam\nhigh,sgd\n", "'learning rate'"),
        (b"lr,lr\n1,2\n", "twice"),
        (b"lr,id\n1\n", "line 2"),
        (b"lr,id\n1,2,3\n", "line 2"),
        (b"lr;id\n0,1;2\n", "decimal comma"),
        ("lr\n1\n".encode("utf-16"), "UTF-8"),
        (b'{"lr": [1, 2]}', "array of rows"),
        (b"[1, 2]", "row 1"),
        (b"n\n" + b"1\n" * 100_001, "100,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_doubtful_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(InvalidRequest, match=cause):
        tables.read_table(text_files.decode(data))


@given(
    st.lists(
        st.lists(st.text('ab,;"\n 1', min_size=1).map(lambda text: f"x{text}x"), min_size=2, max_size=2), min_size=1
    ),
    st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_saves_comes_back(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([["a", "b"], *rows])
    assert tables.read_table(file.getvalue()).rows == [{"a": a, "b": b} for a, b in rows]


@given(st.text('ab1,;\t"\n\r #[]{}:\\', max_size=30))
@settings(max_examples=500)
def test_any_file_is_read_or_refused(text):
    for read in (tables.read_table, tables.read_commands):
        with contextlib.suppress(InvalidRequest):
            assert read(text)


def test_commands_skip_comments_and_join_continued_lines():
    assert tables.read_commands("#!/bin/sh\r\n\r\na \\\r\n  b\r\n  # no\r\nc \\\\\r\nd") == ["a   b", "c \\\\", "d"]


def test_a_parameter_in_the_wrong_case_is_not_appended_in_silence():
    with pytest.raises(InvalidRequest, match="differ in case"):
        rows_of(SweepSpec(["go", "{lr}"], rows=[{"LR": "1"}]))
