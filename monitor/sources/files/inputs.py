"""Expands files, directories, globs and zip archives into the files of one recording."""

import glob
import re
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from monitor.config.names import get_natural_sort_key
from monitor.model.errors import InputError
from monitor.sources.files.spool import translate_scratch_errors

JSON_LINES = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls")
DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".dat", *JSON_LINES, *PARQUET, *WORKBOOKS)
UNSUPPORTED = {
    (".ods", ".xlsb", ".numbers"): "this spreadsheet format is not read; save it as .xlsx or CSV",
    (".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst"): (
        "only zip and gzip are read; unpack the file first"
    ),
}
# Hidden files, Excel's lock files, and the metadata of macOS and Spark.
IGNORED_PATH = re.compile(r"(^|/)(\.|~\$|__MACOSX|_SUCCESS|readme|licen[cs]e)", re.IGNORECASE)
NO_DATA_FILES = f"found no file that ends in {', '.join(DATA_SUFFIXES)}"

MAX_ARCHIVE_MEMBERS = 100_000
MAX_ARCHIVE_BYTES = 2**36
MAX_COMPRESSION_RATIO = 500  # Tables reach about 100, and a run of one byte about 1,000.
RATIO_EXEMPT_BYTES = 2**26


class NoDataError(InputError):
    """The file holds no table. Among several files, it is skipped."""


class InputFile(NamedTuple):
    name: str  # For messages. An archive member's name starts with the archive's path.
    path: Path


def get_suffix(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def expand_paths(paths: Sequence[Path], skipped: dict[str, str]) -> list[Path]:
    """Return the files that `paths` name. `skipped` receives a directory's other files."""
    files: list[Path] = []
    for path in paths:
        is_glob = not path.exists() and glob.escape(str(path)) != str(path)
        matches = glob.glob(str(path), recursive=True) if is_glob else [str(path)]  # noqa: PTH207
        if not matches:
            raise InputError(f"{path}: no file matches this pattern")
        for match in map(Path, sorted(matches, key=get_natural_sort_key)):
            if match.is_dir():
                names = [
                    str(path.relative_to(match)) for path in match.rglob("*") if path.is_file()
                ]
                selected = _select_data_files(names, (*DATA_SUFFIXES, ".zip"), skipped)
                if not selected:
                    raise InputError(f"{match}: {NO_DATA_FILES}")
                files += [match / name for name in selected]
            elif match.is_file():
                files.append(match)
            else:
                cause = "not a regular file" if match.exists() else "no such file"
                raise InputError(f"{match}: {cause}; pass a file, a directory or a glob")
    return list(dict.fromkeys(files))


def unpack_file(path: Path, scratch_directory: Path, skipped: dict[str, str]) -> list[InputFile]:
    """Return the file itself, or the extracted members of a zip archive."""
    for suffixes, cause in UNSUPPORTED.items():
        if get_suffix(path.name) in suffixes:
            raise InputError(cause)
    if path.suffix.lower() != ".zip":
        return [InputFile(str(path), path)]
    with zipfile.ZipFile(path) as archive:
        # `zipfile` never inflates a member past its declared size, so the declaration is a bound.
        sizes = {info.filename: info.file_size for info in archive.infolist() if not info.is_dir()}
        max_bytes = RATIO_EXEMPT_BYTES + MAX_COMPRESSION_RATIO * path.stat().st_size
        total_bytes, max_bytes = sum(sizes.values()), min(max_bytes, MAX_ARCHIVE_BYTES)
        if len(sizes) > MAX_ARCHIVE_MEMBERS or total_bytes > max_bytes:
            raise InputError(
                f"the archive unpacks to {len(sizes):,} files of {total_bytes:,} bytes, over the"
                f" limit of {MAX_ARCHIVE_MEMBERS:,} files or {max_bytes:,} bytes; unpack it first"
            )
        if not (names := _select_data_files(sizes, DATA_SUFFIXES, skipped)):
            raise InputError(NO_DATA_FILES)
        try:
            with translate_scratch_errors():
                target = tempfile.mkdtemp(dir=scratch_directory)
                return [
                    InputFile(f"{path}/{name}", Path(archive.extract(name, target)))
                    for name in names
                ]
        except RuntimeError:
            raise InputError(
                "the archive's encryption or compression is unsupported; unpack it"
            ) from None


def _select_data_files(
    names: Iterable[str], suffixes: Sequence[str], skipped: dict[str, str]
) -> list[str]:
    visible = sorted(filterfalse(IGNORED_PATH.search, names), key=get_natural_sort_key)
    # A rotated log, such as plant.csv.1, has a number after its suffix.
    is_data = {name: get_suffix(re.sub(r"\.\d+(\.gz)?$", "", name)) in suffixes for name in visible}
    skipped |= {name: "for an unknown suffix" for name in visible if not is_data[name]}
    return [name for name in visible if is_data[name]]
