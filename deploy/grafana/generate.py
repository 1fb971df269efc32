"""Writes the dashboards. Run it as `python -m deploy.grafana.generate`."""

import json
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery, Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana.panels import (
    DATASOURCE,
    FULL_WIDTH,
    HALF_WIDTH,
    PLAIN_STEPS,
    RATIO_STEPS,
    RED_IF_POSITIVE,
    RED_IF_ZERO,
    THIRD_WIDTH,
    build_heatmap,
    build_ratio_series,
    build_stat,
    build_table,
    build_time_series,
    build_timeline,
    create_dashboard,
    create_escaped_variable,
    create_variable,
)

OUTPUT_DIRECTORY = Path(__file__).parent / "dashboards"
ASSET_SELECTOR = '{asset="${asset_escaped:raw}"}'
CHANNEL_SELECTOR = '{asset="${asset_escaped:raw}", channel="${channel_escaped:raw}"}'
LABEL_SELECTOR = (
    'sensor_monitor_asset_label_info{label="${label_escaped:raw}", value="${value_escaped:raw}"}'
)
RATE_RANGE = (
    "[$__rate_interval]"  # At least the gap between two points, so that no sample is missed.
)
MONITOR_ONLY = "and on (job, instance) sensor_monitor_build_info"


def query_rate(counter: str, by: str = "instance") -> str:
    return f"sum by ({by}) (rate(sensor_monitor_{counter}{RATE_RANGE}))"


def query_peak(gauge: str, by: str) -> str:
    return f"max by ({by}) (max_over_time(sensor_monitor_{gauge}{RATE_RANGE}))"


def query_percentiles(histogram: str) -> dict[str, str]:
    buckets = query_rate(f"{histogram}_bucket", by="le")
    return {f"p{share}": f"histogram_quantile(0.{share}, {buckets})" for share in (50, 99)}


def filter_by_label(query: str) -> str:
    """Drop the assets that lack the selected label. If none has it, as for All, all stay."""
    others = (
        f"sensor_monitor_asset_alerts unless on (asset) {LABEL_SELECTOR} and on () {LABEL_SELECTOR}"
    )
    return f"({query} unless on (asset) ({others}))"


def select_assets(metric: str) -> str:
    return filter_by_label(f"sensor_monitor_{metric}")


def build_fleet_dashboard() -> tuple[Dashboard, list[Any]]:
    active = filter_by_label(query_peak("alert_firing", "asset, channel, kind"))
    variables = (
        create_variable("label", "sensor_monitor_asset_label_info"),
        create_escaped_variable("label"),
        create_variable("value", 'sensor_monitor_asset_label_info{label="${label_escaped:raw}"}')
        .include_all(True)
        .all_value("(all)"),
        create_escaped_variable("value"),
    )
    peers = select_assets("peer_deviation_ratio")
    covered = select_assets('asset_channels{coverage="covered"}')
    peaks = filter_by_label("max_over_time(sensor_monitor_asset_peak_ratio[$__range] @ end())")
    return create_dashboard("sensor-monitor-fleet", "Fleet", *variables), [
        build_stat(
            "Alerts", "Active now.", f"sum({select_assets('asset_alerts')})", RED_IF_POSITIVE
        ),
        build_stat(
            "Assets with alerts",
            "Machines that need attention.",
            f"sum({select_assets('asset_alerts')} > bool 0)",
            RED_IF_POSITIVE,
        ),
        build_stat(
            "Assets", "Machines that are monitored.", f"count({select_assets('asset_alerts')})"
        ),
        build_stat(
            "Warming up",
            "Assets with a channel that cannot alert yet.",
            f"sum({select_assets('asset_warm_up_ratio')} < bool 1)",
        ),
        build_stat(
            "Covered",
            "The share of channels that are armed and have useful neighbours.",
            f"sum({covered}) / sum({select_assets('asset_channels')})",
            unit="percentunit",
        ),
        build_stat("Ready", "Replicas that are scoring.", "sum(sensor_monitor_ready)", RED_IF_ZERO),
        build_table(
            "Alerts",
            "1 is active; 0 ended in the last five minutes.",
            f"max by (asset, channel, kind, severity) ({select_assets('alert_firing')})",
            "active",
            RED_IF_POSITIVE,
            HALF_WIDTH,
        ),
        build_table(
            "Nearest to a limit",
            "The highest recent score of any detector, as a share of its limit.",
            f"topk(20, max by (asset, channel) ({select_assets('peak_ratio')}))",
            "score / limit",
            RATIO_STEPS,
            HALF_WIDTH,
        ),
        build_table(
            "Worklist",
            "Sensors that are alerting, accepted or deviating, with the bias in their own unit.",
            f"max by (asset, channel, status) ({select_assets('worklist_bias')})",
            "bias",
            PLAIN_STEPS,
            HALF_WIDTH,
        ),
        build_time_series(
            "Members against their peers",
            "The 20 largest recent differences from a peer group's median.",
            {
                "{{group}}: {{asset}} / {{channel}}": f"max by (group, asset, channel) ({peers}) "
                f"and topk(20, max by (group, asset, channel) (abs({peers})))"
            },
            unit="percentunit",
        ),
        build_timeline(
            "Worst assets over time",
            "Yellow is near a limit and red is over one.",
            "{{asset}}",
            f"{query_peak('asset_peak_ratio', 'asset')} and on (asset) topk(15, max by (asset) "
            f"({peaks}))",
            RATIO_STEPS,
        ),
        build_time_series(
            "Alerts by kind",
            "Alerts that were active at each time.",
            {"{{kind}}": f"count by (kind) ({active} > 0)"},
        ),
        build_time_series(
            "Channels by coverage",
            "An isolated channel has no useful neighbour, so only its own signal is checked.",
            {"{{coverage}}": f"sum by (coverage) ({select_assets('asset_channels')})"},
        ),
    ]


