"""Decoding alone, from records to a batch, per reading: each format against native JSON."""

import json
import os
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from aiokafka import ConsumerRecord

from benchmarks.commands import write_recording
from benchmarks.harness import (
    create_parser,
    format_against_target,
    measure_cpu_seconds,
    print_table,
)
from monitor.config.files import FileSettings
from monitor.sources.files import FileReader
from tests.decode.writers import (
    NOW,
    WRITERS,
    Reading,
    Writer,
    build_protobuf,
    create_decoder,
    encode_map_entry,
)

CHANNELS = [f"sensor_{number}" for number in range(64)]
FETCH_BYTES = 2**20  # What aiokafka fetches from a partition at once.
# A format meets its target if it is within either ratio.
MAX_NATIVE_RATIO, MAX_LIBRARY_RATIO = 3, 1.5
ROUNDS = 7


def parse_protobuf(value):
    """The library's parse is opaque until the fields are read, so this reads them."""
    message = Reading.FromString(value[6:])
    return message.timestamp, message.asset, dict(message.values)


# These only parse into Python values: they build no arrays and check no names.
LIBRARY_PARSERS = {
    **dict.fromkeys(("json", "opc-ua", "sitewise", "sparkplug-json"), msgspec.json.decode),
    "protobuf": parse_protobuf,
}


def write_sparse_protobuf(asset, time, values):
    """About a tenth of the values are zeros, which Rust and C# omit from a map's entries."""
    record = build_protobuf(Reading(timestamp=time / 1e6, asset=asset))
    entries = (encode_map_entry(key, value * (value % 1 > 0.1)) for key, value in values.items())
    return record._replace(value=record.value + b"".join(entries))


def generate_records(writer, reading_count, width, asset_count):
    """Return births, and records of `width` full-precision values from each asset in rotation."""
    values = np.random.default_rng(1).normal(50, 10, (reading_count // width, width)).tolist()
    assets = [f"pump{number}" for number in range(asset_count)]
    births = [record for asset in assets for record in writer.write_births(asset, CHANNELS)]
    records = []
    for number, row in enumerate(values):
        rotation, asset = divmod(number, asset_count)
        step, first = divmod(rotation * width, len(CHANNELS))
        named = dict(zip(CHANNELS[first : first + width], row, strict=True))
        record = writer.write(assets[asset], NOW + step * 100_000, named)
        fields = record.timestamp, 0, record.key, record.value, None, 0, 0, ()
        records.append(ConsumerRecord("plant", 0, 0, *fields))
    return births, records


def build_decode_job(writer, births, records, width, records_per_call=None):
    size = records_per_call or FETCH_BYTES // len(records[0].value)
    calls = [records[start : start + size] for start in range(0, len(records), size)]
    with tempfile.TemporaryDirectory() as directory:
        decoder = create_decoder(**writer.build_topic(Path(directory)))
    decoder.decode_records(births)

    def decode_all():
        return sum(
            len(readings) for call in calls for readings in decoder.decode_records(call).readings
        )

    assert decode_all() == len(records) * width
    return decode_all


def build_parse_job(parse, records):
    values = [record.value for record in records]
    return lambda: sum(1 for _ in map(parse, values))


def measure_nanoseconds(jobs, reading_count):
    """Interleave the jobs, so that a change of the machine's speed affects them all alike."""
    rounds = [
        {name: measure_cpu_seconds(job, 1) for name, job in jobs.items()} for _ in range(ROUNDS)
    ]
    return {name: min(times[name] for times in rounds) / reading_count * 1e9 for name in jobs}


def compare_formats(title, native, reading_count, width):
    writers = WRITERS | {"protobuf, zeros omitted": Writer("protobuf", write_sparse_protobuf)}
    jobs, names = {}, [name for name, writer in writers.items() if writer.is_wide or width == 1]
    for name in names:
        births, records = generate_records(writers[name], reading_count, width, 4)
        jobs[name] = build_decode_job(writers[name], births, records, width)
        if parse := LIBRARY_PARSERS.get(writers[name].format):
            jobs[name, "library"] = build_parse_job(parse, records)
        if name == native:
            jobs["standard library"] = build_parse_job(json.loads, records)
    costs, rows = measure_nanoseconds(jobs, reading_count), []
    for name in names:
        native_ratio = costs[name] / costs[native]
        library_ratio = costs[name] / costs.get((name, "library"), np.nan)
        cell = format_against_target(native_ratio, MAX_NATIVE_RATIO, at_most=True)
        if library_ratio <= MAX_LIBRARY_RATIO:
            cell = f"{native_ratio:.3g}x"
        rows.append(
            (name, costs[name], cell, "-" if np.isnan(library_ratio) else f"{library_ratio:.3g}x")
        )
    peer = costs["standard library"]
    rows.append(("peer: json.loads, parsing only", peer, f"{peer / costs[native]:.3g}x", "-"))
    header = ["format", "ns per reading", f"against {native}", "against its library's parse"]
    print_table(title, header, rows)


def compare_workbook(row_count):
    """The reader's time includes its child process, which takes about 0.2 s to start."""
    with tempfile.TemporaryDirectory() as directory:
        path = write_recording(Path(directory, "pump.parquet"), row_count, 10)
        table = pl.read_parquet(path).with_columns(pl.col("timestamp").dt.replace_time_zone(None))
        table.write_excel(path := path.with_suffix(".xlsx"))
        reader, library = (
            min(measure_with_children(job) for _ in range(3))
            for job in (lambda: list(FileReader(path, FileSettings())), lambda: pl.read_excel(path))
        )
    return (
        row_count,
        reader,
        format_against_target(reader / library, MAX_LIBRARY_RATIO, at_most=True),
    )


def measure_with_children(job):
    start = sum(os.times()[:4])
    job()
    return sum(os.times()[:4]) - start


def main():
    scale = 1 if create_parser(__doc__).parse_args().quick else 4
    compare_formats("64 readings to a message", "native wide", 64_000 * scale, len(CHANNELS))
    compare_formats("One reading to a message", "native narrow", 16_000 * scale, 1)
    jobs = {}
    for name, width in (("native wide", len(CHANNELS)), ("native narrow", 1)):
        births, records = generate_records(WRITERS[name], 64_000 * scale, width, 1000)
        jobs[name] = build_decode_job(WRITERS[name], births, records, width, 1000)
    rows = measure_nanoseconds(jobs, 64_000 * scale).items()
    print_table(
        "One message from each of 1,000 assets to a call", ["format", "ns per reading"], rows
    )
    rows = map(compare_workbook, (20_000,) if scale == 1 else (20_000, 300_000))
    print_table("A workbook of 10 channels", ["rows", "CPU seconds", "against read_excel"], rows)


if __name__ == "__main__":
    main()
