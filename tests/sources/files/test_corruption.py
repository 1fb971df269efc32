import numpy as np
import pytest

LINES = [f"{1772615730 + row},{row}.25,{row}.75".encode() for row in range(300)]
DEFECTS = {
    "invalid bytes": lambda line: line[:14] + b"\xff\x81\x00\x9d",
    "a flipped byte": lambda line: line[:-2] + b"\xb5" + line[-1:],
    "zeros after a power cut": lambda line: bytes(500) + line,
    "truncated": lambda line: line[:12],
    "joined": lambda line: line[:-1] + line,
    "an opening quote": lambda line: line[:11] + b'"' + line[11:],
    "an inner quote": lambda line: line[:-1] + b'"5',
    "a log message": lambda line: b"ERROR: card not ready",
}


@pytest.mark.parametrize("is_small", [False, True], ids=["one block", "many blocks"])
@pytest.mark.parametrize("corrupt", DEFECTS.values(), ids=DEFECTS)
def test_only_corrupt_lines_are_skipped(read_content, request, corrupt, is_small):
    if is_small:
        request.getfixturevalue("small_blocks")
    corrupt_rows = (3, 150, 299)
    lines = [corrupt(line) if row in corrupt_rows else line for row, line in enumerate(LINES)]
    result = read_content(b"\n".join([b"time,a,b", *lines]))
    rows = [row for row in range(300) if row not in corrupt_rows]
    assert result.values == {"a": [row + 0.25 for row in rows], "b": [row + 0.75 for row in rows]}
    assert result.statistics.skipped_row_counts.total() == 3
    assert "first line 5" in result.notes or "first '1772615733'" in result.notes


@pytest.mark.parametrize("seed", range(10))
def test_random_bytes_never_change_other_rows(read_content, seed):
    rng, lines = np.random.default_rng(seed), list(LINES)
    corrupt_rows = rng.choice(300, 5, replace=False).tolist()
    for row in corrupt_rows:
        lines[row] = rng.bytes(rng.integers(1, 200))
    result = read_content(b"\n".join([b"time,a,b", *lines]))
    assert result.values["a"] == [row + 0.25 for row in range(300) if row not in corrupt_rows]


def test_rows_without_trailing_empty_cells_are_kept(read_content):
    lines = [
        line.rpartition(b",")[0] if 100 <= row < 116 else line for row, line in enumerate(LINES)
    ]
    result = read_content(b"\n".join([b"time,a,b", *lines]))
    assert (len(result.values["a"]), len(result.values["b"])) == (300, 284)


def test_tag_in_another_encoding_is_counted_with_the_option(read_content):
    tags = ["Kühlung", *(f"tag{number}" for number in range(30))]
    lines = [f"{1772615730 + row},{tag},1" for row in range(10) for tag in tags]
    content = "\n".join(["time,tag,value", *lines]).encode("cp1252")
    assert "10 rows with corrupt bytes or another --encoding" in read_content(content).notes
    assert len(read_content(content, encoding="cp1252").values["Kühlung"]) == 10


@pytest.mark.parametrize("line", [b"{broken", b"\xff\x00", b"[" * 100_000, b"5", b'{"a":' * 5000])
def test_only_the_corrupt_json_line_is_skipped(read_content, line):
    content = b'{"ts":1772615730,"a":1}\n%s\n{"ts":1772615731,"a":true}\n' % line
    result = read_content(content, "a.jsonl")
    assert (result.values, result.statistics.skipped_row_counts.total()) == ({"a": [1, 1]}, 1)