def build_asset_dashboard() -> tuple[Dashboard, list[Any]]:
    variables = (
        create_variable("asset", "sensor_monitor_asset_alerts"),
        create_escaped_variable("asset"),
        create_variable("channel", f"sensor_monitor_coverage{ASSET_SELECTOR}"),
        create_escaped_variable("channel"),
    )
    # An alert that was over before any scrape shows as a series that begins at 0.
    firing = f"sensor_monitor_alert_firing{ASSET_SELECTOR}"
    alerts = (
        AnnotationQuery()
        .name("Alerts")
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color("red")
        .expr(f"max by (channel, kind) ({firing} > 0 or (1 + {firing} unless {firing} offset 1m))")
        .step("15s")
        .title_format("{{channel}}")
        .text_format("{{kind}}")
    )
    flagged = (
        f"increase(sensor_monitor_grubbs_flagged_hops_total{ASSET_SELECTOR}{RATE_RANGE}) > bool 0"
    )
    return create_dashboard("sensor-monitor-asset", "Asset", *variables).annotation(alerts), [
        build_stat(
            "Alerts",
            "Active now.",
            f"max(sensor_monitor_asset_alerts{ASSET_SELECTOR})",
            RED_IF_POSITIVE,
        ),
        build_stat(
            "Warm-up",
            "Progress of the slowest channel that is warming up.",
            f"max(sensor_monitor_asset_warm_up_ratio{ASSET_SELECTOR})",
            unit="percentunit",
        ),
        build_stat(
            "Channels", "Sensors seen.", f"sum(sensor_monitor_asset_channels{ASSET_SELECTOR})"
        ),
        build_stat(
            "Running",
            "Nothing is scored while the running condition is false.",
            f"max(sensor_monitor_asset_running{ASSET_SELECTOR})",
            unit="bool_yes_no",
        ),
        build_stat(
            "Pinned",
            "Whether the reference is fixed.",
            f"max(sensor_monitor_asset_pinned{ASSET_SELECTOR})",
            unit="bool_yes_no",
        ),
        build_stat(
            "Latest row",
            "In stream time.",
            f"1000 * max(sensor_monitor_asset_timestamp_seconds{ASSET_SELECTOR})",
            unit="dateTimeFromNow",
        ),
        build_heatmap(
            "E-score",
            "The change of each channel's correlations with its neighbours, against the reference.",
            "{{channel}}",
            query_peak(f"e_score{ASSET_SELECTOR}", "channel"),
            max_value=0.75,
        ),
        build_time_series(
            "$channel: observed against expected",
            "Expected is what the other channels predict.",
            {
                "observed": f"max(sensor_monitor_observed{CHANNEL_SELECTOR})",
                "expected": f"max(sensor_monitor_expected{CHANNEL_SELECTOR})",
            },
        ),
        build_ratio_series(
            "$channel: score against limit",
            "Each detector's score as a share of its learned limit.",
            {
                "{{detector}}": f"max by (detector) (sensor_monitor_score{CHANNEL_SELECTOR}"
                f" / sensor_monitor_limit{CHANNEL_SELECTOR})"
            },
        ),
        build_ratio_series(
            "All channels: peak against limit",
            "The highest recent score of any detector, so a peak between scrapes still shows.",
            {"{{channel}}": query_peak(f"peak_ratio{ASSET_SELECTOR}", "channel")},
            FULL_WIDTH,
        ),
        build_timeline(
            "Grubbs flags",
            "Any hop with an outlier in its test window, however brief. A flag is not an alert.",
            "{{channel}}",
            f"max by (channel) ({flagged})",
            [(None, "transparent"), (1, "orange")],
        ),
    ]


