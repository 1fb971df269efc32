"""Operator actions."""

from datetime import datetime
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType


class Action(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="action"):
    asset: str


class Mute(Action, frozen=True, kw_only=True, tag="mute"):
    """Suppress notifications for an asset or one channel between two wall-clock times."""

    channel: str | None = None
    until: datetime
    # Unset fields are omitted from JSON.
    since: datetime | UnsetType | None = UNSET
    exclude_from_training: bool | UnsetType = UNSET

    def has_started(self, now: float) -> bool:
        return not isinstance(self.since, datetime) or self.since.timestamp() <= now


class Unmute(Action, frozen=True, kw_only=True, tag="unmute"):
    """End the current mute. With `since`, cancel the mute and exclusion that start then."""

    channel: str | None = None
    since: datetime | UnsetType | None = UNSET


class ExcludePeriod(Action, frozen=True, kw_only=True, tag="exclude"):
    """A mute's effect on training. It replaces the period with the same `since`."""

    channels: tuple[str | None, ...]  # None selects the whole asset.
    since: datetime
    until: datetime  # If equal to `since`, the exclusion is removed.


class Accept(Action, frozen=True, kw_only=True, tag="accept"):
    """Accept the current behaviour as normal, after a repair or a recalibration."""

    channel: str | None = None


class Pin(Action, frozen=True, kw_only=True, tag="pin"):
    """Freeze the reference window."""


class Unpin(Action, frozen=True, kw_only=True, tag="unpin"):
    pass


class MarkFalse(Action, frozen=True, kw_only=True, tag="false"):
    """Resolve an alert as false, and raise the limit that it exceeded."""

    alert: str


class Undo(Action, frozen=True, kw_only=True, tag="undo"):
    """Reverse the latest `accept` or `false` on a channel, or on each channel of the asset."""

    channel: str | None = None


class SignedAction(Action, frozen=True, kw_only=True):
    """A maintenance record. With no `at`, its time is when the monitor receives it."""

    by: Annotated[str, Meta(max_length=100)] = ""
    note: Annotated[str, Meta(max_length=500)] = ""
    at: Annotated[datetime, Meta(tz=True)] | None = None


class Acknowledge(SignedAction, frozen=True, kw_only=True, tag="acknowledge"):
    """Record that an operator has seen an alert. The alert stays active."""

    alert: str


class Recalibrated(SignedAction, frozen=True, kw_only=True, tag="recalibrated"):
    channel: str


class Replaced(SignedAction, frozen=True, kw_only=True, tag="replaced"):
    channel: str


ModelAction = Accept | Undo | Pin | Unpin | MarkFalse | Recalibrated | Replaced
ScoringAction = ModelAction | ExcludePeriod  # Accepted by the engine.
AnyAction = Mute | Unmute | Acknowledge | ModelAction  # Accepted by the API.
