"""Alert events. An alert fires once and resolves once."""

import hashlib
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

Kind = Literal[
    "decoupled",
    "offset",
    "gain",
    "drift",
    "inverted",
    "noisy",
    "frozen",
    "spike",
    "swapped",
    "lag",
    "stiction",
    "clipped",
    "invalid",  # Error values, or readings far outside the channel's range.
    "out_of_limits",  # Outside `channels.limits`.
    "tripped",  # Near zero while its peer group runs.
    "deviates",  # No test supports a more specific kind.
    "silent",  # A channel, or with no channel the whole asset.
    "process",  # A multivariate anomaly of the whole asset.
    "monitor",  # A problem of the monitor itself.
    "test",
]
Severity = Literal["critical", "warning", "info"]
Resolution = Literal[
    "recovered",
    "new_normal",  # The deviation persists, and is now included in training.
    "accepted",
    "recalibrated",
    "replaced",
    "false_alert",
    "retired",  # The channel or asset was removed.
    "superseded",  # Not recovered: newer information on its subject replaces it.
]


class Neighbour(Struct, frozen=True):
    """A related channel, with its correlation in each window."""

    channel: str
    reference: float
    test: float


class Contribution(Struct, frozen=True):
    channel: str
    share: float


class Diagnosis(Struct, frozen=True, kw_only=True):
    """A fault and its supporting evidence. All numbers are finite."""

    channel: str | None
    kind: Kind
    detector: str
    score: float
    threshold: float
    summary: str
    observed: float | None = None
    expected: float | None = None
    e_score: float | None = None
    grubbs_outliers: int | None = None
    neighbours: tuple[Neighbour, ...] = ()
    channels: tuple[Contribution, ...] = ()  # For an alert on the asset, largest first.


class Event(Diagnosis, frozen=True, kw_only=True):
    id: str
    status: Literal["firing", "resolved"]
    time: datetime
    since: datetime  # When the alert fired.
    asset: str
    severity: Severity
    resolution: Resolution | None = None
    # From `channels.map`. Unset fields are omitted from JSON.
    unit: str | UnsetType = UNSET
    labels: dict[str, str] | UnsetType = UNSET

    def get_labels(self) -> dict[str, str]:
        return self.labels if isinstance(self.labels, dict) else {}


def get_diagnosis(event: Event) -> Diagnosis:
    return Diagnosis(**{name: getattr(event, name) for name in Diagnosis.__struct_fields__})


def compute_alert_id(asset: str, channel: str | None, kind: Kind, time: int) -> str:
    """Return an id that depends only on the arguments, so it is equal in every process."""
    identity = repr((asset, channel, kind, int(time)))
    return hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
