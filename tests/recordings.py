"""Files of a simulated pump whose flow meter is disconnected."""

import polars as pl

from monitor.sources.simulator import Fault, Plant

ONSET, ROWS = 2700, 3100


def generate_pump_table(start=0, stop=ROWS):
    plant = Plant(assets=1, faults={"pump-1": [Fault("unplugged", "flow", ONSET, rows=600)]})
    table = pl.from_numpy(
        plant.read_table("pump-1", start, stop), list(plant.machines["pump-1"].names)
    )
    return table.select(
        pl.lit(pl.Series("timestamp", plant.get_times(start, stop) // 10**6)),
        pl.lit("pump-1").alias("asset"),
        pl.all(),
    )


def save_table(table, path):
    {".csv": table.write_csv, ".parquet": table.write_parquet, ".jsonl": table.write_ndjson}[
        path.suffix
    ](path)
    return path
