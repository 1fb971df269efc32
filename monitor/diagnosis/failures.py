"""Describes the failures that validation has found."""

from collections.abc import Sequence

import numpy as np

from monitor.diagnosis.summaries import format_names, format_number, rank_channels, round_finite
from monitor.model.arrays import Floats, Ints, Records, Singles
from monitor.model.events import Diagnosis, Kind
from monitor.validation.records import Failure

MAX_ONSET_DISTANCE = 8  # Failures whose onsets are at most this many rows apart are simultaneous.
# Pairs of a factor and an offset. Their inverses count too.
UNIT_CONVERSIONS = (
    *((10.0**power, 0.0) for power in (1, 2, 3, 5, 6)),
    (1.8, 32.0),  # Celsius to Fahrenheit
    (1.0, 273.15),  # Celsius to kelvin
    (14.5038, 0.0),  # bar to psi
    (6.89476, 0.0),  # psi to kPa
    (60.0, 0.0),
)
DETECTORS = {
    Failure.ERROR_VALUE: "invalid",
    Failure.JUMP: "jump",
    Failure.OUT_OF_LIMITS: "limits",
    Failure.FLAT: "frozen",
}


def get_failure_type(record: np.record) -> Failure:
    """Return the test that a channel fails, whether it does so steadily or in episodes."""
    return Failure(record["failure"] if record["failure"] in DETECTORS else record["invalid_type"])


def find_simultaneous(records: Records, channel: int) -> Ints:
    """Return the channels with the same failure type and onset as `channel`, flagged or not."""
    onset = records["onset_row"][channel]
    if records["failure"][channel] == Failure.FLAT:
        starts, is_failing = (
            records["run_row"],
            (records["run_length"] > 4) & ~records["is_resting"],
        )
        is_failing &= records["run_length"] > records["longest_run"]
        is_failing |= records["failure"] == Failure.FLAT
    else:
        starts, is_failing = records["invalid_row"], records["invalid_run"] > 0
    return np.union1d(
        np.flatnonzero(is_failing & (abs(starts - onset) <= MAX_ONSET_DISTANCE)), channel
    )


def is_unit_change(record: np.record, value: float) -> bool:
    """Whether `value` continues the channel's valid readings in another unit."""
    last, tolerance = record["last"], 5 * record["mean_change"]
    return (
        value != 0
        and abs(last) > 4 * tolerance
        and any(
            min(abs((value - offset) / factor - last), abs(value * factor + offset - last))
            < tolerance
            for factor, offset in UNIT_CONVERSIONS
        )
    )


def is_plausible_jump(records: Records, values: Floats, has_switched: bool) -> bool:
    """Return whether normal operation may explain values[row, channel] since their onset.

    One of several channels matches a unit conversion by chance, so most must match. If
    `has_switched`, the other channels show a changeover, and even that is a coincidence.
    """
    is_converted = [is_unit_change(record, record["failed_value"]) for record in records]
    return not (
        (np.mean(is_converted) > 0.5 and not has_switched)
        or (records["episode_count"] > 2).any()
        or any(map(_is_stuck_at_error, values[1:].T))
    )


def _is_stuck_at_error(values: Floats) -> bool:
    """Whether readings far outside a channel's range are all one number other than zero."""
    values = values[np.isfinite(values)]
    return bool(len(values) > 1 and values[0] != 0 and (values == values[0]).all())


def find_rounding_step(latest: Floats, earlier: Floats) -> float:
    """Return the power of ten to which `latest` is rounded and `earlier` was not, or 0."""
    latest, earlier = latest[np.isfinite(latest)], earlier[np.isfinite(earlier)]
    if not (len(latest) and len(earlier) and latest.any()):
        return 0.0

    def get_rounded_share(values: Floats, step: float) -> float:
        return float((np.abs(values / step - np.round(values / step)) < 1e-3).mean())

    for step in 10.0 ** np.arange(0, -7, -1):
        if get_rounded_share(latest, step) == 1:
            return float(step) if get_rounded_share(earlier, step) < 0.5 else 0.0
    return 0.0


def count_regular_holds(values: Singles) -> int:
    """Count the latest runs of equal values that have one length, if that is longer than before."""
    lengths = np.diff(np.flatnonzero(np.diff(values, append=np.nan) != 0))
    if len(lengths) < 3 or lengths[-2] < 2 * np.median(lengths):
        return 0
    tolerance = lengths[-2] // 8  # For jitter.
    is_regular = np.abs(lengths[-2::-1] - lengths[-2]) <= tolerance
    return int(is_regular.argmin()) if lengths[-1] <= lengths[-2] + tolerance else 0


def diagnose_failure(name: str, record: np.record, expected: float) -> Diagnosis:
    failure, test = Failure(record["failure"]), get_failure_type(record)
    value = format_number(record["failed_value"])
    valid_range = f"{format_number(record['low'], 0)} to {format_number(record['high'], 0)}"
    kind: Kind = "out_of_limits" if test == Failure.OUT_OF_LIMITS else "invalid"
    if test == Failure.FLAT:
        kind = "frozen"
        summary = (
            f"{name} is frozen: it has read {value} for {record['run_length']:,} readings. "
            "Check the sensor and its input"
        )
    else:
        cause = {
            Failure.ERROR_VALUE: "an error value",
            Failure.OUT_OF_LIMITS: "outside its configured limits",
            Failure.JUMP: f"far outside its range of {valid_range}",
        }[test]
        advice = "the sensor, its input and its scaling"
        if failure == Failure.SPIKE:
            kind = "spike"
            summary = f"{name} briefly read {value}, {cause}. Check its wiring if this recurs"
        elif failure == Failure.INTERMITTENT:
            summary = (
                f"{name} has repeated invalid readings, such as {value}, {cause}. Check {advice}"
            )
        else:
            if test == Failure.JUMP and is_unit_change(record, record["failed_value"]):
                advice = "whether its unit has changed"
            summary = f"{name} reads {value}, {cause}. Check {advice}"
    return Diagnosis(
        channel=name,
        kind=kind,
        detector=DETECTORS[test],
        score=float(record["run_length" if test == Failure.FLAT else "episode_length"]),
        threshold=float(record["run_length"] - 1 if test == Failure.FLAT else 0),
        summary=summary,
        observed=round_finite(record["failed_value"]),
        expected=round_finite(expected),
    )


def diagnose_group_failure(names: Sequence[str], test: Failure, is_plausible: bool) -> Diagnosis:
    """`is_plausible` is True if normal operation may explain the new values."""
    kind: Kind = "frozen" if test == Failure.FLAT else "invalid"
    summary = f"{format_names(names)} began to send invalid readings together"
    if is_plausible:
        kind, summary = "process", f"{format_names(names)} jumped far outside their ranges together"
    elif test == Failure.FLAT:
        summary = f"{format_names(names)} froze together"
    return Diagnosis(
        channel=None,
        kind=kind,
        detector=DETECTORS[test],
        score=len(names),
        threshold=0,
        summary=f"{summary}. Check what they share: a supply, an input card, a gateway",
        channels=rank_channels(names, np.ones(len(names))),
    )


def diagnose_silence(channel: str | None, names: Sequence[str]) -> Diagnosis:
    advice = (
        "the sensor; if it only reports changes, set grid.hold" if channel else "what they share"
    )
    return Diagnosis(
        channel=channel,
        kind="silent",
        detector="silence",
        score=len(names),
        threshold=0,
        summary=f"No usable reading comes from {format_names(names)}. Check {advice}",
        channels=() if channel else rank_channels(names, np.ones(len(names))),
    )
