import json
import unicodedata

import pytest

from monitor.model.errors import InputError


def to_full_width(text):
    return "".join(chr(ord(character) + 0xFEE0) for character in text)


def build_long_table(tag, asset, changed_row):
    rows = [
        (1773522930 + row, *((asset, tag) if row == changed_row else ("P1", "débit1")), row)
        for row in range(60)
    ]
    lines = [f"{t},{asset},{tag},{v}.5\n{t},P1,speed,{v}" for t, asset, tag, v in rows]
    return "\n".join(["time,asset,tag,value", *lines])


@pytest.mark.parametrize("changed_row", [0, 50])
@pytest.mark.parametrize(
    ("tag", "asset"),
    [
        ("débit" + to_full_width("1"), "P1"),
        (unicodedata.normalize("NFD", "débit1"), "P1"),
        ("débit1", to_full_width("P1")),
    ],
)
def test_equivalent_spelling_in_a_row_is_the_same_series(
    read_content, small_blocks, tag, asset, changed_row
):
    expected = read_content(build_long_table(tag, asset, None))
    result = read_content(build_long_table(tag, asset, changed_row))
    assert result.rows == expected.rows
    assert "merged names that differ only in Unicode form" in result.notes


def test_equivalent_headers_of_two_files_are_one_channel(write_file, read_paths):
    first = write_file("1.csv", "time,flow\n1773522930,1\n")
    second = write_file("2.csv", f"time,{to_full_width('flow')}\n1773522931,2\n")
    assert read_paths([first, second]).values == {"flow": [1, 2]}


def test_equivalent_spelling_in_a_message_is_the_same_channel(read_content):
    lines = [
        json.dumps({"timestamp": 1773522930 + row, "channel": name, "value": row})
        for row, name in enumerate(["flow", to_full_width("flow"), "flow"])
    ]
    assert read_content("\n".join(lines), "plant.jsonl").values == {"flow": [0, 1, 2]}


def test_single_spelling_is_kept_as_written(read_content):
    names = ["flow m³/h", to_full_width("T1")]
    assert list(read_content(f"time,{','.join(names)}\n1773522930,1,2\n").values) == names


def test_equivalent_columns_of_one_table_are_an_error(read_content):
    with pytest.raises(InputError, match="'x2' and 'x²' differ only in Unicode form"):
        read_content("time,x2,x²\n1773522930,1,2\n")
