"""Alert quality: faults injected into healthy recordings, and false alerts on them as they are.

DATA is a directory of CSV files, each with a header and a column per channel. Without it, simulated
machines of 3 to 2,000 channels are used.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness import create_parser, print_table
from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.model.alerts import AlertLog
from monitor.model.readings import Readings
from monitor.model.times import SECOND
from monitor.sources.faults import FAULT_KINDS, Baseline, Fault, inject_fault
from monitor.sources.simulator import START, Plant

HISTORY_ROWS, FAULT_ROWS, RECOVERY_ROWS = 5000, 600, 600
VARIANTS = {
    "default": {},
    "sensitivity 0.7": {"sensitivity": 0.7},
    "sensitivity 1.3": {"sensitivity": 1.3},
    "faults of half the size": {"size": 0.5},
    "faults on for 30 rows in 120": {"burst": 30},
}
# The channels, machines, and fault onsets on each machine.
SIMULATED_SIZES = [(3, 4, 10), (10, 4, 10), (200, 4, 2), (2000, 1, 1)]
QUICK_SIMULATED_SIZES = [(3, 1, 2), (10, 1, 2)]
MEASURES = ("named", "false per 10k", "time firing", "held", "cleared", "bystanders", "delay")


def create_engine(sensitivity, state=None):
    engine = Engine(build_config({"alerts": {"sensitivity": sensitivity}}))
    if state:
        engine.restore("machine", state)
    return engine


def process_rows(engine, names, table, first_row):
    times = START + SECOND * np.arange(first_row, first_row + len(table))
    return engine.process_batch([Readings.from_table("machine", names, times, table)]).events


def to_row(time):
    return np.inf if time is None else (time - START) // SECOND


def list_alert_spans(events):
    """Return each new alert's channel, first row and last row."""
    return [
        (record.alert.channel, to_row(record.start_time), to_row(record.end_time))
        for record in AlertLog(events).records.values()
        if record.alert.status == "firing"
    ]


def select_fault_channels(before, during, random):
    """Return a varying channel with a correlated neighbour and an uncorrelated one, or None."""
    varied = np.flatnonzero(before.std(0) > 0)
    strengths = np.abs(np.corrcoef(before[:, varied].T) - np.eye(len(varied)))
    is_varying = during[:, varied].std(0) > before[:, varied].std(0) / 10
    if not len(candidates := np.flatnonzero(is_varying & (strengths.max(1) > 0.8))):
        return None
    channel = random.choice(candidates)
    strengths[channel, channel] = 1
    others = np.flatnonzero(strengths[channel] <= max(0.5, strengths[channel].min()))
    return varied[channel], varied[random.choice(others)]


def evaluate_trial(fault, alerts, onset):
    stop = onset + (130 if fault.kind == "spike" else FAULT_ROWS)
    during = [alert for alert in alerts if onset <= alert[1] < stop]
    hits = [alert for alert in during if alert[0] in fault.faulty_channels]
    others = [alert[1] for alert in during if alert[0] not in fault.faulty_channels]
    is_named = bool(hits) and hits[0][1] < min(others, default=np.inf)
    figures = {"named": is_named, fault.kind: is_named, "bystanders": len(others)}
    if is_named:
        figures["delay"] = hits[0][1] - onset
        figures["cleared"] = max(alert[2] for alert in hits) < stop + RECOVERY_ROWS
        if fault.kind != "spike":
            figures["held"] = max(alert[2] for alert in hits) >= stop - 1
    return figures


def run_trials(names, table, onsets, random, sensitivity=1, size=1, burst=FAULT_ROWS):
    """Inject every fault kind at each onset, in an engine trained on HISTORY_ROWS rows."""
    for onset in random.integers(
        HISTORY_ROWS, len(table) - FAULT_ROWS - RECOVERY_ROWS, onsets
    ).tolist():
        before, rest = (
            table[onset - 2400 : onset],
            table[onset : onset + FAULT_ROWS + RECOVERY_ROWS],
        )
        engine = create_engine(sensitivity)
        process_rows(engine, names, table[onset - HISTORY_ROWS : onset], onset - HISTORY_ROWS)
        state = engine.save("machine")
        for kind in FAULT_KINDS:
            if not (pair := select_fault_channels(before, rest[:FAULT_ROWS], random)):
                continue
            partner = names[pair[1]] if kind == "swapped" else None
            sign = random.choice([-1, 1]) if kind in ("offset", "drift", "spike") else 1
            fault, faulty_table = (
                Fault(kind, names[pair[0]], 0, FAULT_ROWS, partner, sign * size),
                rest.copy(),
            )
            inject_fault(fault, names, faulty_table, Baseline.from_healthy_rows(before))
            is_active = np.arange(len(rest)) % 120 < burst
            faulty_table[~is_active] = rest[~is_active]
            events = process_rows(create_engine(sensitivity, state), names, faulty_table, onset)
            yield evaluate_trial(fault, list_alert_spans(events), onset)


def measure_alerts(title, recordings, onsets, seed, **variant):
    samples, rows, false_count, firing_rows = defaultdict(list), 0, 0, 0
    for number, (names, table) in enumerate(recordings, 1):
        print(f"{title}: recording {number} of {len(recordings)}", file=sys.stderr)
        for figures in run_trials(names, table, onsets, np.random.default_rng(seed), **variant):
            for key, value in figures.items():
                samples[key].append(value)
        alerts = list_alert_spans(
            process_rows(create_engine(variant.get("sensitivity", 1)), names, table, 0)
        )
        is_firing = np.zeros(len(table), bool)
        for _, first_row, last in alerts:
            is_firing[first_row : int(min(last, len(table)))] = True
        rows, false_count, firing_rows = (
            rows + len(table),
            false_count + len(alerts),
            firing_rows + is_firing.sum(),
        )
    means = {key: float(np.mean(values)) for key, values in samples.items()}
    means["delay"] = float(np.median(samples["delay"]))
    return means | {
        "false per 10k": 1e4 * false_count / rows,
        "time firing": float(firing_rows / rows),
    }


def print_results(title, results, columns=MEASURES):
    rows = [
        [name, *(figures.get(key, "-") for key in columns)] for name, figures in results.items()
    ]
    print_table(title, ["", *columns], rows)


def simulate_recordings(channels, rows, machines):
    plant = Plant(machines, channels, seed=7)
    return [
        (machine.names, plant.read_table(name, 0, rows)) for name, machine in plant.machines.items()
    ]


def main():
    parser = create_parser(__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    onsets, seed = 2 if arguments.quick else 20, arguments.seed
    if not arguments.data:
        widths = {}
        for channels, machines, onsets in (
            QUICK_SIMULATED_SIZES if arguments.quick else SIMULATED_SIZES
        ):
            title, simulated = (
                f"{channels} channels",
                simulate_recordings(channels, 20_000, machines),
            )
            widths[title] = measure_alerts(title, simulated, onsets, seed)
        return print_results("Simulated machines", widths)
    recordings = {}
    for path in sorted(arguments.data.glob("*.csv")):
        header, *lines = path.read_text().splitlines()
        recordings[path.stem] = tuple(header.split(",")), np.loadtxt(lines, delimiter=",")
    print_results(
        "By recording",
        {
            name: measure_alerts(name, [recording], onsets, seed)
            for name, recording in recordings.items()
        },
    )
    pooled = {
        name: measure_alerts(name, recordings.values(), onsets, seed, **variant)
        for name, variant in VARIANTS.items()
    }
    print_results("All recordings", pooled)
    return print_results("Named, by fault", pooled, FAULT_KINDS)


if __name__ == "__main__":
    main()
