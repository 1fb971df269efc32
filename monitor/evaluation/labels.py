"""Scores the alerts and each detector against a recording's column of labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from monitor.config.root import Config
from monitor.decode.roles import normalize_name
from monitor.decode.selection import ChannelSelector
from monitor.evaluation.metrics import (
    Metrics,
    Predictions,
    compute_metrics,
    concatenate_predictions,
)
from monitor.evaluation.replay import ProgressCallback, Replay, ReplayResult
from monitor.model.alerts import AlertLog
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.snapshot import Output
from monitor.model.text import format_list
from monitor.sources.files import FileReader

ALERTS = "alerts"  # The name of the alerts as a whole, among those of the detectors.


@dataclass
class _AssetScores:
    source_assets: set[str] = field(default_factory=set)  # Before `channels.group`.
    hop_times: list[Ints] = field(default_factory=list)
    ratios: list[dict[str, Floats]] = field(default_factory=list)  # The maximum over channels.
    alerts: AlertLog = field(default_factory=AlertLog)


class LabelEvaluator:
    """Observes a replay. It keeps a few numbers per row, and no readings."""

    def __init__(self, label: str, config: Config) -> None:
        self._label, self._config = label.casefold(), config
        self._selector = ChannelSelector(config.channels)
        self._labels: defaultdict[str, list[tuple[Ints, Flags]]] = defaultdict(list)
        self._scores: defaultdict[str, _AssetScores] = defaultdict(_AssetScores)

    def extract_labels(self, batch: Sequence[Readings]) -> list[Readings]:
        """Keep the labels, and return the batch without them."""
        return [self._remove_labels(readings) for readings in batch]

    def add_output(self, output: Output) -> None:
        for trace in output.traces:
            maxima = {name: np.fmax.reduce(table, axis=1) for name, table in trace.ratios.items()}
            self._scores[trace.asset].hop_times.append(trace.times)
            self._scores[trace.asset].ratios.append(maxima)
        for event in output.events:
            self._scores[event.asset].alerts.add_events([event])

    def get_predictions(self) -> dict[str, dict[str, Predictions]]:
        """Return the predictions by detector, with ALERTS first, and then by asset."""
        by_detector: defaultdict[str, dict[str, Predictions]] = defaultdict(dict)
        for asset, scores in self._scores.items():
            if labels := [part for source in scores.source_assets for part in self._labels[source]]:
                for name, predictions in self._predict_rows(asset, scores, labels).items():
                    by_detector[name][asset] = predictions
        return dict(by_detector)

    def _remove_labels(self, readings: Readings) -> Readings:
        is_label = np.array([name.casefold() == self._label for name in readings.names])
        names = tuple(name for name in readings.names if name.casefold() != self._label)
        for name in names:
            if target := self._selector.resolve_name(readings.asset, name):
                self._scores[target[0]].source_assets.add(readings.asset)
        labels = readings.select_indexes(is_label[readings.channel] & ~np.isnan(readings.value))
        if len(labels):
            self._labels[readings.asset].append((labels.time, labels.value != 0))
        rest = readings.select_indexes(~is_label[readings.channel])
        new_indices = np.cumsum(~is_label) - 1
        return Readings(rest.asset, names, new_indices[rest.channel], rest.time, rest.value)

    def _predict_rows(
        self, asset: str, scores: _AssetScores, labels: list[tuple[Ints, Flags]]
    ) -> dict[str, Predictions]:
        label_times, flags = map(np.concatenate, zip(*labels, strict=True))
        times = np.unique(label_times)
        is_faulty = np.isin(times, label_times[flags])
        ratios = _sample_ratios(scores, times)
        settings = self._config.get_asset_settings(asset)
        alert_ratios = np.full(len(times), np.nan)
        for name, values in ratios.items():
            if settings.alerts.sensors or name in settings.process.detectors:
                alert_ratios = np.fmax(alert_ratios, values)
        is_alarm = np.zeros(len(times), bool)
        for record in scores.alerts.records.values():
            stop = len(times) if record.end_time is None else times.searchsorted(record.end_time)
            is_alarm[times.searchsorted(record.start_time) : stop] = True
        return {ALERTS: Predictions(times, is_faulty, is_alarm, alert_ratios)} | {
            name: Predictions(times, is_faulty, values > 1, values)
            for name, values in ratios.items()
        }


def _sample_ratios(scores: _AssetScores, times: Ints) -> dict[str, Floats]:
    """Give each row the ratios of the last hop at or before it."""
    if not scores.hop_times:
        return {}
    hop_times = np.concatenate(scores.hop_times)
    order = np.argsort(hop_times, kind="stable")
    indices = np.searchsorted(hop_times[order], times, "right")
    series = {
        name: np.concatenate([part[name] for part in scores.ratios]) for name in scores.ratios[0]
    }
    return {name: np.append(np.nan, values[order])[indices] for name, values in series.items()}


@dataclass(frozen=True, slots=True)
class LabelResult:
    replay: ReplayResult
    label: str
    predictions: dict[str, dict[str, Predictions]]  # By detector, then by asset.
    metrics: dict[str, Metrics]

    def count_rows(self) -> dict[str, int]:
        _, is_faulty, _, ratios = concatenate_predictions(self.predictions[ALERTS].values())
        return {
            "rows": len(is_faulty),
            "faulty_rows": int(is_faulty.sum()),
            "unarmed_rows": int(np.isnan(ratios).sum()),
            "unarmed_faulty_rows": int(np.isnan(ratios[is_faulty]).sum()),
        }

    def to_json(self) -> dict[str, object]:
        detectors = [{"detector": name, **asdict(value)} for name, value in self.metrics.items()]
        summary = {"label": self.label, **self.count_rows(), ALERTS: self.metrics[ALERTS]}
        return summary | {"detectors": detectors[1:]}


def find_label_column(paths: Sequence[Path], config: Config) -> str:
    reader = FileReader(paths, config.files, bounds=config.bounds)
    next(iter(reader))
    # A change point marks one row, not the fault that follows it.
    label_names = {normalize_name(name) for name in config.files.labels} - {"changepoint"}
    columns = [
        name for name in reader.statistics.exclusion_reasons if normalize_name(name) in label_names
    ]
    if len(columns) != 1:
        cause = (
            f"{format_list(columns)} are all label names" if columns else "found no label column"
        )
        raise InputError(
            f"{cause}; name one with --label, or pass --events, or --inject for a healthy file"
        )
    return columns[0]


def evaluate_labels(replay: Replay, label: str, on_progress: ProgressCallback) -> LabelResult:
    evaluator = LabelEvaluator(label, replay.config)
    replay.add_observer(lambda _, output: evaluator.add_output(output), needs_traces=True)
    replay_result = replay.run(on_progress, evaluator.extract_labels)
    predictions = evaluator.get_predictions()
    if not predictions:
        raise InputError(f"no row has a label in {label!r}; use 0 for healthy and 1 for faulty")
    if all(np.isnan(asset.ratios).all() for asset in predictions[ALERTS].values()):
        raise InputError(
            "alerts were never armed, so there is nothing to score; pass a healthy recording as"
            " --reference, or shorten windows.test in a config"
        )
    metrics = {name: compute_metrics([*assets.values()]) for name, assets in predictions.items()}
    return LabelResult(replay_result, label, predictions, metrics)
