"""The entry point for reading a recording from files of any kind."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monitor.config.bounds import Bounds
from monitor.config.files import FileSettings
from monitor.config.globs import matches_glob
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.text import escape_control_characters
from monitor.sources.files.context import ReadContext, ReadStatistics
from monitor.sources.files.inputs import expand_paths

DEFAULT_BOUNDS = Bounds()


@contextmanager
def translate_read_errors(get_source: Callable[[], str], settings: FileSettings) -> Iterator[None]:
    """Raise each failure as an InputError that names the file."""
    from polars.exceptions import PolarsError

    try:
        yield
        return
    except InputError as error:
        cause = str(error)
    except PolarsError as error:
        cause = f"cannot read it ({str(error).splitlines()[0]}); export it again"
    except UnicodeError as error:
        cause = f"cannot decode it as {settings.encoding} ({error}); see --encoding"
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = f"the compressed data is damaged ({error}); copy the file again"
    except OSError as error:
        cause = error.strerror or str(error)
    raise InputError(escape_control_characters(f"{get_source()}: {cause}")) from None


class FileReader:
    """Iterates over the batches of one recording: files, directories, globs or zip archives."""

    def __init__(
        self,
        paths: Path | Sequence[Path],
        settings: FileSettings,
        *,
        bounds: Bounds = DEFAULT_BOUNDS,
        label: str | None = None,
    ) -> None:
        """`label` names a column that is read as a channel, although it holds labels."""
        paths = [paths] if isinstance(paths, Path) else paths
        suffix = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        self.name = f"{paths[0].name or paths[0]}{suffix}"
        self._full_name = f"{paths[0]}{suffix}"
        self._skipped_files: dict[str, str] = {}
        self.paths = expand_paths(paths, self._skipped_files)  # Every file on disk that is read.
        self.statistics = ReadStatistics()
        self.on_progress: Callable[[float], None] = lambda fraction: None
        self._settings, self._bounds, self._label = settings, bounds, label

    def __iter__(self) -> Iterator[list[Readings]]:
        from monitor.sources.files.recording import read_recording

        statistics = self.statistics = ReadStatistics(skipped_sources=dict(self._skipped_files))
        context = ReadContext(self._settings, self._bounds, self._label, statistics)
        with translate_read_errors(lambda: statistics.source or self._full_name, self._settings):
            for batch in read_recording(self.paths, context):
                for readings in batch:
                    statistics.reading_count += len(readings)
                    statistics.assets[readings.asset] = None
                    statistics.channels |= dict.fromkeys(readings.names)
                self.on_progress(statistics.progress)
                if batch:
                    yield batch
            statistics.source = ""
            self._check_result()

    def format_notes(self) -> list[str]:
        """Describe what was read and what was not, a line each."""
        notes = [self.statistics.format_totals(), *self.statistics.format_notes()]
        return [escape_control_characters(f"{self.name}: {note}") for note in notes]

    def _check_result(self) -> None:
        statistics = self.statistics
        for pattern in self._settings.exclude:
            if not any(matches_glob(name, pattern) for name in statistics.exclusion_reasons):
                statistics.add_note(f"nothing matches {pattern!r} in files.exclude")
        if not statistics.reading_count:
            raise InputError("; ".join(["found no readings in it", *statistics.format_notes()]))
