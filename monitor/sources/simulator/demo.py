"""The demo's plant, with an endlessly repeating sequence of faults."""

from collections.abc import Iterator
from dataclasses import replace

from monitor.model.times import SECOND
from monitor.sources.faults import Fault
from monitor.sources.simulator.plant import START, Plant

DEMO_HEALTHY_ROWS = 2600
ROWS_BETWEEN_FAULTS = 350

FAULT_SEQUENCE = (
    ("pump-1", Fault("unplugged", "flow", 0)),
    ("compressor-1", Fault("drift", "discharge_pressure", 0)),
    ("fan-1", Fault("swapped", "air_flow", 0, partner="damper_position")),
    ("chiller-1", Fault("frozen", "condenser_pressure", 0)),
    ("pump-1", Fault("offset", "pressure", 0)),
    ("compressor-1", Fault("noisy", "oil_temp", 0)),
    ("fan-1", Fault("gain", "motor_current", 0)),
    ("chiller-1", Fault("inverted", "chilled_out_temp", 0)),
    ("pump-1", Fault("frozen", "bearing_temp", 0)),
    ("compressor-1", Fault("spike", "air_flow", 0)),
    ("fan-1", Fault("drift", "duct_pressure", 0, size=-1)),
    ("chiller-1", Fault("offset", "power", 0, size=-1)),
)


def create_demo_plant(*, seed: int = 0, start: int = START, period: int = SECOND) -> Plant:
    return Plant(seed=seed, start=start, period=period, faults=_schedule_faults)


def _schedule_faults(asset: str, start: int, stop: int) -> Iterator[Fault]:
    earliest = start - max(fault.rows for _, fault in FAULT_SEQUENCE) - DEMO_HEALTHY_ROWS
    latest = stop - DEMO_HEALTHY_ROWS
    for index in range(max(earliest // ROWS_BETWEEN_FAULTS, 0), latest // ROWS_BETWEEN_FAULTS + 1):
        faulty_asset, template = FAULT_SEQUENCE[index % len(FAULT_SEQUENCE)]
        fault = replace(template, start=DEMO_HEALTHY_ROWS + index * ROWS_BETWEEN_FAULTS)
        if faulty_asset == asset and fault.start < stop and start < fault.stop:
            yield fault
