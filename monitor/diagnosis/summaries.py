"""The summary text of alerts. Each states only what its kind's test has shown."""

from collections.abc import Sequence

import numpy as np

from monitor.model.arrays import Floats
from monitor.model.events import Contribution, Event, Kind, Neighbour, Resolution

MAX_NAMED_CHANNELS = 3
MAX_RANKED_CHANNELS = 20
MIN_CORRELATION_CHANGE = 0.15  # A smaller change is omitted from the summary.

SENTENCES: dict[Kind, str] = {
    "deviates": "{channel} deviates from {related}: {reading}. Compare it with a reference",
    "decoupled": "{channel} no longer follows {changed}: {reading}. Check its connection",
    "offset": "{channel} has shifted against {related}: {reading}. Check its zero and mounting",
    "drift": "{channel} is drifting away from {related}: {reading}. Check its calibration",
    "gain": "{channel} swings {gain:.1f} times as far as {related} imply: {reading}. "
    "Check its range and scaling",
    "inverted": "{channel} moves the wrong way against {changed}. Check its polarity",
    "noisy": "{channel} has turned noisy, and {related} have not. Check its wiring and shield",
    "lag": "{channel} follows {related} later than it did. Check for fouling, a blocked impulse "
    "line or added damping",
    "stiction": "{channel} stays still while {related} move: {reading}. Check for sticking or a "
    "wide deadband",
    "clipped": "{channel} is limited on one side: {reading}. Check its range",
    "frozen": "{channel} is frozen: {reading}. Check the sensor and its input",
    "spike": "{channel} spiked on its own: {reading}. Check its wiring if this recurs",
    "swapped": "{channel} and {partner} each read what the other should. Check for crossed wires",
}
RESOLUTIONS: dict[Resolution, str] = {
    "recovered": "{name} is back to normal",
    "new_normal": "{name} has not recovered: its deviation is now taken as normal",
    "accepted": "{name} was not seen to recover: an operator accepted it as it is",
    "recalibrated": "{name} was recalibrated",
    "replaced": "The sensor of {name} was replaced",
    "false_alert": "The alert on {name} was marked as false",
    "retired": "{name} is no longer monitored; it was not seen to recover",
    "superseded": "The alert on {name} is superseded; it was not seen to recover",
}


def describe_resolution(event: Event, resolution: Resolution) -> str:
    name = event.asset if event.channel is None else event.channel
    if event.kind == "silent" and resolution != "retired":
        return f"{name} is {'reporting again' if resolution == 'recovered' else 'still silent'}"
    return RESOLUTIONS[resolution].format(name=name)


def describe_fault(
    kind: Kind,
    channel: str,
    reading: tuple[float | None, float | None],
    neighbours: Sequence[Neighbour],
    gain: float,
    partner: str | None,
) -> str:
    observed, expected = reading
    related = " and ".join(other.channel for other in neighbours[:2]) or "the other channels"
    changes = [
        f"{other.channel} (r {other.reference:.2f} -> {other.test:.2f})"
        for other in neighbours
        if abs(other.reference - other.test) > MIN_CORRELATION_CHANGE
    ]
    return SENTENCES[kind].format(
        channel=channel,
        partner=partner,
        reading=f"it read {format_number(observed, expected)} where "
        f"{format_number(expected, observed)} was expected",
        related=related,
        changed=" or ".join(changes[:2]) or related,
        gain=gain,
    )


def rank_channels(names: Sequence[str], weights: Floats) -> tuple[Contribution, ...]:
    shares = (weights / max(weights.sum(), 1e-9)).round(3).tolist()
    return tuple(map(Contribution, names[:MAX_RANKED_CHANNELS], shares))


def format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_NAMED_CHANNELS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_NAMED_CHANNELS]) + suffix


def format_number(value: float | None, other: float | None = None) -> str:
    """Format `value` with enough digits to tell it from `other`."""
    if value is None:
        return "no value"
    digits = 4 if other is not None else 10
    while (
        other is not None and digits < 12 and f"{value:.{digits - 1}g}" == f"{other:.{digits - 1}g}"
    ):
        digits += 1
    return f"{float(f'{value:.{digits}g}'):.12g}"


def round_finite(value: float) -> float | None:
    return float(f"{value:.12g}") if np.isfinite(value) else None
