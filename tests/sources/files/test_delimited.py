import gzip

import pytest

from monitor.config.files import FileSettings
from monitor.model.errors import InputError
from monitor.sources.files import FileReader, text

HEADER = "timestamp,flow,pressure\n"
BODY = "2026-03-14 09:15:30,41.5,1206.25\n2026-03-14 09:15:31,-0.125,1206.5\n"
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = [
    ("default", "flow", "2026-03-14 09:15:30", 41.5),
    ("default", "pressure", "2026-03-14 09:15:30", 1206.25),
    ("default", "flow", "2026-03-14 09:15:31", -0.125),
    ("default", "pressure", "2026-03-14 09:15:31", 1206.5),
]


def quote_cells(content, separator=","):
    rows = (line.split(";" if ";" in line else ",") for line in content.splitlines())
    return "\n".join(separator.join(f'"{cell}"' for cell in row) for row in rows)


EQUIVALENT_FILES = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n") + ",,\n\n",
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before commas": CLEAN.replace(",", " ,"),
    "quoted": quote_cells(CLEAN),
    "quoted and spaced": quote_cells(CLEAN, ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows only": HEADER + BODY.replace("\n", ",\n"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas in quotes": quote_cells(GERMAN),
    "thousands points": GERMAN.replace("1206", "1.206"),
    "thousands spaces": GERMAN.replace("1206", "1\xa0206"),
    "thousands commas": quote_cells(CLEAN.replace(",", ";").replace("1206", "1,206")),
    "typeset minus": CLEAN.replace("-0.", "\N{MINUS SIGN}0."),
    "minus in brackets": CLEAN.replace("-0.125", "(0.125)"),
    "minus at the end": CLEAN.replace("-0.125", "0.125-"),
    "full-width digits": CLEAN.replace("41.5", "\uff14\uff11\uff0e\uff15"),
    "exponents": CLEAN.replace("41.5", "4.15E+01"),
    "title": "Pump 2, March\n\n" + CLEAN,
    "export details": "Site,North,\nExported,2026-03-15,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "comments": "# logger 7\n# started 09:15:30\n" + CLEAN,
    "units": HEADER + "UTC,m3/h,kPa\n" + BODY,
    "group names": ",Pump,Pump\n" + CLEAN,
    "totals": CLEAN + "Total,41.375,2412.75\n",
    "two exports joined": CLEAN.replace("25\n2026", f"25\n{HEADER}2026"),
    "newest first": HEADER + "".join(reversed(BODY.splitlines(keepends=True))),
    "pandas index": "".join(map("{},{}\n".format, ["", 0, 1], CLEAN.splitlines())),
    "other time name": CLEAN.replace("timestamp", "Aufgezeichnet am"),
    "date and time apart": CLEAN.replace("timestamp", "Date,Time").replace(" ", ","),
}


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_saved_variants_equal_the_clean_file(read_content, content):
    assert read_content(content).rows == EXPECTED


@pytest.mark.parametrize("name", ["a.CSV", "a.txt", "a", "a.csv.gz", "a [1]*.tsv"])
def test_file_name_and_gzip(read_content, name):
    assert read_content(CLEAN, name).rows == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_byte_order_mark_selects_the_encoding(read_content, encoding):
    content = ("\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n")).encode(encoding)
    assert read_content(content, "a.txt").rows == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_encoding_without_bom_requires_the_option(read_content, encoding):
    content = CLEAN.replace("flow", "Kühlung °C").encode(encoding)
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        read_content(content)
    assert read_content(content, encoding=encoding).values["Kühlung °C"] == [41.5, -0.125]


def test_ambiguous_comma_requires_the_option(read_content):
    content = 'timestamp,flow\n1772615730,"1,234"\n1772615731,"12,345"\n'
    with pytest.raises(InputError, match=r"comma in 1,234 could mark.*--decimal"):
        read_content(content)
    assert read_content(content, decimal=",").values["flow"] == [1.234, 12.345]
    assert read_content(content, decimal=".").values["flow"] == [1234, 12345]


def test_points_are_thousands_separators_with_decimal_commas(read_content):
    content = "timestamp;flow;speed\n1772615730;0,5;1.480\n1772615731;1,234;1.481\n"
    assert read_content(content).values == {"flow": [0.5, 1.234], "speed": [1480, 1481]}


def test_historian_states_are_missing_and_counted_by_text(read_content):
    result = read_content(
        "Timestamp,PT204.PV,FT205.PV\n"
        "04-Mar-26 10:15:30,Bad Input,41.0\n"
        "04-Mar-26 10:15:31,6.25,Bad Input\n"
        "04-Mar-26 10:15:32,I/O Timeout,inf\n"
        "04-Mar-26 10:15:33,NaN,TRUE\n"
    )
    assert result.values == {"PT204.PV": [None, 6.25, None, None], "FT205.PV": [41, None, None, 1]}
    assert result.statistics.missing_counts == {
        "'Bad Input'": 2,
        "'I/O Timeout'": 1,
        "not_finite": 2,
    }
    assert "5 missing values: not_finite (2), 'Bad Input' (2)" in result.notes


