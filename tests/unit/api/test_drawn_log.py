"""However a log arrives, a dashboard ends up with what `gpuq logs` prints."""

import pytest

from gpuq.logs.reader import Log
from gpuq.logs.text import lines_of
from gpuq_api.queries.drawn_log import KEPT_CHARACTERS, LEFT_OUT, MAX_NEW_BYTES, DrawnLog
from tests.support.corpus import CORPUS


class Reader:
    def __init__(self, *paths):
        self.paths, self.drawn, self.cursor, self.lines = list(paths), DrawnLog(), "", ""

    def read(self):
        self.part = part = self.drawn.part_after(self.cursor, Log(self.paths))
        self.cursor, self.lines = part.cursor, (self.lines if part.continues else "") + part.lines
        return self.lines + part.open_rows


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("kind", ["lightning_bar", "transformers_trainer", "tqdm_nested_bars"])
def test_real_bars_read_in_pieces_are_drawn_as_if_read_whole(tmp_path, kind):
    data, reader = (CORPUS / kind / "output.log").read_bytes(), Reader(tmp_path / "1")
    for start in range(0, len(data), 97):
        append(tmp_path / "1", data[start : start + 97])
        text = reader.read()
    assert text.splitlines() == lines_of(data)


def test_attempts_are_divided_and_the_late_end_of_an_earlier_one_is_put_in_its_place(tmp_path):
    first, second = tmp_path / "1", tmp_path / "2"
    reader = Reader(first)
    append(first, b"\r10%\r50%")
    assert reader.read() == "50%\n"
    reader.paths.append(second)
    append(second, b"\r1%")
    assert reader.read() == "50%\n--- attempt 2 ---\n1%\n"
    append(first, b"\r60%")
    assert reader.read() == "60%\n--- attempt 2 ---\n1%\n"


def test_a_flood_is_left_out_with_a_mark_and_the_reader_keeps_what_they_had(tmp_path):
    reader = Reader(tmp_path / "1")
    append(tmp_path / "1", b"first\n")
    reader.read()
    append(tmp_path / "1", (b"x" * 99 + b"\n") * (MAX_NEW_BYTES // 30) + b"last\n")
    text = reader.read()
    assert text.startswith(f"first\n{LEFT_OUT}{'x' * 99}\n")
    assert text.endswith("last\n")
    assert len(text) < KEPT_CHARACTERS + 100
    assert reader.part.is_cut
