"""Describes a group's state: as diagnoses, statuses and plots."""

import numpy as np

from monitor.config.peers import MIN_MEMBERS
from monitor.diagnosis.summaries import format_number, round_finite
from monitor.model.arrays import Floats, Records
from monitor.model.events import Diagnosis
from monitor.model.snapshot import Evidence
from monitor.model.worklist import MIN_PEER_DEVIATION
from monitor.peers.deviations import MIN_ARMED_ROWS
from monitor.peers.records import COUNTER, PLOT_ROWS, UNKNOWN
from monitor.peers.trips import TRIP_ROWS

MIN_RECENT_ROWS = 1.0
SIGNIFICANT_NOISE_MULTIPLE, NOISE_SCALE = 2.0, 2


def create_diagnosis(group: str, name: str, role: int, cell: np.record, is_trip: bool) -> Diagnosis:
    observed, expected = round_finite(cell["signal"]), round_finite(cell["expected"])
    reading = (
        f"it {'rose by' if role == COUNTER else 'read'} {format_number(observed, expected)} "
        f"where {format_number(expected, observed)} was expected"
    )
    if is_trip:
        score, threshold = cell["trip_rows"], TRIP_ROWS + cell["extra_trip_rows"]
        summary = (
            f"{name} is at zero while its peers in {group} run: {reading}. "
            "Check whether the machine has tripped"
        )
    else:
        score, threshold = abs(cell["fault_size"]), cell["limits"][cell["scale"]]
        direction = "above" if cell["fault_size"] > 0 else "below"
        summary = (
            f"{name} is at least {score:.0%} {direction} its usual ratio to its peers in {group}: "
            f"{reading}. Check the machine and the sensor"
        )
    return Diagnosis(
        channel=name,
        kind="tripped" if is_trip else "deviates",
        detector="peer",
        score=float(f"{score:.6g}"),
        threshold=float(f"{threshold:.6g}"),
        summary=summary,
        observed=observed,
        expected=expected,
    )


def compute_deviations(channels: Records, cells: Records) -> tuple[Floats, Floats]:
    """Return the recent deviations[member, channel] from the median, and the significant sizes."""
    weights, peaks = cells["recent_weight"], channels["peak"]
    is_known = (weights > MIN_RECENT_ROWS * peaks) & (channels["role"] != UNKNOWN)
    deviations = np.full(cells.shape, np.nan)
    for column, known in enumerate(is_known.T):
        if known.sum() + cells["is_tripped"][:, column].sum() >= MIN_MEMBERS and known.any():
            ratios = cells["recent_sum"][known, column] / cells["recent_precision"][known, column]
            if (median := np.median(ratios)) > 0:
                deviations[known, column] = ratios / median - 1
    noise = SIGNIFICANT_NOISE_MULTIPLE * np.sqrt(cells["variances"][..., NOISE_SCALE])
    limits = np.where(weights >= MIN_ARMED_ROWS * peaks, np.fmax(noise, MIN_PEER_DEVIATION), np.inf)
    deviations[cells["is_tripped"]], limits[cells["is_tripped"]] = -1.0, 0.0
    return deviations, limits


def create_plot(asset: str, channel: str, clock: np.record, cell: np.record) -> Evidence:
    row_count = int(clock["row_count"])
    rows = np.arange(max(row_count - PLOT_ROWS, 0), row_count) % PLOT_ROWS
    observed, expected = cell["plot"][:, rows].astype(float)
    return Evidence(
        asset=asset,
        channel=channel,
        times=clock["plot_times"][rows],
        observed=observed,
        expected=expected,
        neighbours=(),
        neighbour_values=np.zeros((len(rows), 0)),
    )
