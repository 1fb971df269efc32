"""The results of `evaluate` as tables, for the terminal and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.evaluation.backtest import BacktestResult, FaultResult
from monitor.evaluation.labels import ALERTS, LabelResult
from monitor.evaluation.metrics import (
    Metrics,
    Predictions,
    compute_ratio,
    concatenate_predictions,
    find_runs,
)
from monitor.evaluation.replay import ReplayResult
from monitor.evaluation.trials import (
    InjectionResult,
    TrialSummary,
    summarize_by_kind,
    summarize_trials,
)
from monitor.model.text import format_count
from monitor.model.times import MAX_TIME, SECOND, from_datetime
from monitor.reports.formatting import TimeFormat, format_duration, format_identifier
from monitor.reports.plots import Plot, count_bins, draw_histogram
from monitor.reports.replay import MAX_RATIO, ReplayReport
from monitor.reports.timeline import LabelledFault
from monitor.sources.faults import FAULT_KINDS

NO_VALUE = "-"


class Table(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class EvaluationView:
    replay: ReplayResult
    tables: Sequence[Table]
    faults: Sequence[LabelledFault] = ()
    histograms: Sequence[Plot] = ()

    def write_report(self, report: ReplayReport) -> None:
        report.write_report(
            self.replay, "evaluate.html", self.faults, tables=self.tables, by_label=self.histograms
        )


def build_view(result: LabelResult | InjectionResult | BacktestResult) -> EvaluationView:
    if isinstance(result, LabelResult):
        return _build_label_view(result)
    if isinstance(result, InjectionResult):
        return _build_injection_view(result)
    return _build_backtest_view(result)


def _build_label_view(result: LabelResult) -> EvaluationView:
    counts = result.count_rows()
    baseline_f1 = compute_ratio(2 * counts["faulty_rows"], counts["rows"] + counts["faulty_rows"])
    note = (
        f"{format_count(counts['rows'], 'row')}, of which {counts['faulty_rows']:,} are faulty;"
        f" always alarming would score F1 {_format_value(baseline_f1)}. Rows with no armed score"
        f" count as no alarm: {counts['unarmed_rows']:,}, with {counts['unarmed_faulty_rows']:,}"
        " faulty."
    )
    pooled = {
        name: concatenate_predictions(assets.values())
        for name, assets in result.predictions.items()
    }
    if unscored := [name for name, rows in pooled.items() if np.isnan(rows.ratios).all()]:
        note += f" These detectors scored no row: {', '.join(unscored)}."
    header = "Detector", "Precision", "Recall", "F1", "False alarms", "PR-AUC", "Events"
    rows = [
        _format_metrics(name, metrics)
        for name, metrics in result.metrics.items()
        if name not in unscored
    ]
    return EvaluationView(
        result.replay,
        [Table("Against the labels", note, (*header, "Delay (rows)"), rows)],
        [
            LabelledFault(asset, int(predictions.times[start]), int(predictions.times[stop - 1]))
            for asset, predictions in result.predictions[ALERTS].items()
            for start, stop in find_runs(predictions.is_faulty)
        ],
        [
            _draw_label_histogram(name, predictions)
            for name, predictions in pooled.items()
            if name not in unscored
        ],
    )


def _format_metrics(name: str, metrics: Metrics) -> list[str]:
    values = metrics.precision, metrics.recall, metrics.f1, metrics.false_alarm_rate, metrics.pr_auc
    events = f"{metrics.events_caught}/{metrics.events}"
    return [name, *map(_format_value, values), events, _format_value(metrics.delay_rows, ",.0f")]


def _draw_label_histogram(detector: str, predictions: Predictions) -> Plot:
    _, is_faulty, _, ratios = predictions
    groups = {"normal": ratios[~is_faulty], "faulty": ratios[is_faulty]}
    counts = {label: count_bins(group, MAX_RATIO) for label, group in groups.items()}
    return draw_histogram(detector, counts, MAX_RATIO, limit=1.0)


def _build_injection_view(result: InjectionResult) -> EvaluationView:
    trials = result.all_trials
    by_kind = Table(
        "Injected faults",
        f"Unmodified, the recording raises {format_count(len(result.replay.alerts), 'alert')} in"
        f" {result.armed_rows:,} armed rows: {_format_value(result.false_per_10k, '.2f')} false"
        " alerts per 10,000 rows.",
        ("Fault", "Named", "Share", "Delay (rows)"),
        [
            (
                kind,
                _format_trials(summary),
                _format_value(compute_ratio(summary.named, summary.trials), ".0%"),
                _format_value(summary.delay_rows, ".0f"),
            )
            for kind, summary in (
                summarize_by_kind(trials) | {"all": summarize_trials(trials)}
            ).items()
        ],
    )
    by_channel = Table(
        "By channel",
        "Trials in which the faulty sensor was named before any other.",
        ("Channel", *FAULT_KINDS),
        [
            (
                _format_sensor(result.replay, *sensor),
                *map(_format_trials, summarize_by_kind(sensor_trials).values()),
            )
            for sensor, sensor_trials in result.trials.items()
        ],
    )
    return EvaluationView(result.replay, [by_kind, by_channel])


def _format_trials(summary: TrialSummary) -> str:
    return f"{summary.named}/{summary.trials}" if summary.trials else NO_VALUE


def _build_backtest_view(result: BacktestResult) -> EvaluationView:
    replay, time_format = result.replay, TimeFormat(result.replay.source.time_origin)
    caught_count, delay = result.count_faults("caught"), result.get_median_delay()
    scored_count = caught_count + result.count_faults("missed", "missed_in_warm_up")
    note = f"Caught {caught_count:,} of {format_count(scored_count, 'logged fault')}"
    note += "." if delay is None else f", with a median delay of {format_duration(delay * SECOND)}."
    if unscored_count := len(result.faults) - scored_count:
        note += f" The recording does not contain {unscored_count:,} more."
    note += f" An alert counts within {format_duration(result.tolerance)} of a fault."
    faults = Table(
        "Against the log",
        note,
        ("Sensor", f"Start ({time_format.zone})", "Lasted", "Outcome", "Delay", "Alert"),
        [_format_fault(fault, replay, time_format) for fault in result.faults],
    )
    unmatched = Table(
        "Alerts with no logged fault",
        f"{len(result.unmatched_alerts):,} of {format_count(len(replay.alerts), 'alert')}.",
        ("Sensor", f"Fired ({time_format.zone})", "Kind"),
        [
            (
                _format_sensor(replay, alert.asset, alert.channel),
                time_format.format_time(alert.since),
                alert.kind,
            )
            for alert in (record.alert for record in result.unmatched_alerts)
        ],
    )
    lanes = [
        LabelledFault(
            fault.asset,
            from_datetime(fault.start),
            from_datetime(fault.end) if fault.end else MAX_TIME,
        )
        for fault in result.faults
        if fault.asset is not None and fault.outcome not in ("outside_recording", "unknown_channel")
    ]
    return EvaluationView(replay, [faults, unmatched], lanes)


def _format_fault(fault: FaultResult, replay: ReplayResult, time_format: TimeFormat) -> list[str]:
    duration = "open"
    if fault.end:
        duration = format_duration((fault.end - fault.start).total_seconds() * SECOND)
    delay = NO_VALUE
    if (seconds := fault.delay_seconds) is not None:
        delay = format_duration(abs(seconds) * SECOND) + (" early" if seconds < 0 else "")
    return [
        _format_sensor(replay, fault.asset, fault.channel),
        time_format.format_time(fault.start),
        duration,
        format_identifier(fault.outcome),
        delay,
        fault.alert.kind if fault.alert else NO_VALUE,
    ]


def _format_sensor(replay: ReplayResult, asset: str | None, channel: str | None) -> str:
    prefix = f"{asset}/" if asset and len(replay.snapshots) > 1 else ""
    return prefix + (channel or "whole asset")


def _format_value(value: float | None, format_spec: str = ".3f") -> str:
    return NO_VALUE if value is None else format(value, format_spec)
