"""Combines the files and sheets of a recording into one stream of batches."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from monitor.config.topics import Fields
from monitor.decode.roles import Role, has_role
from monitor.model.errors import InputError
from monitor.model.readings import DEFAULT_ASSET, Readings
from monitor.sources.files import inputs
from monitor.sources.files.context import ReadContext, ReadStatistics
from monitor.sources.files.delimited import DelimitedTable
from monitor.sources.files.inputs import InputFile, NoDataError
from monitor.sources.files.messages import MessageReader
from monitor.sources.files.sorting import sort_by_time
from monitor.sources.files.table_reader import TableReader
from monitor.sources.files.tables import ColumnarTable, JsonLinesTable, Table, has_native_messages
from monitor.sources.files.workbook import WorkbookReader

FILE_SUFFIX = re.compile(rf"(?i)({'|'.join(map(re.escape, inputs.DATA_SUFFIXES))})(\.gz)?$")

PathNames = tuple[str | None, str | None]  # The asset and channel from `files.path_pattern`.
Reader = TableReader | MessageReader
# Sources that share a layout and a date format, by their names, reader and columns.
SourceGroups = dict[tuple[PathNames, type[Reader], object], list[Any]]


def read_recording(paths: Sequence[Path], context: ReadContext) -> Iterator[list[Readings]]:
    statistics, should_sort = context.statistics, context.settings.sort
    with tempfile.TemporaryDirectory(prefix="sensor-monitor-") as scratch_directory:
        readers = _open_readers(_group_sources(paths, Path(scratch_directory), context), context)
        if not (first := next(readers, None)):
            return
        if should_sort is None:
            should_sort = statistics.source_count > 1 or first[1].needs_sorting
        batches = (
            [_apply_path_names(readings, *names) for readings in batch]
            for names, reader in chain([first], readers)
            for batch in reader.read_batches()
        )
        yield from sort_by_time(batches, statistics) if should_sort else batches


def _group_sources(
    paths: Sequence[Path], scratch_directory: Path, context: ReadContext
) -> SourceGroups:
    settings, statistics, files = context.settings, context.statistics, list[InputFile]()
    for path in paths:
        statistics.source = str(path)
        files += inputs.unpack_file(path, scratch_directory, statistics.skipped_sources)
    statistics.source_count = len(files)
    groups: SourceGroups = defaultdict(list)
    is_mapped = settings.format or settings.fields != Fields()
    with closing(
        WorkbookReader(scratch_directory, settings.sheet, context.max_columns)
    ) as workbooks:
        for file in files:
            statistics.source = file.name
            is_json = inputs.get_suffix(file.name) in inputs.JSON_LINES
            if is_mapped or (is_json and has_native_messages(file.path, settings.encoding)):
                groups[_match_path(file.name, context), MessageReader, None] += [file]
                continue
            with _skip_if_without_data([file], statistics):
                for table in _open_tables(file, workbooks, context):
                    names = _match_path(table.name, context)
                    groups[names, TableReader, (table.columns, table.separator)].append(table)
    statistics.source_count = max(len(files), sum(map(len, groups.values())))
    return groups


def _open_tables(
    file: InputFile, workbooks: WorkbookReader, context: ReadContext
) -> Iterator[Table]:
    suffix = inputs.get_suffix(file.name)
    if suffix in inputs.WORKBOOKS:
        yield from workbooks.open_tables(file)
    elif suffix in inputs.PARQUET:
        yield ColumnarTable.from_parquet(file, context.max_columns)
    else:
        table_type = JsonLinesTable if suffix in inputs.JSON_LINES else DelimitedTable
        yield table_type(file, context.settings.encoding, context.max_columns)


def _open_readers(groups: SourceGroups, context: ReadContext) -> Iterator[tuple[PathNames, Reader]]:
    """Beside timed tables, one without times is a tag list or a summary, and is skipped."""
    untimed, has_times = [], False
    for (names, reader_type, _), sources in groups.items():
        with _skip_if_without_data(sources, context.statistics):
            reader = reader_type(sources, context)
            if reader.has_times or len(groups) == 1:
                has_times = True
                yield names, reader
            else:
                untimed.append((names, sources))
    for names, sources in untimed:
        if has_times:
            context.statistics.skipped_sources |= {
                source.name: "without a time column" for source in sources
            }
        else:
            yield names, TableReader(sources, context)


@contextmanager
def _skip_if_without_data(sources: list[Any], statistics: ReadStatistics) -> Iterator[None]:
    try:
        yield
    except NoDataError:
        if statistics.source_count == 1:
            raise
        statistics.skipped_sources |= {source.name: "without rows" for source in sources}


def _match_path(source: str, context: ReadContext) -> PathNames:
    stem, pattern = FILE_SUFFIX.sub("", source), context.settings.path_pattern
    if not (match := re.search(pattern or "", stem)):
        raise InputError(f"--path-pattern {pattern!r} does not match {stem!r}")
    names = {key: context.resolve_spelling(name or "") for key, name in match.groupdict().items()}
    return names.get("asset"), names.get("channel")


def _apply_path_names(readings: Readings, asset: str | None, channel: str | None) -> Readings:
    if asset:
        is_named = readings.asset != DEFAULT_ASSET
        readings = replace(readings, asset=f"{asset}/{readings.asset}" if is_named else asset)
    if channel:
        names = [
            channel if has_role(name, Role.VALUE) or name == "column_2" else f"{channel}/{name}"
            for name in readings.names
        ]
        readings = replace(readings, names=tuple(names))
    return readings
