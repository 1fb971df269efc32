"""The whole config, and the part of it that one asset may override."""

from typing import Any, TypeVar

import msgspec
from msgspec import field

from monitor.config.bounds import Bounds
from monitor.config.channels import ChannelSettings
from monitor.config.delivery import DeliverySettings, Receiver
from monitor.config.files import FileSettings
from monitor.config.globs import matches_glob
from monitor.config.grid import GridSettings
from monitor.config.http import HttpSettings
from monitor.config.kafka import KafkaSettings
from monitor.config.metrics import MetricsSettings
from monitor.config.peers import PeerSettings
from monitor.config.process import ProcessSettings
from monitor.config.scoring import (
    AlertSettings,
    EScoreSettings,
    GrubbsSettings,
    RunningCondition,
    WindowSettings,
)
from monitor.config.state import StateSettings
from monitor.config.types import Section

AnySection = TypeVar("AnySection", bound=msgspec.Struct)


class AssetSettings(Section, frozen=True):
    grid: GridSettings = GridSettings()
    windows: WindowSettings = WindowSettings()
    e_score: EScoreSettings = EScoreSettings()
    grubbs: GrubbsSettings = GrubbsSettings()
    alerts: AlertSettings = AlertSettings()
    process: ProcessSettings = ProcessSettings()
    running: RunningCondition | None = None
    """Nothing is scored or learned unless this channel is within these bounds."""


class Config(AssetSettings, frozen=True):
    kafka: KafkaSettings = KafkaSettings()
    files: FileSettings = FileSettings()
    channels: ChannelSettings = ChannelSettings()
    peers: tuple[PeerSettings, ...] = ()
    bounds: Bounds = Bounds()
    receivers: tuple[Receiver, ...] = ()
    delivery: DeliverySettings = DeliverySettings()
    http: HttpSettings = HttpSettings()
    metrics: MetricsSettings = MetricsSettings()
    state: StateSettings = StateSettings()
    assets: dict[str, AssetSettings] = field(default_factory=dict)
    """Overrides by asset name or glob. An exact name wins, then the first glob that matches."""

    def __post_init__(self) -> None:
        if len({group.name for group in self.peers}) < len(self.peers):
            raise ValueError("two groups in peers have the same name")

    def get_asset_settings(self, asset: str) -> AssetSettings:
        if asset in self.assets:
            return self.assets[asset]
        for pattern, settings in self.assets.items():
            if matches_glob(asset, pattern):
                return settings
        return AssetSettings(*(getattr(self, name) for name in AssetSettings.__struct_fields__))


def merge_settings(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    return base | {key: merge_settings(base.get(key), value) for key, value in override.items()}


def build_config(document: dict[str, Any]) -> Config:
    """Build a config from builtins, merging each asset's override into the top-level settings."""
    shared = {key: document[key] for key in AssetSettings.__struct_fields__ if key in document}
    assets = {
        name: merge_settings(shared, override)
        for name, override in document.get("assets", {}).items()
    }
    return convert_section(document | {"assets": assets}, Config)


def convert_section(data: Any, section: type[AnySection]) -> AnySection:
    return msgspec.convert(
        data, section, strict=False, dec_hook=lambda value_type, raw: value_type(raw)
    )
