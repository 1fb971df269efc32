"""Series for each channel, within a budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from monitor.config.metrics import MetricsSettings
from monitor.metrics.family import Family, format_label, format_labels
from monitor.model.arrays import Flags, Floats, Ints
from monitor.model.snapshot import AssetSnapshot
from monitor.model.times import SECOND

Column = Callable[[AssetSnapshot], NDArray[Any]]
Selection = list[tuple[AssetSnapshot, list[int]]]  # With the indices of its selected channels.
RANKED_FRACTION = 0.1


PER_CHANNEL: dict[Family, Column] = {
    Family("e_score", "The latest E-score."): lambda snapshot: snapshot.e_score,
    Family("grubbs_flag", "1 while the test window holds an outlier."): (
        lambda snapshot: np.minimum(snapshot.grubbs_outliers, 1)
    ),
    Family("grubbs_flagged_hops_total", "Hops with a Grubbs flag."): (
        lambda snapshot: snapshot.grubbs_flagged_hops
    ),
    Family("peak_ratio", "The highest score over limit in the last minute of stream time."): (
        lambda snapshot: snapshot.peak_ratio
    ),
    Family("observed", "The channel's value."): lambda snapshot: snapshot.observed,
    Family("expected", "The predicted value."): lambda snapshot: snapshot.expected,
    Family(
        "coverage",
        "0 covered, 1 warming up, 2 constant, 3 isolated, 4 missing, 5 invalid, 6 auxiliary.",
    ): lambda snapshot: snapshot.coverage,
}
PER_DETECTOR: dict[Family, Callable[[AssetSnapshot], Mapping[str, Floats]]] = {
    Family("score", "A sensor detector's latest score."): lambda snapshot: snapshot.scores,
    Family("limit", "A sensor detector's limit."): lambda snapshot: snapshot.limits,
}
CLOCK_OFFSET = Family("clock_offset_seconds", "The correction added to a wrong clock.")
OMITTED = Family("channels_omitted", "Channels left without series by metrics.channels.")
NAME = Family("name_info", "1 for each name, escaped for dashboards.")


def render_channel_series(
    snapshots: Sequence[AssetSnapshot], settings: MetricsSettings, label_texts: Iterable[str] = ()
) -> Iterator[str]:
    order = _sort_by_priority(snapshots, settings)
    exported = np.sort(order[: settings.channels])
    yield OMITTED.render_samples([("", len(order) - len(exported))])
    selection = _split_by_asset(snapshots, exported)
    names, labels = _list_names_and_labels(selection)
    distinct_names = {*(snapshot.asset for snapshot in snapshots), *names, *label_texts}
    yield NAME.render_samples((_format_name_labels(name), 1) for name in sorted(distinct_names))
    yield CLOCK_OFFSET.render_samples(
        (format_labels(asset=snapshot.asset, channel=name), snapshot.clock_offsets[name] / SECOND)
        for snapshot, channels in selection
        if snapshot.clock_offsets
        for name in map(snapshot.channels.__getitem__, channels)
        if name in snapshot.clock_offsets
    )
    selected, positions = _locate_channels(selection)
    for family, column in PER_CHANNEL.items():
        yield family.render_array(labels, _concatenate_column(selected, column)[positions])
    detailed = np.sort(order[: min(settings.channels, settings.detailed_channels)])
    labels = [labels[index] for index in exported.searchsorted(detailed).tolist()]
    selected, positions = _locate_channels(_split_by_asset(snapshots, detailed))
    for family, get_table in PER_DETECTOR.items():
        tables = list(map(get_table, selected))
        columns = {
            f",{format_label('detector', name)}": np.concatenate([table[name] for table in tables])
            for name in (tables[0] if tables else ())
        }
        yield family.render_columns(labels, {key: own[positions] for key, own in columns.items()})


def _sort_by_priority(snapshots: Sequence[AssetSnapshot], settings: MetricsSettings) -> Ints:
    """Return the indices of all channels in the concatenated columns, highest priority first.

    Alerts come first, then the highest ratios and E-scores and any over a limit. The rest keep
    a fixed order, because ranking healthy channels by noise would change series at every scrape.
    """
    ratios = _concatenate_column(snapshots, lambda snapshot: snapshot.peak_ratio)
    budget = min(settings.channels, settings.detailed_channels or settings.channels)
    ranked_count, is_over = int(budget * RANKED_FRACTION) + 1, ratios >= 1
    e_scores = _concatenate_column(snapshots, lambda snapshot: snapshot.e_score)
    count = max(ranked_count, int(is_over.sum()))
    rank = np.minimum(_rank_highest(ratios, count), _rank_highest(e_scores, count))
    rank[(rank >= ranked_count) & ~is_over] = len(rank)
    return np.lexsort((rank, ~_find_alerting(snapshots)))


def _rank_highest(values: Floats, count: int) -> Ints:
    """Rank `count` values or more, from 0 for the highest. The others get `len(values)`."""
    keys, ranks = np.nan_to_num(-values, nan=np.inf), np.full(len(values), len(values))
    cutoff = np.partition(keys, count)[count] if count < len(keys) else np.inf
    selected = np.flatnonzero(keys <= cutoff)
    ranks[selected[np.argsort(keys[selected], kind="stable")]] = np.arange(len(selected))
    return ranks


def _find_alerting(snapshots: Sequence[AssetSnapshot]) -> Flags:
    starts = _compute_starts(snapshots).tolist()
    is_alerting = np.zeros(starts[-1], np.bool_)
    for snapshot, start in zip(snapshots, starts, strict=False):
        if names := {alert.channel for alert in snapshot.alerts}:
            is_alerting[start:][: len(snapshot.channels)] = [n in names for n in snapshot.channels]
    return is_alerting


def _concatenate_column(snapshots: Sequence[AssetSnapshot], column: Column) -> NDArray[Any]:
    return np.concatenate([column(snapshot) for snapshot in snapshots] or [np.empty(0)])


def _split_by_asset(snapshots: Sequence[AssetSnapshot], indices: Ints) -> Selection:
    """`indices` are ascending, among the channels of all `snapshots`."""
    starts = _compute_starts(snapshots)
    bounds = indices.searchsorted(starts).tolist()
    channels = (indices - starts[:-1].repeat(np.diff(bounds))).tolist()
    spans = zip(snapshots, bounds, bounds[1:], strict=False)
    return [(snapshot, channels[first:last]) for snapshot, first, last in spans if first < last]


def _locate_channels(selection: Selection) -> tuple[list[AssetSnapshot], Ints]:
    """Return the selected snapshots, and the selected indices among all of their channels."""
    snapshots = [snapshot for snapshot, _ in selection]
    starts = _compute_starts(snapshots)[:-1].repeat([len(channels) for _, channels in selection])
    return snapshots, starts + np.fromiter(chain(*(own for _, own in selection)), np.int64)


def _list_names_and_labels(selection: Selection) -> tuple[list[str], list[str]]:
    """Return the name of each selected channel, and the labels of its series."""
    names: list[str] = []
    labels: list[str] = []
    for snapshot, channels in selection:
        own, prefix = (
            [snapshot.channels[i] for i in channels],
            format_label("asset", snapshot.asset),
        )
        names += own
        labels += [f"{prefix},{format_label('channel', name)}" for name in own]
    return names, labels


@lru_cache(maxsize=2**16)
def _format_name_labels(name: str) -> str:
    """Grafana can percent-encode any name, but cannot escape every name for a PromQL string."""
    encoded = quote(name, safe="", errors="replace")
    return format_labels(percent_encoded=encoded, promql_escaped=encoded.replace("%", r"\x"))


def _compute_starts(snapshots: Sequence[AssetSnapshot]) -> Ints:
    """Return the index of each asset's first channel among all channels, and the total."""
    return np.cumsum([0, *(len(snapshot.channels) for snapshot in snapshots)])
