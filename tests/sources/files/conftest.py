import gzip
from collections import defaultdict
from types import SimpleNamespace

import polars as pl
import pytest

from monitor.config.root import build_config
from monitor.model.times import to_datetime
from monitor.sources.files import FileReader, sorting, text


@pytest.fixture
def write_file(tmp_path):
    """Write text, bytes or a frame under `tmp_path`, and return the path."""

    def write_content(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        elif isinstance(content, str):
            data = content.encode()
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        else:
            path.write_bytes(content)
        return path

    return write_content


@pytest.fixture
def read_paths():
    """Read a recording. The result's `rows` are (asset, channel, time, value)."""

    def read_recording(paths, label=None, bounds=None, **settings):
        config = build_config({"files": settings, "bounds": bounds or {}})
        reader = FileReader(paths, config.files, bounds=config.bounds, label=label)
        rows = [
            (part.asset, part.names[channel], _format_time(time), None if value != value else value)
            for batch in reader
            for part in batch
            for channel, time, value in zip(
                part.channel, part.time.tolist(), part.value.tolist(), strict=True
            )
        ]
        values, series = defaultdict(list), defaultdict(list)
        for asset, channel, _, value in rows:
            values[channel].append(value)
            series[f"{asset}:{channel}"].append(value)
        return SimpleNamespace(
            rows=rows,
            values=values,
            series=series,
            times=[row[2] for row in rows if row[:2] == rows[0][:2]],
            notes="\n".join(reader.format_notes()),
            statistics=reader.statistics,
        )

    return read_recording


@pytest.fixture
def read_content(write_file, read_paths):
    return lambda content, name="plant.csv", **options: read_paths(
        write_file(name, content), **options
    )


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few hundred rows span many blocks and sort batches."""
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(sorting, "BATCH_READINGS", 64)
    monkeypatch.setattr(sorting, "SAMPLE_STRIDE", 4)


def _format_time(time):
    return to_datetime(time).replace(tzinfo=None).isoformat(" ")
