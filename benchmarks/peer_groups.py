"""Peer alerts on simulated fleets: trips, derates, drifts, false alerts, ranking and cost."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import harness
from monitor.config.root import Config, build_config
from monitor.core.engine import Engine
from monitor.model.alerts import AlertLog, AlertRecord
from monitor.model.snapshot import Output
from monitor.model.times import DAY, SECOND
from monitor.model.worklist import rank_entries
from monitor.peers.registry import PeerRegistry
from monitor.sources.simulator.fleets import MINUTE, Fleet, create_pump_station, create_solar_farm

BATCH_ROWS = 960
MIN_TRIP_LEVEL = 0.1
FLEETS: dict[str, Callable[[int], Fleet]] = {
    "22 inverters, 15 min": partial(create_solar_farm, 22, 90),
    "The same, twice the local cloud": partial(create_solar_farm, 22, 90, cloud_spread=0.4),
    "8 inverters of unequal size": partial(create_solar_farm, 8, 90, size_spread=0.5),
    "3 inverters": partial(create_solar_farm, 3, 180),
    "10 inverters, 1 min": partial(create_solar_farm, 10, 30, period=MINUTE),
    "6 pumps, 1 min": lambda seed: create_pump_station(6, 43_200, seed, MINUTE),
    "3 pumps, 10 min": lambda seed: create_pump_station(3, 26_000, seed, 10 * MINUTE),
    "4 pumps, 1 s": lambda seed: create_pump_station(4, 86_400, seed, SECOND),
}


class InjectedFault(NamedTuple):
    kind: str
    member: int
    start: int
    stop: int


def create_config(fleet: Fleet) -> Config:
    return build_config({"peers": [{"name": "a", "assets": "*", "channels": list(fleet.tables)}]})


def compare_members(fleet: Fleet) -> list[AlertRecord]:
    """Run the peer comparison without the members' own detectors."""
    config, registry, output = create_config(fleet), PeerRegistry(), Output()
    for asset in fleet.assets:
        registry.add_asset(asset, config, None, (), output)
    group = registry.groups_by_asset[fleet.assets[0]]
    for start in range(0, len(fleet.times), BATCH_ROWS):
        for readings in filter(len, fleet.read_batch(start, start + BATCH_ROWS)):
            group.add_readings(readings)
            group.members[readings.asset].time = int(readings.time[-1])
        registry.advance_groups(fleet.assets, output, is_ordered=True)
    registry.flush_groups(output)
    return list(AlertLog(output.events).records.values())


def inject_faults(fleet: Fleet, seed: int) -> list[InjectedFault]:
    """A quarter of the members derate or drift for good. The others trip, from the first day."""
    random, row_count = np.random.default_rng([seed, 1]), len(fleet.times)
    faults, gains = [], np.ones(fleet.is_reported.shape)
    for member in range(len(fleet.assets)):
        if member < max(len(fleet.assets) // 4, 1):
            kind = ("30% derate", "12% derate", "drift")[(member + seed) % 3]
            start = int(random.uniform(0.15, 0.5) * row_count)
            ramp = np.linspace(1, 0.7, row_count - start)
            gains[start:, member] = {"30% derate": 0.7, "12% derate": 0.88}.get(kind, ramp)
            faults.append(InjectedFault(kind, member, start, row_count))
            continue
        for first_row in range(0, row_count - 400, row_count // 12):
            start, length = first_row + int(random.integers(300)), int(random.integers(4, 17))
            rows = slice(start, start + length)
            if fleet.level[rows].min() > MIN_TRIP_LEVEL and fleet.is_reported[rows, member].any():
                gains[rows, member] = 0
                faults.append(InjectedFault("trip", member, start, start + length))
    for channel, table in fleet.tables.items():
        if not channel.endswith("_temp"):
            table *= gains
    return faults


def count_alerts(fleet: Fleet, faults: list[InjectedFault]) -> Counter[str]:
    if "ac_power" in fleet.tables:
        fleet.add_counters("ac_power")
    counts, alerts = Counter[str](), compare_members(fleet)
    counts["alerts"] = len(alerts)
    for kind, member, start, stop in faults:
        matches = [
            record
            for record in alerts
            if record.alert.asset == fleet.assets[member]
            and fleet.times[start] <= record.start_time <= fleet.times[stop - 1]
        ]
        counts[kind] += 1
        counts[f"{kind} found"] += bool(matches)
        counts["matched"] += bool(matches)
        counts["unresolved"] += kind == "trip" and any(not record.resolved for record in matches)
    return counts


def measure_quality(seeds: range) -> None:
    rows = []
    for name, create_fleet in FLEETS.items():
        counts, false_count, member_days = Counter[str](), 0, 0.0
        for seed in seeds:
            fleet = create_fleet(seed)
            false_count += count_alerts(fleet, [])["alerts"]
            member_days += len(fleet.assets) * np.ptp(fleet.times) / DAY
            fleet = create_fleet(seed)
            counts += count_alerts(fleet, inject_faults(fleet, seed))
        kinds = "trip", "30% derate", "12% derate", "drift"
        found = [f"{counts[f'{kind} found']}/{counts[kind]}" for kind in kinds]
        extra = counts["alerts"] - counts["matched"], counts["unresolved"]
        rows.append([name, *found, *extra, f"{false_count} in {member_days:,.0f}"])
    header = "Fleet", "Trips", "30% derates", "12% derates", "Drifts", "Other alerts", "Unresolved"
    harness.print_table("Faults found", [*header, "False, in member-days"], rows)


def measure_ranking(seeds: range) -> None:
    counts = Counter[tuple[bool, bool]]()  # By whether it is truly the lowest, and ranked first.
    for seed in seeds:
        fleet = create_solar_farm(22, 3, seed)
        for table in fleet.tables.values():
            table[:, 0] *= 0.95
        engine = Engine(create_config(fleet))
        engine.process_batch(fleet.read_batch())
        entries = rank_entries(
            entry for asset in fleet.assets for entry in engine.get_worklist(asset)
        )
        is_lowest = bool(fleet.tables["ac_power"].sum(axis=0).argmin() == 0)
        counts[is_lowest, entries[0].asset == fleet.assets[0]] += 1
    rows = [
        [is_lowest, counts[is_lowest, True], counts[is_lowest, False]]
        for is_lowest in (True, False)
    ]
    header = "Has the lowest yield", "Ranked first", "Not first"
    harness.print_table("A 5% deficit after three days", header, rows)


def measure_cost() -> None:
    rows = []
    for member_count in (20, 200, 2000):
        fleet = create_solar_farm(member_count, 10, 0)
        seconds = harness.measure_cpu_seconds(partial(compare_members, fleet))
        rows.append([member_count, 1e6 * seconds / fleet.is_reported.size])
    harness.print_table("Cost of two channels", ["Members", "us per member and row"], rows)


def main() -> None:
    parser = harness.create_parser(__doc__)
    parser.add_argument("--seed", type=int, default=100, help="0-19 and 200-399 were tuned on")
    arguments = parser.parse_args()
    measure_quality(range(arguments.seed, arguments.seed + (1 if arguments.quick else 6)))
    measure_ranking(range(arguments.seed, arguments.seed + (2 if arguments.quick else 100)))
    measure_cost()


if __name__ == "__main__":
    main()
