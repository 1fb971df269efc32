"""Series for each asset."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from monitor.config.tag_map import TagMap
from monitor.metrics.family import Family, format_label, format_labels
from monitor.model.snapshot import AssetSnapshot, Coverage
from monitor.model.times import SECOND

PER_ASSET: dict[Family, Callable[[AssetSnapshot], float]] = {
    Family("asset_alerts", "Active alerts."): lambda snapshot: len(snapshot.alerts),
    Family("asset_warm_up_ratio", "Progress of the warm-up, from 0 to 1."): lambda snapshot: (
        snapshot.warm_up_ratio
    ),
    Family("asset_running", "0 while the running condition is false."): lambda snapshot: int(
        snapshot.is_running
    ),
    Family("asset_stopped", "1 while the readings show a stop."): lambda snapshot: int(
        snapshot.is_stopped
    ),
    Family("asset_pinned", "1 while the reference is pinned."): lambda snapshot: int(
        snapshot.is_pinned
    ),
    Family("asset_period_seconds", "The time between rows."): lambda snapshot: (
        snapshot.period / SECOND
    ),
    Family("asset_timestamp_seconds", "Stream time of the latest hop."): lambda snapshot: (
        snapshot.time / SECOND
    ),
    Family("asset_rows_total", "Rows scored, which excludes idle ones."): lambda snapshot: (
        snapshot.row_count
    ),
    Family("asset_hops_total", "Hops scored."): lambda snapshot: snapshot.hop_count,
    Family("asset_peak_ratio", "The highest of its channels."): (
        lambda snapshot: float(np.fmax.reduce(snapshot.peak_ratio, initial=np.nan))
    ),
}
CHANNELS = Family("asset_channels", "Channels with each coverage.")
PROCESS_SCORE = Family("process_score", "A process detector's score.")
PROCESS_LIMIT = Family("process_limit", "A process detector's limit.")
ASSET_LABEL = Family("asset_label_info", "1 for each asset label.")
COVERAGE_LABELS = ["," + format_labels(coverage=coverage.name.lower()) for coverage in Coverage]


def render_label_series(
    snapshots: Sequence[AssetSnapshot], tag_map: TagMap | None
) -> Iterator[str]:
    labels = tag_map.labels if tag_map else {}
    yield ASSET_LABEL.render_samples(
        (format_labels(asset=snapshot.asset, label=name, value=value), 1)
        for snapshot in snapshots
        for name, value in labels.get(snapshot.asset, {}).items()
    )


def collect_label_texts(tag_map: TagMap | None) -> set[str]:
    """Return the distinct names and values of the asset labels."""
    asset_labels = tag_map.labels.values() if tag_map else ()
    return {text for labels in asset_labels for pair in labels.items() for text in pair}


def render_asset_series(snapshots: Sequence[AssetSnapshot]) -> Iterator[str]:
    assets = [format_label("asset", snapshot.asset) for snapshot in snapshots]
    for family, get_value in PER_ASSET.items():
        yield family.render_array(assets, np.array(list(map(get_value, snapshots))))
    counts = [np.bincount(snapshot.coverage, minlength=len(Coverage)) for snapshot in snapshots]
    yield CHANNELS.render_columns(
        assets, dict(zip(COVERAGE_LABELS, np.array(counts).T, strict=False))
    )
    for position, family in enumerate((PROCESS_SCORE, PROCESS_LIMIT)):
        yield family.render_samples(
            (f"{labels},{format_labels(detector=detector)}", pair[position])
            for labels, snapshot in zip(assets, snapshots, strict=True)
            for detector, pair in snapshot.process.items()
        )