def build_health_dashboard() -> tuple[Dashboard, list[Any]]:
    def build_chart(
        title: str, description: str, queries: dict[str, str], unit: str = "short"
    ) -> Any:
        return build_time_series(title, description, queries, unit, THIRD_WIDTH)

    def query_total(counter: str) -> str:
        return f"round(sum(increase(sensor_monitor_{counter}[$__range])))"

    return create_dashboard("sensor-monitor-health", "Health"), [
        build_stat("Live", "Replicas that make progress.", "sum(sensor_monitor_live)", RED_IF_ZERO),
        build_stat(
            "Connected",
            "Replicas that can read their source.",
            "sum(sensor_monitor_source_connected)",
            RED_IF_ZERO,
        ),
        build_stat(
            "Split assets",
            "Their readings reach two replicas, and are not repartitioned yet.",
            "sum(sensor_monitor_split_assets)",
            RED_IF_POSITIVE,
        ),
        build_stat(
            "Lost messages", "To retention.", query_total("lost_messages_total"), RED_IF_POSITIVE
        ),
        build_stat(
            "Lost events",
            "To a full outbox, or rejected by a receiver.",
            query_total('dropped_events_total{reason=~"overflow|rejected"}'),
            RED_IF_POSITIVE,
        ),
        build_stat(
            "Channels not shown",
            "Left without series by metrics.channels. They are still scored.",
            "sum(sensor_monitor_channels_omitted)",
        ),
        build_chart("Readings", "Per second.", {"{{instance}}": query_rate("readings_total")}),
        build_chart(
            "Consumer lag",
            "Overload shows here.",
            {"{{instance}}": "sensor_monitor_consumer_lag_messages"},
        ),
        build_chart(
            "Rejected input", "Per second.", {"{{reason}}": query_rate("rejected_total", "reason")}
        ),
        build_chart(
            "Time per hop", "Scoring one asset once.", query_percentiles("hop_seconds"), "s"
        ),
        build_chart(
            "CPU",
            "As a share of one core.",
            {"{{instance}}": f"rate(process_cpu_seconds_total{RATE_RANGE}) {MONITOR_ONLY}"},
            "percentunit",
        ),
        build_chart(
            "Memory",
            "Resident.",
            {"{{instance}}": f"process_resident_memory_bytes {MONITOR_ONLY}"},
            "bytes",
        ),
        build_chart(
            "Outbox",
            "Events not yet delivered.",
            {"{{receiver}}": query_peak("outbox_pending_events", "receiver")},
        ),
        build_chart(
            "Delivery",
            "Per second.",
            {
                "{{receiver}} delivered": query_rate("delivered_events_total", "receiver"),
                "{{receiver}} failed": query_rate("delivery_failures_total", "receiver"),
            },
        ),
        build_chart(
            "Checkpoint age",
            "How much would be read again after a crash.",
            {"{{instance}}": "time() - (sensor_monitor_checkpoint_timestamp_seconds > 0)"},
            "s",
        ),
    ]


def render_dashboards() -> dict[str, str]:
    """The text of each dashboard's file, by file name."""
    files = {}
    for build_dashboard in (build_fleet_dashboard, build_asset_dashboard, build_health_dashboard):
        builder, panels = build_dashboard()
        for panel_id, panel in enumerate(panels, start=1):
            builder.with_panel(panel.id(panel_id))
        document = json.loads(JSONEncoder().encode(builder.build()))
        for control in (*document["links"], *document["annotations"].get("list", ())):
            del control["placement"]  # The SDK's default hides them in a menu.
        files[f"{build_dashboard.__name__.split('_')[1]}.json"] = (
            json.dumps(document, indent=1, sort_keys=True) + "\n"
        )
    return files


if __name__ == "__main__":
    for name, text in render_dashboards().items():
        (OUTPUT_DIRECTORY / name).write_text(text)
