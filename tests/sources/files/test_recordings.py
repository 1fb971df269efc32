"""Several files, directories, globs, archives and workbooks as one recording."""

import io
import tracemalloc
import zipfile
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter

from monitor.config.root import Config
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.sources.files import inputs, spool, text, workbook
from monitor.sources.files.references import ReferenceRecordings

T = 1772615730


def build_table(rows, header="timestamp,flow", offset=0):
    return "\n".join([header, *(f"{T + row},{row + offset}" for row in rows)])


def build_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_workbook(stray_cell=None, **sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
            if stray_cell:
                sheet.write(stray_cell, "x")
    return buffer.getvalue()


# The names sort differently from the times, and the last two files overlap.
LOGS = {
    "logs/april.csv": build_table(range(20, 40)),
    "logs/march/1.csv": build_table(range(20)),
    "logs/may.csv": build_table(range(30, 50)),
    "logs/empty.csv": "timestamp,flow\n",
    "logs/tags.csv": "tag,low,high\nflow,0,100\n",
    "logs/README.txt": "Pump 2, exported weekly",
    "logs/.hidden.csv": "invalid",
    "logs/photo.jpg": "invalid",
}


@pytest.mark.parametrize("kind", ["directory", "glob", "list", "zip"])
def test_files_are_merged_by_time(tmp_path, write_file, read_paths, kind):
    paths = [write_file(name, content) for name, content in LOGS.items()]
    result = read_paths(
        {
            "directory": tmp_path / "logs",
            "glob": tmp_path / "logs/**/*.csv",
            "list": paths[:5],
            "zip": write_file("logs.zip", build_zip(LOGS)),
        }[kind]
    )
    assert result.values == {"flow": sorted([*range(50), *range(30, 40)])}
    assert "without a time column" in result.notes
    assert ("photo.jpg" in result.notes) == (kind in ("directory", "zip"))


def test_files_of_different_kinds_and_columns(tmp_path, write_file, read_paths):
    parquet = write_file("part.parquet", pl.DataFrame({"time": [T + 1], "head": [5.0]}))
    write_file("logs/a.csv.gz", build_table([0, 2]))
    write_file("logs/b.zip", build_zip({"b.parquet": parquet.read_bytes()}))
    write_file("logs/c.jsonl", f'{{"timestamp": {T + 3}, "values": {{"flow": 3}}}}')
    assert [row[3] for row in read_paths(tmp_path / "logs").rows] == [0, 5, 2, 3]


def test_later_file_resolves_the_date_order(tmp_path, write_file, read_paths):
    write_file("logs/1.csv", "time,flow\n03/04/2026 10:00,1\n")
    write_file("logs/2.csv", "time,flow\n03/14/2026 10:00,2\n")
    assert read_paths(tmp_path / "logs").times[0] == "2026-03-04 10:00:00"


def test_files_without_times_continue_in_natural_order(tmp_path, write_file, read_paths):
    for day in (1, 2, 10):
        write_file(f"logs/day{day}.csv", f"flow,head\n{day},0\n")
    result = read_paths(tmp_path / "logs")
    assert (result.values["flow"], result.times[-1]) == ([1, 2, 10], "2000-01-01 00:00:02")


def test_file_per_machine_or_sensor_is_not_merged(tmp_path, write_file, read_paths):
    for offset, name in enumerate("ab"):
        write_file(f"logs/{name}.csv", build_table(range(9), "time,value", offset))
    with pytest.raises(InputError, match=r"a\.csv and .*b\.csv have different.*--path-pattern"):
        read_paths(tmp_path / "logs")
    as_assets = read_paths(tmp_path / "logs", path_pattern="(?P<asset>[^/]+)$")
    assert as_assets.series == {"a:value": [*range(9)], "b:value": [*range(1, 10)]}
    as_channels = read_paths(tmp_path / "logs", path_pattern="(?P<asset>logs)/(?P<channel>[^/]+)$")
    assert list(as_channels.series) == ["logs:a", "logs:b"]


def test_error_names_the_file_within_the_recording(tmp_path, write_file, read_paths):
    write_file("logs/a.csv", build_table(range(3)))
    write_file("logs/b.csv", "timestamp,x,x\n1,2,3\n")
    with pytest.raises(InputError, match=r"logs/b\.csv: 2 columns are named"):
        read_paths(tmp_path / "logs")
    with pytest.raises(InputError, match="no file matches"):
        read_paths(tmp_path / "logs/*.tsv")


def test_archive_limits(read_content, monkeypatch):
    monkeypatch.setattr(inputs, "RATIO_EXEMPT_BYTES", 0)
    with pytest.raises(InputError, match="over the limit"):
        read_content(build_zip({"a.csv": b"0" * 10**7}), "a.zip")
    monkeypatch.setattr(inputs, "MAX_ARCHIVE_MEMBERS", 2)
    with pytest.raises(InputError, match="unpacks to 3 files"):
        read_content(build_zip(dict.fromkeys(["a.csv", "b.csv", "c.csv"], "")), "a.zip")


def test_workbook_with_title_mixed_cells_and_a_notes_sheet(read_content):
    rows = [
        ["Pump 2"],
        [],
        ["Date", "Time", "flow", "vacuum", "on"],
        [date(2026, 3, 4), time(9, 15, 30), 41.5, 1.25e-10, True],
        [date(2026, 3, 4), time(9, 15, 31), "Bad Input", 2.5e-11, False],
    ]
    result = read_content(build_workbook(notes=[["Exported by", "SCADA"]], data=rows), "a.xlsx")
    assert result.values == {"flow": [41.5, None], "vacuum": [1.25e-10, 2.5e-11], "on": [1, 0]}
    assert result.times == ["2026-03-04 09:15:30", "2026-03-04 09:15:31"]


def test_sheet_per_machine(read_content):
    def build_rows(offset):
        return [["Time", "flow"], *([datetime(2026, 3, 4, row), row + offset] for row in range(9))]

    content = build_workbook(north=build_rows(0), south=build_rows(10))
    with pytest.raises(InputError, match=r"xlsx/north and .*xlsx/south have different"):
        read_content(content, "a.xlsx")
    assert read_content(content, "a.xlsx", sheet="south").values["flow"][0] == 10
    named = read_content(content, "a.xlsx", path_pattern="(?P<asset>[^/]+)$")
    assert list(named.series) == ["north:flow", "south:flow"]


def test_workbook_limits(read_content, monkeypatch):
    rows = [["Time", "flow"], [T, 1]]
    with pytest.raises(InputError, match="cannot be read within 512 MiB"):
        read_content(build_workbook(stray_cell="XFD1048576", data=rows), "a.xlsx")
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(InputError, match=r"unpacks to .* over the limit of 10,000"):
        read_content(build_workbook(data=rows), "a.xlsx")


def test_reference_is_read_whole_in_bounded_memory(write_file, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 2**16)
    batch = [Readings.from_table("pump", ["flow"], *pl.DataFrame([[0], [0.0]]).to_numpy().T)]

    def measure_peak(row_count):
        path = write_file("reference.csv", build_table(range(row_count)))
        tracemalloc.start()
        ((asset, parts),) = ReferenceRecordings(Config(), path).find_references(batch, ())
        total = sum(part.value.sum() for part in parts if part.asset == asset == "pump")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert total == sum(range(row_count))
        return peak_bytes

    measure_peak(20_000)
    assert measure_peak(300_000) < 1.3 * measure_peak(50_000)


@pytest.mark.parametrize("title", [[], [["Pump 2"], []], [["Week", 10]]])
def test_workbook_values_do_not_depend_on_the_first_row(read_content, title):
    rows = [[datetime(2026, 3, 4, 9, 0, row), 101 + row % 2, (row + 1) * 1e-11] for row in range(6)]
    rows[5][2] = "Bad"
    content = build_workbook(data=[*title, ["Time", "Tag", "Value"], *rows, ["Total"]])
    result = read_content(content, "a.xlsx")
    assert result.values["102"] == [
        pytest.approx(2e-11, 1e-9, 0),
        pytest.approx(4e-11, 1e-9, 0),
        None,
    ]
    assert result.times[0] == "2026-03-04 09:00:00"


def test_workbook_without_a_header_keeps_its_first_row(read_content):
    rows = [[datetime(2026, 3, 4, row), row + 0.5] for row in range(3)]
    assert read_content(build_workbook(data=rows), "a.xlsx").values == {"column_2": [0.5, 1.5, 2.5]}


def test_workbook_with_several_cell_types_in_a_column(read_content):
    cells = [True, datetime(2026, 1, 1), timedelta(hours=1), 2.5, "Bad"]
    rows = [
        [datetime(2026, 3, 4, row), row, cell, cells[row % 2]] for row, cell in enumerate(cells)
    ]
    content = build_workbook(data=[["Time", "flow", "note", "other"], *rows])
    assert read_content(content, "a.xlsx").values["flow"] == [0, 1, 2, 3, 4]
