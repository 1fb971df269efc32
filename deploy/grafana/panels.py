"""Builders for the dashboards' panels and variables."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    heatmap,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${source}")
TAG = "sensor-monitor"
FULL_WIDTH, HALF_WIDTH, THIRD_WIDTH, SIXTH_WIDTH = 24, 12, 8, 4  # Widths on Grafana's grid.

Steps = list[tuple[float | None, str]]  # Each colour with its lower bound.
PLAIN_STEPS: Steps = [(None, "text")]
RED_IF_POSITIVE: Steps = [(None, "green"), (1, "red")]
RED_IF_ZERO: Steps = [(None, "red"), (1, "green")]
RATIO_STEPS: Steps = [(None, "green"), (0.7, "yellow"), (1, "red")]


def create_dashboard(
    uid: str, title: str, *variables: dashboard.QueryVariable
) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    return (
        dashboard.Dashboard(f"Sensor monitor / {title}")
        .uid(uid)
        .tags([TAG])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True))
        .variables([dashboard.DatasourceVariable("source").type("prometheus"), *variables])
    )


def create_variable(label: str, series: str) -> dashboard.QueryVariable:
    """Create a variable with the values that `label` has in `series`."""
    return (
        dashboard.QueryVariable(label)
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def create_escaped_variable(name: str) -> dashboard.QueryVariable:
    """Create a hidden variable that holds the variable `name`, escaped for a PromQL string.

    Each of Grafana's own formats fails on a quote, a backslash or a backtick.
    """
    series = f'sensor_monitor_name_info{{percent_encoded="${{{name}:percentencode}}"}}'
    variable = create_variable("promql_escaped", series).name(f"{name}_escaped")
    return variable.hide(model.VariableHide.HIDE_VARIABLE)


def build_stat(
    title: str, description: str, query: str, steps: Steps = PLAIN_STEPS, unit: str = "short"
) -> Any:
    return (
        _set_description(stat.Panel(), title, description, SIXTH_WIDTH, height=4)
        .with_target(_build_query(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(options.BigValueGraphMode.NONE)
        .thresholds(_build_thresholds(steps))
        .unit(unit)
    )


def build_time_series(
    title: str,
    description: str,
    queries: dict[str, str],
    unit: str = "short",
    width: int = HALF_WIDTH,
) -> Any:
    """`queries` maps each legend to its query."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = _set_description(timeseries.Panel(), title, description, width)
    for ref_id, (name, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_build_query(query, ref_id).legend_format(name))
    dashed = model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [8, 6]})
    return (
        panel.unit(unit)
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
        .override_by_regexp("/^expected$/", [dashed])
    )


def build_ratio_series(
    title: str, description: str, queries: dict[str, str], width: int = HALF_WIDTH
) -> Any:
    """Plot scores divided by their limits, with a line at 1."""
    style = common.GraphThresholdsStyleConfig().mode(options.GraphThresholdsStyleMode.DASHED)
    panel = build_time_series(title, description, queries, width=width).min(0).axis_soft_max(1.2)
    return panel.thresholds(_build_thresholds(RED_IF_POSITIVE)).thresholds_style(style)


def build_table(
    title: str, description: str, query: str, value: str, steps: Steps, width: int
) -> Any:
    """Build a table, highest value first, whose rows link to the asset's dashboard."""
    url = (
        "/d/sensor-monitor-asset?${__url_time_range}&${source:queryparam}"
        "&var-asset=${__data.fields.asset:percentencode}"
    )
    if "channel" in query:
        url += "&var-channel=${__data.fields.channel:percentencode}"
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    coloured = model.DynamicConfigValue("custom.cellOptions", {"type": "color-text"})
    link = model.DynamicConfigValue("links", [{"title": "Open the asset", "url": url}])
    return (
        _set_description(table.Panel(), title, description, width, height=9)
        .with_target(_build_query(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=columns))
        .sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
        .thresholds(_build_thresholds(steps))
        .override_by_name(value, [coloured])
        .override_by_name("asset", [link])
        .no_value("None")
    )


def build_heatmap(title: str, description: str, name: str, query: str, max_value: float) -> Any:
    """Build a heatmap with a row for each series."""
    colours = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Inferno")
    return (
        _set_description(heatmap.Panel(), title, description, FULL_WIDTH, height=10)
        .with_target(_build_query(query).legend_format(name))
        .calculate(False)
        .color(colours.steps(64).min(0).max(max_value))
        .filter_values(heatmap.FilterValueRange().le(-1))
        .max_data_points(200)
    )


def build_timeline(title: str, description: str, name: str, query: str, steps: Steps) -> Any:
    return (
        _set_description(statetimeline.Panel(), title, description, FULL_WIDTH, height=9)
        .with_target(_build_query(query).legend_format(name))
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .thresholds(_build_thresholds(steps))
        .show_value(options.VisibilityMode.NEVER)
        .legend(common.VizLegendOptions().show_legend(False))
    )


def _set_description(panel: Any, title: str, description: str, width: int, height: int = 8) -> Any:
    return (
        panel.title(title)
        .description(description)
        .datasource(DATASOURCE)
        .span(width)
        .height(height)
    )


def _build_query(expression: str, ref_id: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ref_id).expr(expression).range()


def _build_thresholds(steps: Steps) -> dashboard.ThresholdsConfig:
    levels = [model.Threshold(value, colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)
