"""Writes validated data to a file in long form, through temporary parts that bound the memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from monitor.evaluation.outputs import check_output_path
from monitor.evaluation.runner import Observer
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.snapshot import Output
from monitor.model.validated import QUALITY_NAMES, ValidatedRows

SCHEMA = pl.Schema(
    {"timestamp": pl.Datetime("us", "UTC"), "asset": pl.String(), "channel": pl.String()}
    | {"value": pl.Float64(), "raw": pl.Float64(), "quality": pl.String()}
)


@contextmanager
def write_validated_file(path: Path, inputs: Iterable[Path]) -> Iterator[Observer]:
    """Yield an observer of a replay. `path` is replaced only if the replay completes."""
    if path.suffix.lower() != ".parquet":
        raise InputError(f"--validated {path} must name a .parquet file")
    check_output_path("--validated", path, inputs)
    with TemporaryDirectory(prefix=".validated-", dir=path.parent) as directory:
        parts: list[Path] = []

        def write_part(table: pl.DataFrame) -> None:
            parts.append(Path(directory, f"{len(parts)}.parquet"))
            table.write_parquet(parts[-1], compression="lz4")

        def observe_output(_: Sequence[Readings], output: Output) -> None:
            if output.validated:
                write_part(pl.concat(map(_build_table, output.validated)))

        write_part(SCHEMA.to_frame())
        yield observe_output
        merged = Path(directory, "merged.parquet")
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(merged)
        merged.replace(path)


def _build_table(rows: ValidatedRows) -> pl.DataFrame:
    row_count, channel_count = rows.raw.shape
    return pl.select(
        timestamp=pl.Series(np.repeat(rows.times, channel_count)).cast(SCHEMA["timestamp"]),
        asset=pl.lit(rows.asset),
        channel=pl.Series(rows.channels).gather(np.tile(np.arange(channel_count), row_count)),
        value=pl.Series(rows.values.ravel(), nan_to_null=True),
        raw=pl.Series(rows.raw.ravel(), nan_to_null=True),
        quality=pl.Series(QUALITY_NAMES).gather(rows.quality.ravel()),
    )
