"""`replay`: the alerts that a recording would have raised."""

from contextlib import ExitStack
from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.file_options import FileOptions, RecordingPaths, add_file_options
from monitor.cli.options import OptionalConfigFile, ReferenceFile, ReportFile
from monitor.cli.terminal import (
    configure_stdout,
    print_json,
    print_stderr,
    print_table,
    show_progress,
)

if TYPE_CHECKING:
    from monitor.evaluation.replay import Replay
    from monitor.reports.replay import ReplayReport


class TableOrJsonLines(StrEnum):
    TABLE = auto()
    JSONL = auto()


@add_file_options
def replay_recording(
    options: FileOptions,
    files: RecordingPaths,
    config: OptionalConfigFile = None,
    reference: ReferenceFile = None,
    output: Annotated[
        TableOrJsonLines,
        typer.Option(help="Alerts as rows, or events as JSON."),
    ] = TableOrJsonLines.TABLE,
    report: ReportFile = None,
    validated: Annotated[
        Path | None,
        typer.Option(metavar="FILE.parquet", help="Also write validated data."),
    ] = None,
) -> None:
    """List the alerts that a recording would have raised."""
    from monitor.evaluation.replay import Replay
    from monitor.evaluation.validated import write_validated_file
    from monitor.reports.summary import build_alert_table, format_summary

    is_json = output is TableOrJsonLines.JSONL
    configure_stdout(is_json=is_json)
    replay = Replay(files, options.load_config(config), reference, print_stderr)
    replay_report = attach_report(replay, report, config) if report else None
    if is_json:
        replay.add_observer(lambda _, batch_output: print_json(*batch_output.events))
    with ExitStack() as stack, show_progress(replay.reader.name) as on_progress:
        if validated:
            replay.needs_validated = True
            replay.add_observer(
                stack.enter_context(write_validated_file(validated, replay.input_paths))
            )
        result = replay.run(on_progress)
    if result.alerts and not is_json:
        print_table(*build_alert_table(result), wraps_last_column=True)
    for line in format_summary(result):
        print_stderr(line)
    if replay_report:
        replay_report.write_report(result)
        print_stderr(f"wrote {report}")


def attach_report(replay: "Replay", path: Path, config_path: Path | None) -> "ReplayReport":
    from monitor.reports.html import check_report_path
    from monitor.reports.replay import ReplayReport

    check_report_path(path, [*replay.input_paths, config_path])
    report = ReplayReport(path, config_path)
    replay.add_observer(report.add_batch, needs_traces=True)
    return report
