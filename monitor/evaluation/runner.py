"""Runs batches through the core without a daemon."""

from collections.abc import Callable, Iterable, Sequence

from monitor.config.root import Config
from monitor.core.engine import Engine
from monitor.model.alerts import AlertLog
from monitor.model.readings import Readings
from monitor.model.snapshot import AssetSnapshot, Output
from monitor.sources.files.references import ReferenceRecordings

Observer = Callable[[Sequence[Readings], Output], None]


class OfflineRunner:
    """Pins each new asset's reference, scores its readings, and passes the output on."""

    def __init__(
        self,
        config: Config,
        references: ReferenceRecordings,
        observers: Sequence[Observer] = (),
        *,
        trace: bool = False,
        validate: bool = False,
    ) -> None:
        self.engine = Engine(config, trace=trace, validate=validate)
        self.alerts = AlertLog()
        self._references, self._observers = references, observers

    def run(self, batches: Iterable[Sequence[Readings]]) -> None:
        """Process all of `batches`, then close the rows that are still open."""
        for batch in batches:
            self.process_batch(batch)
        self._notify_observers([], self.engine.finish_input())

    def process_batch(self, batch: Sequence[Readings]) -> None:
        for asset, reference in self._references.find_references(batch, self.engine.assets):
            self.engine.pin_reference(asset, reference)
        self._notify_observers(batch, self.engine.process_batch(batch))

    def get_snapshots(self) -> dict[str, AssetSnapshot | None]:
        return {asset: self.engine.get_snapshot(asset) for asset in self.engine.assets}

    def _notify_observers(self, batch: Sequence[Readings], output: Output) -> None:
        self.alerts.add_events(output.events)
        for observer in self._observers:
            observer(batch, output)
