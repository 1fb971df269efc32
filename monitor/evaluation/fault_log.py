"""Reads a maintenance log: a CSV file with a channel, a start and an end for each fault."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from monitor.config.files import FileSettings
from monitor.config.names import clean_name
from monitor.decode.roles import Role, has_role
from monitor.decode.times import NO_TIME
from monitor.evaluation.replay import NoteLogger
from monitor.model.arrays import Ints
from monitor.model.errors import InputError
from monitor.model.text import format_list
from monitor.model.times import DAY
from monitor.sources.files.context import ReadStatistics
from monitor.sources.files.delimited import DelimitedTable
from monitor.sources.files.inputs import InputFile
from monitor.sources.files.reader import translate_read_errors
from monitor.sources.files.time_parsers import infer_time_parser
from monitor.sources.files.zones import ZoneConverter

MAX_LOG_BYTES, MAX_COLUMNS = 16 * 2**20, 1000
COLUMN_ROLES = {
    "asset": Role.LOG_ASSET,
    "channel": Role.LOG_CHANNEL,
    "start": Role.LOG_START,
    "end": Role.LOG_END,
    "zone": Role.LOG_ZONE,
}


class LoggedFault(NamedTuple):
    asset: str | None
    channel: str | None  # None for a fault of the whole asset.
    start: int
    end: int | None  # None if it lasts beyond the recording.


def read_fault_log(path: Path, settings: FileSettings, log_note: NoteLogger) -> list[LoggedFault]:
    statistics = ReadStatistics()
    with translate_read_errors(lambda: str(path), settings):
        frame = _read_columns(path, settings, statistics)
        starts, ends = _parse_times(frame, settings, statistics)
    for note in statistics.format_notes():
        log_note(f"{path.name}: {note}")
    return [
        LoggedFault(
            clean_name(row.get("asset") or "") or None,
            clean_name(row["channel"] or "") or None,
            start,
            None if end == NO_TIME else end,
        )
        for row, start, end in zip(frame.to_dicts(), starts.tolist(), ends.tolist(), strict=True)
    ]


def _read_columns(path: Path, settings: FileSettings, statistics: ReadStatistics) -> pl.DataFrame:
    if path.stat().st_size > MAX_LOG_BYTES:
        raise InputError(
            f"the file is over {MAX_LOG_BYTES // 2**20} MiB; pass the fault log, not the recording"
        )
    table = DelimitedTable(InputFile(str(path), path), settings.encoding, MAX_COLUMNS)
    columns = {
        key: name
        for name in reversed(table.columns)
        for key, role in COLUMN_ROLES.items()
        if has_role(name, role)
    }
    if missing := [key for key in ("channel", "start", "end") if key not in columns]:
        raise InputError(
            f"the file needs the columns channel, start and end, but lacks {format_list(missing)};"
            f" it has {format_list(table.columns)}"
        )
    selection = [
        pl.col(name).str.strip_chars().replace("", None).alias(key) for key, name in columns.items()
    ]
    frames = [frame.select(selection) for frame, _ in table.read_frames(statistics)]
    frame = pl.concat(frames).filter(pl.any_horizontal(pl.all().is_not_null())) if frames else None
    if frame is None or frame.is_empty():
        raise InputError("the file lists no fault")
    return frame


def _parse_times(
    frame: pl.DataFrame, settings: FileSettings, statistics: ReadStatistics
) -> tuple[Ints, Ints]:
    """Parse both columns as one, so that either can determine the order of day and month."""
    texts = pl.concat([frame["start"], frame["end"].alias("start")]).alias("start or end")
    if frame["start"].has_nulls():
        raise InputError(f"fault {frame['start'].is_null().arg_true()[0] + 1} has no start")
    # Other formats apply to the recording only.
    if settings.time_format not in ("day-first", "month-first"):
        settings = replace(settings, time_format=None)

    def read_column() -> Iterator[pl.Series]:
        yield texts

    times, is_local = infer_time_parser(texts.drop_nulls(), read_column, settings, statistics)(
        texts
    )
    if len(unreadable := texts.filter(times == NO_TIME).drop_nulls()):
        raise InputError(f"cannot read {unreadable[0]!r} as a time; use one format for all times")
    # An end without a time of day includes that day.
    is_date = texts.str.contains(r"^\S+[-/. ]\S+[-/. ]\S+$") & ~texts.str.contains(":")
    times[len(frame) :] += (DAY - 1) * is_date.fill_null(False).to_numpy()[len(frame) :]
    zones = ZoneConverter(settings.zone.info, "zone" if "zone" in frame else None)
    times = zones.convert_times(frame.vstack(frame), times, is_local, np.arange(len(times)))
    starts, ends = times[: len(frame)], times[len(frame) :]
    if (is_missing := starts == NO_TIME).any():
        raise InputError(f"fault {is_missing.argmax() + 1} has no zone; add it, or pass --zone")
    if (is_reversed := (ends != NO_TIME) & (ends < starts)).any():
        raise InputError(f"fault {is_reversed.argmax() + 1} ends before it starts")
    return starts, ends
