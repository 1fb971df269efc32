"""Reads `channels.map`: the asset, channel, unit and role of each tag, and asset labels."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

import webencodings

RoleName = Literal["measurement", "state", "setpoint", "counter", "angle"]

MAX_FILE_BYTES = 32 * 2**20
MAX_CELL_LENGTH = 200
TAG_COLUMNS = ("tag", "asset", "channel", "unit", "role")
# A spreadsheet keeps a formula-like or numeric cell as text if an apostrophe precedes it.
TEXT_PREFIX = re.compile(r"^'(?=[=+@'\d-])")

Name = tuple[str, str]  # An asset and a channel.


class TagMap:
    """The path of a CSV file of tags."""

    targets: dict[str, Name]
    units: dict[Name, str]
    roles: dict[Name, str]
    labels: dict[str, dict[str, str]]  # By asset.

    def __init__(self, path: object) -> None:
        self.path = Path(str(path))
        self.targets, self.units, self.roles, self.labels = {}, {}, {}, {}
        tags_by_target: dict[Name, str] = {}
        for line_number, row in _read_rows(self.path):
            try:
                self._add_row(row, tags_by_target)
            except ValueError as error:
                raise ValueError(f"{self.path}:{line_number}: {error}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TagMap) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        return str(self.path)

    def _add_row(self, row: dict[str, str], tags_by_target: dict[Name, str]) -> None:
        tag, asset, channel, unit, role = (row.pop(column, "") for column in TAG_COLUMNS)
        if not (tag and asset):
            raise ValueError(f"{'asset' if tag else 'tag'} is empty; fill it in or delete the row")
        if tag in self.targets:
            raise ValueError(f"tag {tag!r} is listed twice")
        target = asset, channel or tag
        if tags_by_target.setdefault(target, tag) != tag:
            raise ValueError(f"{'/'.join(target)} is already mapped from {tags_by_target[target]}")
        if role and role.lower() not in get_args(RoleName):
            raise ValueError(f"role {role!r} is not one of {', '.join(get_args(RoleName))}")
        self.targets[tag] = target
        if unit:
            self.units[target] = unit
        if role:
            self.roles[target] = role.lower()
        for name, value in row.items():
            if value and self.labels.setdefault(asset, {}).setdefault(name, value) != value:
                previous = self.labels[asset][name]
                raise ValueError(
                    f"{name} of {asset} is {value!r}, but {previous!r} in an earlier row"
                )


def escape_cell(text: str) -> str:
    """Prefix text that a spreadsheet would convert to a formula, number or date."""
    return f"'{text}" if TEXT_PREFIX.match(f"'{text}") else text


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"{path} exceeds {MAX_FILE_BYTES:,} bytes")
    try:
        return str(webencodings.decode(data, webencodings.UTF8, "strict")[0])
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """Return the index of the header line and its separator."""
    for index, line in enumerate(lines):
        for separator in ",;\t|":
            if {"tag", "asset"} <= {
                cell.strip().strip('"') for cell in line.lower().split(separator)
            }:
                return index, separator
    raise ValueError(f"{path} has no header with the columns tag and asset")


def _read_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the line number and the cells by column of each non-empty row."""
    lines = io.StringIO(_read_text(path), newline="").readlines()
    start, separator = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        columns = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in next(reader)]
        if repeated := [name for name in columns if name and columns.count(name) > 1]:
            raise ValueError(f"column {repeated[0]!r} occurs twice")
        for raw_cells in reader:
            cells = [TEXT_PREFIX.sub("", cell.strip()) for cell in raw_cells]
            row = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
            if len(row) < sum(map(bool, cells)):
                raise ValueError("a cell has no column name; quote cells that contain a separator")
            if any(len(cell) > MAX_CELL_LENGTH for cell in cells):
                raise ValueError(f"a cell exceeds {MAX_CELL_LENGTH} characters")
            if re.search(r"[\x00-\x08\x0e-\x1f]", "".join(cells)):
                raise ValueError("a cell contains a control character")
            if row:
                yield start + reader.line_num, row
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{path}:{start + reader.line_num}: {error}") from None
