"""Finds the column names among the first rows of a table."""

import re
from collections import Counter
from collections.abc import Sequence

from monitor.config.names import clean_name, normalize_unicode
from monitor.decode.roles import Role, has_role
from monitor.model.errors import InputError
from monitor.sources.files.inputs import NoDataError

HEAD_ROWS = 200
NUMBER_OR_TIME = re.compile(
    r"[-+]?[.,]?\d[\d\s.,:/+\-TZ]*([eE][-+]?\d+|[AP]M|UTC)?|.*\d:\d\d:\d\d.*"
)
INFLUX_ANNOTATIONS = ("#group", "#datatype", "#default")

Row = Sequence[str]


def find_header(rows: Sequence[Row]) -> tuple[list[str], int]:
    """Return the column names, empty where missing, and the number of rows before the data."""
    rows = [
        [] if row and row[0] in INFLUX_ANNOTATIONS else list(map(str.strip, row)) for row in rows
    ]
    counts = [len(row) - row.count("") for row in rows]
    if not any(counts):
        raise NoDataError("the file is empty; export it again")
    # A high quantile and not the maximum, because a corrupt line may be two lines joined.
    non_zero = sorted(filter(None, counts))
    width = non_zero[len(non_zero) * 9 // 10]
    text_rows = {index for index, row in enumerate(rows) if _is_all_text(row)}
    candidates = [
        index
        for index in sorted(text_rows)
        if 2 * counts[index] > width
        # Paired columns have one name for each time and value.
        or (2 * counts[index] == width and _is_paired(rows, index))
    ]
    if candidates:
        # Titles and group names have fewer distinct cells, and a row of units comes later.
        first = last = max(candidates, key=lambda index: _score_as_header(rows[index]))
        while last + 1 in text_rows and not _is_text_data(rows[last + 2 :]):
            last += 1
        if len(rows) > last + 1 and "Number of Values:" in rows[last + 1]:  # PI DataLink
            last += 1
        names = _qualify_names(rows[first], rows[first - 1] if first else ())
        return names + [""] * (width - len(names)) * (2 * counts[first] == width), last + 1
    first = next(index for index, count in enumerate(counts) if count >= max(width - 1, 1))
    if sum(bool(re.search(r"\d:\d\d", cell)) for cell in rows[first]) > max(2, 0.9 * width - 1):
        raise InputError("the times are in a row; transpose the table, to one row for each time")
    is_range = rows[first] == [str(index) for index in range(len(rows[first]))]
    if is_range or any(has_role(cell, Role.TIME) for cell in rows[first]):
        return list(rows[first]), first + 1
    return [f"column_{index + 1}" for index in range(len(rows[first]))], first


def make_unique_names(names: Sequence[str], max_columns: int) -> tuple[str, ...]:
    """Normalize whitespace. The suffix `(column N)` disappears again in `normalize_name`."""
    if len(names) > max_columns:
        raise InputError(
            f"the table has {len(names):,} columns; split it, or raise bounds.channels_per_asset"
        )
    names = [" ".join(clean_name(name).split()) for name in names]
    unique_names: list[str] = []
    first_names: dict[str, str] = {}  # By NFKC form.
    for number, name in enumerate(names, 1):
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            raise InputError(f"the column name {name!r} looks like a pattern; rename the column")
        is_repeat = (key := normalize_unicode(name)) in first_names
        if (first_name := first_names.setdefault(key, name)) != name:
            raise InputError(
                f"the columns {first_name!r} and {name!r} differ only in Unicode form;"
                " merge them, or rename one"
            )
        if name and is_repeat and not has_role(name, Role.TIME, Role.QUALITY, Role.QUALITY_HINT):
            raise InputError(f"{names.count(name)} columns are named {name!r}; rename one")
        unique_names.append(f"{name} (column {number})".strip() if is_repeat or not name else name)
    return tuple(unique_names)


def is_unnamed(name: str) -> bool:
    return name.startswith("(column ")


def _qualify_names(names: Row, groups: Row) -> list[str]:
    """Prefix repeated names with the group name above them, as in a merged spreadsheet cell."""
    counts = Counter(filter(None, names))
    if max(counts.values()) == 1 or len(set(groups) - {""}) < 2:
        return list(names)
    qualified, group = [], ""
    for name, cell in zip(names, [*groups, *[""] * len(names)], strict=False):
        group = cell or group
        if counts[name] > 1 and not has_role(name, Role.TIME):
            name = group if has_role(name, Role.VALUE) else f"{group} {name}"
        qualified.append(name)
    return qualified


def _is_all_text(row: Row) -> bool:
    return any(row) and not any(NUMBER_OR_TIME.fullmatch(cell) for cell in row)


def _is_paired(rows: Sequence[Row], index: int) -> bool:
    """Whether every other cell is a tag name. A single name is a title, except in PI DataLink."""
    row, following = rows[index], rows[index + 1] if index + 1 < len(rows) else ()
    is_alternating = not (any(row[::2]) and any(row[1::2]))
    return is_alternating and (any(row[2:]) or "Number of Values:" in following)


def _score_as_header(row: Row) -> tuple[int, bool]:
    has_time = any(has_role(cell, Role.TIME) for cell in row)
    return len(set(row) - {""}) + has_time, has_time


def _is_text_data(following_rows: Sequence[Row]) -> bool:
    """Whether text under the names is data, such as `true` or `Bad Input`, and not units."""
    return bool(following_rows) and all(map(_is_all_text, following_rows[:3]))
