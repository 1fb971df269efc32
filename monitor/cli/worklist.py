"""`worklist`: the sensors that need attention, from a recording or a running monitor."""

import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.file_options import RECORDING_HELP, FileOptions, add_file_options
from monitor.cli.options import OptionalConfigFile, ReferenceFile, Url
from monitor.cli.terminal import (
    configure_stdout,
    print_json,
    print_stderr,
    print_table,
    show_progress,
)
from monitor.model.errors import InputError

if TYPE_CHECKING:
    from monitor.model.worklist import WorklistEntry

HEADER = (
    *("Sensor", "Status", "Bias", "+/-", "Trend/day", "Gain error", "Peers"),
    *("Invalid h", "Flat h", "Missing h", "Calibrated"),
)


class WorklistFormat(StrEnum):
    TABLE = auto()
    CSV = auto()
    JSON = auto()


@add_file_options
def print_worklist(
    options: FileOptions,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=RECORDING_HELP)
    ] = None,
    config: OptionalConfigFile = None,
    reference: ReferenceFile = None,
    url: Url = None,
    output: Annotated[WorklistFormat, typer.Option()] = WorklistFormat.TABLE,
) -> None:
    """Rank the sensors by need of attention. With no FILE, query a running monitor."""
    from monitor.config.load import load_config
    from monitor.model.worklist import format_worklist_csv

    configure_stdout(is_json=output is not WorklistFormat.TABLE)
    if files:
        entries = _replay_files(files, options, config, reference)
    elif reference or options != FileOptions():
        raise InputError("--reference and the file options require FILE")
    else:
        from monitor.web.client import Client

        settings = load_config(config, unused=("kafka", "receivers", "state")).http
        entries = Client(settings, url, needs_token=False).get_worklist()
    if output is WorklistFormat.JSON:
        print_json({"channels": entries})
    elif output is WorklistFormat.CSV:
        sys.stdout.write(format_worklist_csv(entries))
    else:
        print_table(HEADER, map(_format_row, entries))


def _replay_files(
    files: list[Path], options: FileOptions, config: Path | None, reference: Path | None
) -> list["WorklistEntry"]:
    from monitor.evaluation.replay import Replay
    from monitor.evaluation.worklist import compute_worklist
    from monitor.reports.summary import format_summary

    replay = Replay(files, options.load_config(config), reference, print_stderr)
    with show_progress(replay.reader.name) as on_progress:
        result, entries = compute_worklist(replay, on_progress)
    for line in format_summary(result):
        print_stderr(line)
    return entries


def _format_row(entry: "WorklistEntry") -> list[str]:
    numbers = (
        (entry.bias, "+.3g"),
        (entry.bias_uncertainty, ".2g"),
        (entry.trend_per_day, "+.2g"),
        (entry.gain_error, "+.0%"),
        (entry.peer_deviation, "+.1%"),
        *((hours or None, ".1f") for hours in (entry.hours_invalid, entry.hours_flat)),
        (entry.hours_missing or None, ".1f"),
    )
    return [
        f"{entry.asset}/{entry.channel}" + (f" ({entry.unit})" if entry.unit else ""),
        f"{entry.status}: {entry.kind}" if entry.kind else entry.status,
        *("-" if value is None else format(value, pattern) for value, pattern in numbers),
        f"{entry.last_calibration:%Y-%m-%d}" if entry.last_calibration else "-",
    ]
