"""The report of a replay. It accumulates statistics per batch, and retains no batch."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monitor.evaluation.coverage import MonitoredTime
from monitor.evaluation.replay import ReplayResult
from monitor.model.alerts import AlertRecord
from monitor.model.arrays import Ints
from monitor.model.events import Event
from monitor.model.readings import Readings
from monitor.model.snapshot import AssetSnapshot, Coverage, Evidence, Output, Trace
from monitor.reports.evidence import draw_evidence
from monitor.reports.formatting import TimeFormat
from monitor.reports.html import write_report
from monitor.reports.plots import BIN_COUNT, count_bins, draw_histogram
from monitor.reports.quality import ChannelQuality, Finding, QualityStatistics
from monitor.reports.timeline import LabelledFault, PeakScores, Timeline, draw_timeline

MAX_ALERTS = 5000
MAX_FIGURES = 60
MAX_TIMELINES = 50
MAX_OUTLINES = 2500
MAX_RATIO = 3.0


@dataclass(slots=True)
class _AssetStatistics:
    quality: QualityStatistics = field(default_factory=QualityStatistics)
    peaks: PeakScores = field(default_factory=PeakScores)
    monitored: MonitoredTime = field(default_factory=MonitoredTime)

    @property
    def duration(self) -> int:
        span = self.quality.get_span()
        return max(span.duration if span else 0, self.monitored.total_time, 1)


class _EvidenceSample:
    """Keeps the evidence of MAX_FIGURES alerts: the strongest, divided evenly among sensors."""

    def __init__(self) -> None:
        self._heaps: dict[tuple[str, str | None], list[tuple[float, str, Evidence]]] = {}

    def add_evidence(self, alert: Event, evidence: Evidence) -> None:
        strength = alert.score / alert.threshold if alert.threshold else 1.0
        heap = self._heaps.setdefault((alert.asset, alert.channel), [])
        if all(entry[1] != alert.id for entry in heap):
            heapq.heappush(heap, (strength, alert.id, evidence))
        if sum(map(len, self._heaps.values())) > MAX_FIGURES:
            sensor, heap = max(self._heaps.items(), key=lambda item: (len(item[1]), -item[1][0][0]))
            heapq.heappop(heap)
            if not heap:
                del self._heaps[sensor]

    def get_evidence_by_alert(self) -> dict[str, Evidence]:
        return {entry[1]: entry[2] for heap in self._heaps.values() for entry in heap}


class ReplayReport:
    def __init__(self, path: Path, config_path: Path | None = None) -> None:
        self.path, self._config_path = path, config_path
        self._assets: defaultdict[str, _AssetStatistics] = defaultdict(_AssetStatistics)
        self._e_score_counts = np.zeros(BIN_COUNT, dtype=np.int64)
        self._ratio_counts: dict[str, Ints] = {}
        self._evidence = _EvidenceSample()
        self._alert_count = 0

    def add_batch(self, batch: Sequence[Readings], output: Output) -> None:
        for readings in batch:
            self._assets[readings.asset].quality.add_readings(readings)
        for trace in output.traces:
            self._add_trace(trace)
        for event in output.events:
            if event.status == "firing":
                self._alert_count += 1
                if self._alert_count <= MAX_ALERTS and event.id in output.evidence:
                    self._evidence.add_evidence(event, output.evidence[event.id])

    def write_report(
        self,
        result: ReplayResult,
        template: str = "replay.html",
        faults: Sequence[LabelledFault] = (),
        **context: object,
    ) -> None:
        time_format = TimeFormat(result.source.time_origin)
        alerts = {record.alert.id: record for record in result.alerts[:MAX_ALERTS]}
        assets = dict(sorted(self._assets.items()))
        quality = {name: asset.quality.describe_channels() for name, asset in assets.items()}
        channel_count = sum(map(len, quality.values()))
        monitored_time = sum(asset.monitored.total_time for asset in assets.values())
        write_report(
            self.path,
            template,
            time_format,
            result=result,
            config_path=self._config_path,
            alerts=sorted(
                alerts.values(), key=lambda record: (record.alert.asset, record.start_time)
            ),
            figures={
                alert_id: draw_evidence(evidence, alerts[alert_id].alert, time_format=time_format)
                for alert_id, evidence in self._evidence.get_evidence_by_alert().items()
                if alert_id in alerts
            },
            timelines=self._draw_timelines(list(alerts.values()), faults, time_format),
            histograms=[
                draw_histogram(name, {"": counts}, max_value, limit)
                for name, counts, max_value, limit in (
                    ("E-score", self._e_score_counts, 1.0, None),
                    *(
                        (detector, counts, MAX_RATIO, 1.0)
                        for detector, counts in self._ratio_counts.items()
                    ),
                )
                if counts.any()
            ],
            quality=quality,
            findings=_group_findings(quality),
            channel_count=channel_count,
            reading_count=sum(
                channel.valid_count for channels in quality.values() for channel in channels
            ),
            has_outlines=channel_count <= MAX_OUTLINES,
            monitored_fraction=monitored_time / sum(asset.duration for asset in assets.values())
            if assets
            else 0,
            monitoring={
                name: _describe_monitoring(asset, result.snapshots.get(name))
                for name, asset in assets.items()
            },
            **context,
        )

    def _add_trace(self, trace: Trace) -> None:
        self._e_score_counts += count_bins(trace.e_score, 1.0)
        peaks = np.full(len(trace.times), np.nan)
        for detector, ratios in trace.ratios.items():
            counts = self._ratio_counts.setdefault(detector, np.zeros(BIN_COUNT, np.int64))
            counts += count_bins(ratios, MAX_RATIO)
            peaks = np.fmax(peaks, np.fmax.reduce(ratios, axis=1, initial=np.nan))
        self._assets[trace.asset].peaks.add_ratios(trace.times, peaks)
        self._assets[trace.asset].monitored.add_trace(trace)

    def _draw_timelines(
        self,
        alerts: Sequence[AlertRecord],
        faults: Sequence[LabelledFault],
        time_format: TimeFormat,
    ) -> list[Timeline]:
        counts = Counter(record.alert.asset for record in alerts)
        names = sorted(self._assets, key=lambda name: (-counts[name], name))[:MAX_TIMELINES]
        timelines = (
            draw_timeline(
                name,
                self._assets[name].peaks,
                [record for record in alerts if record.alert.asset == name],
                [fault for fault in faults if fault.asset == name],
                self._assets[name].quality.get_span() or (),
                time_format,
            )
            for name in names
        )
        return [timeline for timeline in timelines if timeline]


def _describe_monitoring(
    asset: _AssetStatistics, snapshot: AssetSnapshot | None
) -> dict[str, tuple[float, str]]:
    """Return each channel's fraction of time monitored, and its coverage at the end."""
    codes = (
        dict(zip(snapshot.channels, snapshot.coverage.tolist(), strict=True)) if snapshot else {}
    )
    times, duration = asset.monitored.by_channel, asset.duration
    return {
        name: (times[name] / duration, Coverage(codes[name]).name if name in codes else "retired")
        for name in (*times, *codes)
    }


def _group_findings(
    quality: dict[str, list[ChannelQuality]],
) -> list[tuple[str, Finding, list[str]]]:
    """Return each asset's findings with the channels that share them, the longest first."""
    groups = defaultdict(list)
    for asset, channels in quality.items():
        for channel in channels:
            for finding in channel.findings:
                groups[asset, finding].append(channel.channel)
    findings = [(asset, finding, names) for (asset, finding), names in groups.items()]
    return sorted(findings, key=lambda item: -item[1].span.duration if item[1].span else 0)
