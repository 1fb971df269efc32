"""The interface of a running monitor that the metrics and the status page use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from monitor.model.actions import AnyAction, Mute
from monitor.model.alerts import AlertRecord
from monitor.model.history import ActionRecord
from monitor.model.snapshot import AssetSnapshot, Evidence
from monitor.model.worklist import WorklistEntry


@dataclass(frozen=True, slots=True)
class Health:
    live: bool  # False when there is work to do and no progress.
    ready: bool
    problems: tuple[str, ...] = ()  # Each a sentence with its remedy.
    unmatched_settings: tuple[str, ...] = ()


class Monitor(Protocol):
    """Called on the event loop."""

    def get_health(self) -> Health: ...

    def get_assets(self) -> Mapping[str, AssetSnapshot]: ...

    def get_alert_records(self) -> Mapping[str, Mapping[str, AlertRecord]]:
        """Return the retained alerts by asset and id. A change replaces that asset's mapping."""

    def list_actions(self, asset: str | None = None) -> Sequence[ActionRecord]:
        """Return the retained actions on one asset or on all, newest first."""

    async def get_worklist(self) -> Sequence[WorklistEntry]: ...

    async def get_long_plot(self, asset: str, channel: str, duration: int) -> Evidence | None: ...

    async def get_peer_plot(self, asset: str, channel: str) -> Evidence | None:
        """Return a member's recent values, and those that its peer group implies."""

    def get_labels(self) -> Mapping[str, Mapping[str, str]]:
        """Return the labels from `channels.map`, by asset."""

    def get_units(self) -> Mapping[tuple[str, str], str]:
        """Return the units from `channels.map`, by asset and channel."""

    def get_mutes(self) -> Sequence[Mute]:
        """Return the current and the scheduled mutes."""

    def get_alert_evidence(self, alert: str) -> Evidence | None:
        """Return the evidence captured when `alert` fired."""

    async def get_evidence(self, asset: str, channel: str) -> Evidence | None:
        """Return the channel's current evidence."""

    async def apply_action(self, action: AnyAction) -> str:
        """Apply `action`, checkpoint its effect and return a description, or raise InputError."""
