"""The process preset and every process detector, on SKAB and Tennessee Eastman.

DATA holds skab/NAME-NUMBER.csv as published, and tep/normal.csv with tep/faultNN.csv: a header and
the 33 continuous variables. SKAB's reference is each file's first 400 rows; a Tennessee Eastman
fault starts at row 160.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from benchmarks.harness import (
    create_parser,
    format_against_target,
    measure_cpu_seconds,
    print_table,
)
from monitor.config.process import ProcessSettings
from monitor.config.root import build_config
from monitor.core.engine import Engine
from monitor.detectors.process import DETECTORS
from monitor.evaluation.labels import ALERTS, LabelEvaluator
from monitor.evaluation.metrics import compute_metrics
from monitor.model.readings import Cell, Readings
from monitor.model.times import SECOND
from monitor.windows.history import RowBlock
from monitor.windows.shape import Shape

PRESET = yaml.safe_load((Path(__file__).parents[1] / "config/process.yaml").read_text())
START = 1_767_225_600


def load_skab(data):
    for path in sorted(data.glob("skab/*-[0-9]*.csv")):
        table = np.loadtxt(path, delimiter=";", skiprows=1, usecols=range(1, 10))
        yield table[:400, :8], [table[400:]]


def load_tennessee_eastman(data):
    load = partial(np.loadtxt, delimiter=",", skiprows=1)
    runs = map(load, sorted(data.glob("tep/fault*.csv")))
    yield load(data / "tep/normal.csv"), [np.c_[run, np.arange(len(run)) >= 160] for run in runs]


def build_readings(table, first, label=()):
    names = [*(f"{column:02}" for column in range(table.shape[1] - len(label))), *label]
    times = (START + first + np.arange(len(table))) * SECOND
    return [Readings.from_table("rig", names, times, table)]


def evaluate_detectors(cases, document):
    """Return metrics by detector, pooled over every run. A run's last column is its label."""
    config, predictions = build_config(document), defaultdict(list)
    for reference, runs in cases:
        engine = Engine(config, trace=True)
        engine.pin_reference("rig", build_readings(reference, -len(reference)))
        pinned = engine.save("rig")
        for run in runs:
            engine.restore("rig", pinned)
            evaluator = LabelEvaluator("label", config)
            evaluator.add_output(
                engine.process_batch(evaluator.extract_labels(build_readings(run, 0, ["label"])))
            )
            evaluator.add_output(engine.finish_input())
            for name, by_asset in evaluator.get_predictions().items():
                predictions[name].append(by_asset["rig"])
    return {name: compute_metrics(assets) for name, assets in predictions.items()}


def measure_cost(name, table):
    """Return the milliseconds to fit the table, and microseconds to score a row of it."""
    block, ends = RowBlock.create_empty(*table.shape), np.arange(10, len(table), 10)
    block.values[:], block.cells[:], block.joined[:] = table, Cell.FRESH, True
    detector = DETECTORS[name](Shape(120, 2400, 10), ProcessSettings())
    learning = measure_cpu_seconds(lambda: detector.fit_reference(block), repeats=2)
    scoring = measure_cpu_seconds(
        lambda: [detector.score_hops(block, part) for part in np.array_split(ends, 12)]
    )
    return round(1e3 * learning), round(1e6 * scoring / len(table))


def main():
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    arguments = parser.parse_args()
    suites = list(load_skab(arguments.data)), list(load_tennessee_eastman(arguments.data))
    rig, plant = (evaluate_detectors(cases, PRESET)[ALERTS] for cases in suites)
    rig_false = format_against_target(rig.false_alarm_rate, 0.135, "", at_most=True)
    plant_false = format_against_target(plant.false_alarm_rate, 0.02, "", at_most=True)
    print_table(
        "Alerts with config/process.yaml",
        ["SKAB F1", "SKAB false alarms", "TEP detection", "TEP false alarms"],
        [
            [
                format_against_target(rig.f1, 0.8, ""),
                rig_false,
                format_against_target(plant.recall, 0.84, ""),
                plant_false,
            ]
        ],
    )
    if arguments.quick:
        return
    all_detectors = PRESET | {"process": {"detectors": list(DETECTORS)}}
    rigs, plants = (evaluate_detectors(cases, all_detectors) for cases in suites)
    rows = []
    for name in DETECTORS:
        rig, plant = rigs[name], plants[name]
        rates = rig.f1, rig.false_alarm_rate, rig.pr_auc, plant.recall, plant.false_alarm_rate
        cells = [f"{rate:.3f}" for rate in (*rates, plant.pr_auc)]
        rows.append([name, *cells, *measure_cost(name, suites[1][0][0])])
    header = ["detector", "SKAB F1", "false", "PR-AUC", "TEP detection", "false", "PR-AUC"]
    print_table("Each detector at its default margin", [*header, "fit, ms", "µs a row"], rows)


if __name__ == "__main__":
    main()
