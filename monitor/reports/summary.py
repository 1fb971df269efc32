"""The result of a replay as text, for the terminal."""

from collections.abc import Iterator

from monitor.decode.reasons import describe_name_collision
from monitor.evaluation.replay import ReplayResult
from monitor.model.alerts import AlertRecord
from monitor.model.snapshot import AssetSnapshot, Coverage
from monitor.model.text import format_count, format_list
from monitor.reports.formatting import (
    TimeFormat,
    format_duration,
    format_identifier,
    format_percent,
    format_resolution,
)

MAX_DESCRIBED_ASSETS = 5
COVERAGE_DESCRIPTIONS = {
    Coverage.WARMING_UP: "still warming up",
    Coverage.INVALID: "failing validation",
    Coverage.AUXILIARY: "not measurements, so used only to predict the others",
    Coverage.ISOLATED: "without a useful neighbour, so checked only on their own signal",
}


def build_alert_table(result: ReplayResult) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows."""
    time_format = TimeFormat(result.source.time_origin)
    rows = [
        [
            time_format.format_time(record.start_time),
            "/".join(filter(None, (record.alert.asset, record.alert.channel))),
            record.alert.kind,
            _format_outcome(record),
            record.alert.summary,
        ]
        for record in sorted(
            result.alerts, key=lambda record: (record.start_time, record.alert.asset)
        )
    ]
    return [f"Fired ({time_format.zone})", "Sensor", "Kind", "Lasted", "Evidence"], rows


def format_summary(result: ReplayResult) -> Iterator[str]:
    yield from result.unmatched_settings
    if result.rejected:
        reasons = [f"{reason} ({count:,})" for reason, count in result.rejected.most_common()]
        yield f"{format_count(result.rejected.total(), 'reading')} not used: {format_list(reasons)}"
    if result.rejected["name_collision"]:
        yield describe_name_collision("file")
    unarmed = dict.fromkeys(result.unarmed_assets)
    snapshots = [snapshot for snapshot in result.snapshots.values() if snapshot]
    armed = [snapshot for snapshot in snapshots if snapshot.asset not in unarmed]
    for coverage in Coverage:
        names = {
            snapshot.channels[index]: None
            for snapshot in armed
            for index in (snapshot.coverage == coverage).nonzero()[0]
        }
        if names and coverage != Coverage.COVERED:
            description = COVERAGE_DESCRIPTIONS.get(coverage, format_identifier(coverage.name))
            yield f"at the end, {description}: {format_list(names)}"
    for asset in list(unarmed)[:MAX_DESCRIBED_ASSETS]:
        yield f"{asset} was too short to arm alerts: {_describe_warm_up(result.snapshots[asset])}"
    if len(unarmed) > MAX_DESCRIBED_ASSETS:
        yield f"{len(unarmed) - MAX_DESCRIBED_ASSETS:,} more assets were too short to arm alerts"
    if unarmed:
        yield "pass a healthy recording as --reference, or shorten windows.test in a config"
    row_count = sum(snapshot.row_count for snapshot in snapshots)
    active_count = sum(record.resolved is None for record in result.alerts)
    yield (
        f"{format_count(len(result.alerts), 'alert')} in {format_count(row_count, 'row')}"
        f" of {format_count(len(result.snapshots), 'asset')}"
        + (f"; {active_count:,} still firing at the end" if active_count else "")
        + (
            ""
            if armed
            else "; alerts were never armed, so the result does not show that it is healthy"
        )
    )


def _format_outcome(record: AlertRecord) -> str:
    if record.resolved is None or record.end_time is None:
        return "to the end"
    duration = format_duration(record.end_time - record.start_time)
    return f"{duration}, {format_resolution(record.resolved.resolution)}"


def _describe_warm_up(snapshot: AssetSnapshot | None) -> str:
    if snapshot is None or not len(snapshot.warm_up):
        return "it does not fill one test window"
    return f"{format_percent(snapshot.warm_up_ratio)} warmed up ({snapshot.warm_up_reason})"