def test_empty_cell_is_no_reading(read_content):
    result = read_content(
        '"t_stamp","a","b"\n"2026-03-04 10:15:30.250","6.25",""\n2026-03-04 10:15:31,,7\n'
    )
    assert result.rows == [
        ("default", "a", "2026-03-04 10:15:30.250000", 6.25),
        ("default", "b", "2026-03-04 10:15:31", 7),
    ]
    assert not result.statistics.missing_counts


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("1.5,2\n3.5,4\n", ["column_1", "column_2"]),
        ("0,1\n1.5,2\n3.5,4\n", ["0", "1"]),
        ("timestamp,101,102\n1772615730,1.5,2\n1772615731,3.5,4\n", ["101", "102"]),
        ("timestamp,asset,1,2\n1772615730,p,1.5,2\n1772615731,p,3.5,4\n", ["1", "2"]),
        ("2026-03-04 10:00:00,1.5,2\n2026-03-04 10:00:01,3.5,4\n", ["column_2", "column_3"]),
    ],
)
def test_missing_or_numeric_header_loses_no_row(read_content, content, names):
    assert read_content(content).values == dict(zip(names, [[1.5, 3.5], [2, 4]], strict=True))


def test_row_with_extra_cell_is_skipped(read_content):
    result = read_content(CLEAN + "2026-03-14 09:15:32,41,5,1206.5\n")
    assert result.rows == EXPECTED
    assert "skipped 1 row with more cells than there are column names, first line 4" in result.notes


INVALID_FILES = {
    "": "the file is empty",
    HEADER: "column names but no rows",
    "timestamp,flow,flow\n" + BODY: "2 columns are named 'flow'",
    HEADER + BODY.replace(".", ","): "line 2 has more cells than the 3 column names",
    CLEAN + '2026-03-14 09:15:32,3" pipe,1\n' * 3: "line 4 has a stray quotation mark",
    "timestamp,mode\n1772615730,auto\n1772615731,manual\n": "no readings.*non-numeric: mode",
    "timestamp,*,^a$\n" + BODY: "looks like a pattern",
    "t\0i\0m\0e\0\n\0": "the header is not utf-8 text",
    "time flow\n1.5 2.5\n2.5 3.5\n": "separate.*commas",
}


@pytest.mark.parametrize(("content", "message"), INVALID_FILES.items())
def test_error_names_the_file_and_the_cause(read_content, content, message):
    with pytest.raises(InputError, match=f"plant.csv: .*{message}"):
        read_content(content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK", "cannot read the workbook"),
        ("a.ods", b"PK", "save it as .xlsx or CSV"),
        ("a.7z", b"7z", "unpack the file first"),
        ("a.zip", b"PK", "compressed data is damaged"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "compressed data is damaged"),
        ("a.parquet", b"PAR1 and no more", "cannot read it"),
    ],
)
def test_unsupported_or_damaged_files(read_content, name, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content, name)


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        FileReader(tmp_path / "absent.csv", FileSettings())
    with pytest.raises(InputError, match="found no file that ends in"):
        FileReader(tmp_path, FileSettings())


def test_size_limits(read_content):
    with pytest.raises(InputError, match=r"a line is over"):
        read_content("x" * (2 * text.MAX_LINE_BYTES), "endless.csv.gz")
    wide = ",".join(f"c{number}" for number in range(200)) + "\n" + "1," * 200
    with pytest.raises(InputError, match=r"200 columns.*bounds\.channels_per_asset"):
        read_content(wide, bounds={"channels_per_asset": 10})
    many_assets = "timestamp,asset,a\n" + "".join(
        f"1772615730,p{number},1\n" for number in range(50)
    )
    with pytest.raises(InputError, match=r"names in 'asset'; raise bounds\.assets"):
        read_content(many_assets, bounds={"assets": 5, "channels_per_asset": 5})


@pytest.mark.parametrize("separator", [";", ","])
def test_thousands_point_in_a_later_block(read_content, small_blocks, separator):
    cells = ["0,5"] * 200 + ["1.480"] + ["0,5"] * 200
    lines = [f'{1772615730 + row}.5{separator}"{cell}"' for row, cell in enumerate(cells)]
    values = read_content("\n".join([f"time{separator}a", *lines])).values["a"]
    assert values == [0.5] * 200 + [1480] + [0.5] * 200
