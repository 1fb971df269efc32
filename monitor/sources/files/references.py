"""The healthy recordings that `--reference` and `windows.pinned` name."""

import logging
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from monitor.config.root import Config
from monitor.decode.selection import ChannelSelector
from monitor.model.readings import DEFAULT_ASSET, Readings
from monitor.model.text import escape_control_characters, format_list
from monitor.sources.files.reader import FileReader
from monitor.sources.files.spool import ReadingSpool

log = logging.getLogger(__name__)

MAX_WARNINGS = 20


class ReferenceRecordings:
    """Reads every recording on construction, so that an invalid one fails at start-up."""

    def __init__(
        self,
        config: Config,
        override: Path | None = None,
        log_note: Callable[[str], None] = log.info,
    ) -> None:
        self._config, self._override, self._log_note = config, override, log_note
        pinned = [settings.windows.pinned for settings in (config, *config.assets.values())]
        self.paths = [override] if override else [*dict.fromkeys(map(Path, filter(None, pinned)))]
        self._spools = {path: self._load_recording(path) for path in self.paths}
        self._warned_assets: set[str] = set()

    def find_references(
        self, batch: Sequence[Readings], known_assets: Container[str]
    ) -> Iterator[tuple[str, Iterator[Readings]]]:
        """Yield the arguments of `Engine.pin_reference` for each new asset that has a reference.

        The readings are loaded lazily, so memory does not depend on the length of the reference.
        """
        new_channels: dict[str, set[str]] = defaultdict(set)
        for readings in batch if self.paths else ():
            if readings.asset not in known_assets:
                new_channels[readings.asset].update(readings.names)
        for asset, channels in new_channels.items():
            if reference := self._open_reference(asset, channels):
                yield asset, reference

    def _load_recording(self, path: Path) -> ReadingSpool:
        files, channels = self._config.files, self._config.channels
        if channels.group and files.sort is None:
            # A rule may merge assets that the file lists one after another.
            files = replace(files, sort=True)
        reader = FileReader(path, files, bounds=self._config.bounds)
        selector, spool = ChannelSelector(channels), ReadingSpool()
        for batch in reader:
            for readings in selector.select_channels(batch):
                spool.append_readings(readings)
        for note in reader.format_notes():
            self._log_note(note)
        return spool

    def _open_reference(self, asset: str, channels: set[str]) -> Iterator[Readings] | None:
        path = self._override or self._config.get_asset_settings(asset).windows.pinned
        if not path:
            return None
        spool = self._spools[Path(path)]
        # A single-asset recording matches any asset if either of the two is unnamed.
        is_wildcard = len(spool.channels) == 1 and DEFAULT_ASSET in (asset, *spool.channels)
        recorded_asset = next(iter(spool.channels)) if is_wildcard else asset
        recorded_channels = spool.channels.get(recorded_asset)
        if recorded_channels is None:
            problem = f"{path} has no asset {asset}, only {format_list(spool.channels)}"
        elif len(channels) > 1 and channels.isdisjoint(recorded_channels):
            problem = (
                f"{path} has none of {asset}'s channels, only {format_list(recorded_channels)}"
            )
        else:
            return spool.read_asset(recorded_asset, rename_to=asset)
        if asset not in self._warned_assets and len(self._warned_assets) < MAX_WARNINGS:
            self._warned_assets.add(asset)
            self._log_note(
                escape_control_characters(
                    f"{problem}; its reference is not pinned, and is learned instead"
                )
            )
        return None
