"""The options of the commands that read files. Each overrides a key under `files:`."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from monitor.config.root import Config

TIME_FORMATS = "day-first, month-first, s, ms, us, ns, spreadsheet, or like '%d.%m.%Y %H:%M'."
PATH_PATTERN = "Takes names from each file's path, as in '(?P<asset>[^/]+)$'."
RECORDING_HELP = (
    "CSV, Excel, Parquet, JSON Lines or zip files, a directory or a glob: one recording."
)
OFFLINE_UNUSED_SECTIONS = ("kafka", "receivers", "http", "state")

Text = str | None
RecordingPaths = Annotated[list[Path], typer.Argument(metavar="FILE...", help=RECORDING_HELP)]


def _build_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _build_column_option(contents: str) -> Any:
    return _build_option("NAME", f"The column of {contents}.")


@dataclass(frozen=True)
class FileOptions:
    period: Annotated[Text, _build_option("DURATION", "Between rows with no time column.")] = None
    time_column: Annotated[Text, _build_column_option("times")] = None
    asset_column: Annotated[Text, _build_column_option("machine names")] = None
    channel_column: Annotated[Text, _build_column_option("tags, in a long file")] = None
    value_column: Annotated[Text, _build_column_option("values, in a long file")] = None
    time_format: Annotated[Text, _build_option("FORMAT", TIME_FORMATS)] = None
    zone: Annotated[Text, _build_option("NAME", "Of local times, such as Europe/Berlin.")] = None
    exclude: Annotated[list[str] | None, _build_option("GLOB", "Omit columns. Repeatable.")] = None
    decimal: Annotated[Text, _build_option("MARK", "The decimal mark: . or ,")] = None
    encoding: Annotated[Text, _build_option("NAME", "If not UTF-8, such as cp1252.")] = None
    sheet: Annotated[Text, _build_option("NAME", "The one sheet of a workbook to read.")] = None
    path_pattern: Annotated[Text, _build_option("REGEX", PATH_PATTERN)] = None

    def load_config(
        self, path: Path | None, unused: Collection[str] = OFFLINE_UNUSED_SECTIONS
    ) -> "Config":
        """Load the config at `path`, and apply these options to it."""
        from msgspec.structs import replace

        from monitor.config.load import apply_overrides, load_config

        config = load_config(path, unused)
        arguments = {key: text for key, text in asdict(self).items() if isinstance(text, str)}
        exclude = (*config.files.exclude, *(self.exclude or ()))
        files = apply_overrides(config.files, arguments)
        return replace(config, files=replace(files, exclude=exclude))


def add_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add these options to `command`, which receives them as its first parameter."""
    file_parameters = inspect.signature(FileOptions).parameters
    _, *command_parameters = inspect.signature(command).parameters.values()
    parameters = [*command_parameters, *file_parameters.values()]

    def run_command(**arguments: Any) -> None:
        command(FileOptions(**{name: arguments.pop(name) for name in file_parameters}), **arguments)

    run_command.__name__, run_command.__doc__ = command.__name__, command.__doc__
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    return run_command
