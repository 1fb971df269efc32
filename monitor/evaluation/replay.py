"""Replays a recording from files, and describes the run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from monitor.config.root import Config
from monitor.config.unmatched import find_unmatched_settings
from monitor.decode.selection import ChannelSelector
from monitor.evaluation.batches import merge_batches
from monitor.evaluation.runner import Observer, OfflineRunner
from monitor.model.alerts import AlertRecord
from monitor.model.readings import Readings
from monitor.model.snapshot import AssetSnapshot
from monitor.sources.files import FileReader
from monitor.sources.files.references import ReferenceRecordings

ProgressCallback = Callable[[float, str], None]  # The fraction done, and a status.
NoteLogger = Callable[[str], None]
BatchFilter = Callable[[Sequence[Readings]], list[Readings]]


@dataclass(frozen=True, slots=True)
class InputSummary:
    name: str
    notes: Sequence[str] = ()  # What the reader assumed, excluded or could not read.
    time_origin: int | None = None  # Set if the file has no dates.

    @classmethod
    def from_reader(cls, reader: FileReader) -> "InputSummary":
        statistics = reader.statistics
        return cls(reader.name, list(statistics.format_notes()), statistics.time_origin)


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplayResult:
    source: InputSummary
    snapshots: dict[str, AssetSnapshot | None]  # At the end of the input.
    alerts: Sequence[AlertRecord] = ()
    rejected: Counter[str] = field(default_factory=Counter)
    unmatched_settings: Sequence[str] = ()
    reference_paths: Sequence[Path] = ()
    reference_notes: Sequence[str] = ()
    units: Mapping[tuple[str, str], str] = field(default_factory=dict)  # By asset and channel.

    @property
    def unarmed_assets(self) -> list[str]:
        return sorted(
            asset
            for asset, snapshot in self.snapshots.items()
            if not (snapshot and snapshot.is_armed)
        )


class Replay:
    """Opens the recording and its references on construction, so that a bad one fails early."""

    def __init__(
        self,
        paths: Sequence[Path],
        config: Config,
        reference: Path | None,
        log_note: NoteLogger,
        label: str | None = None,
    ) -> None:
        """`label` names a column of labels, which `run` is given a filter for."""
        self.config, self.log_note = config, log_note
        files = config.files
        if config.peers and files.sort is None:  # A file may hold one member after another.
            files = replace(files, sort=True)
        self.reader = FileReader(paths, files, bounds=config.bounds, label=label)
        self.observers: list[Observer] = []
        self.needs_traces = self.needs_validated = False
        self._reference_notes: list[str] = []
        # A reference that was cut from a labelled file has the label column too.
        files = replace(config.files, labels=(*config.files.labels, *filter(None, [label])))
        self.references = ReferenceRecordings(
            replace(config, files=files), reference, self._log_reference_note
        )

    @property
    def input_paths(self) -> list[Path]:
        return [*self.reader.paths, *self.references.paths]

    def add_observer(self, observer: Observer, *, needs_traces: bool = False) -> None:
        self.observers.append(observer)
        self.needs_traces |= needs_traces

    def create_runner(self) -> OfflineRunner:
        return OfflineRunner(
            self.config,
            self.references,
            self.observers,
            trace=self.needs_traces,
            validate=self.needs_validated,
        )

    def run(
        self,
        on_progress: ProgressCallback,
        batch_filter: BatchFilter | None = None,
        runner: OfflineRunner | None = None,
    ) -> ReplayResult:
        runner, selector = runner or self.create_runner(), ChannelSelector(self.config.channels)
        self.reader.on_progress = lambda fraction: on_progress(
            fraction, f"{len(runner.alerts.records):,} fired"
        )
        channels: defaultdict[str, dict[str, None]] = defaultdict(dict)

        def select_batches() -> Iterator[list[Readings]]:
            for batch in map(batch_filter or list, self.read_batches()):
                selected = selector.select_channels(batch)
                for readings in selected:
                    channels[readings.asset] |= dict.fromkeys(readings.names)
                yield selected

        runner.run(merge_batches(select_batches()))
        unmatched = find_unmatched_settings(self.config, channels, selector.matched)
        return self.build_result([runner], selector.rejected, unmatched)

    def read_batches(self) -> Iterator[list[Readings]]:
        yield from self.reader
        for note in self.reader.format_notes():
            self.log_note(note)

    def build_result(
        self,
        runners: Sequence[OfflineRunner],
        rejected: Counter[str],
        unmatched: Sequence[str] = (),
    ) -> ReplayResult:
        return ReplayResult(
            source=InputSummary.from_reader(self.reader),
            snapshots=dict(item for runner in runners for item in runner.get_snapshots().items()),
            alerts=[record for runner in runners for record in runner.alerts.records.values()],
            rejected=sum((runner.engine.rejected for runner in runners), rejected),
            unmatched_settings=unmatched,
            reference_paths=self.references.paths,
            reference_notes=self._reference_notes,
            units=self.config.channels.get_units(),
        )

    def _log_reference_note(self, note: str) -> None:
        self._reference_notes.append(note)
        self.log_note(note)
