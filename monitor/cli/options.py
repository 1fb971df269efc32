"""Options that several commands share."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

CONFIG = typer.Option("--config", "-c", metavar="FILE", help="A YAML config.")
ConfigFile = Annotated[Path, CONFIG]
OptionalConfigFile = Annotated[Path | None, CONFIG]
ReferenceFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A healthy recording, in place of windows.pinned."),
]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")]
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        envvar="SENSOR_MONITOR_URL",
        help="The monitor's address; http.listen by default.",
    ),
]


class TableOrJson(StrEnum):
    TABLE = auto()
    JSON = auto()
