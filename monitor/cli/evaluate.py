"""`evaluate`: scores the monitor against labels, a maintenance log or injected faults."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.file_options import FileOptions, RecordingPaths, add_file_options
from monitor.cli.options import OptionalConfigFile, ReferenceFile, ReportFile, TableOrJson
from monitor.cli.replay import attach_report
from monitor.cli.terminal import (
    configure_stdout,
    print_json,
    print_stderr,
    print_table,
    show_progress,
)
from monitor.model.errors import InputError

if TYPE_CHECKING:
    from monitor.evaluation.backtest import BacktestResult
    from monitor.evaluation.labels import LabelResult
    from monitor.evaluation.trials import InjectionResult


@add_file_options
def evaluate_recording(
    options: FileOptions,
    files: RecordingPaths,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="0, false, normal, ok and the like are healthy, a blank is not scored, and the"
            " rest is faulty. Unset, a column named in files.labels.",
        ),
    ] = None,
    events: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.csv",
            help="A maintenance log with the columns channel, start, end and optionally asset and"
            " timezone. An empty channel means the whole asset, an empty end a continuing fault,"
            " and a date the whole day.",
        ),
    ] = None,
    tolerance: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How far from a logged fault its alert may fire; one test window by default.",
        ),
    ] = None,
    inject: Annotated[
        bool,
        typer.Option("--inject", help="Inject faults into a healthy recording."),
    ] = False,
    channel: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Inject only into these. Repeatable."),
    ] = None,
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Injections per channel and fault.")
    ] = 3,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds their start rows.")] = 0,
    config: OptionalConfigFile = None,
    reference: ReferenceFile = None,
    output: Annotated[TableOrJson, typer.Option()] = TableOrJson.TABLE,
    report: ReportFile = None,
) -> None:
    """Score alerts against labels, a maintenance log or injected faults."""
    if sum(map(bool, (label, events, inject))) > 1:
        raise InputError("--label, --events and --inject exclude each other; drop one")
    if channel and not inject:
        raise InputError("--channel selects the sensors for injected faults; add --inject")
    if tolerance and not events:
        raise InputError("--tolerance applies to a maintenance log; add --events")
    from monitor.evaluation.backtest import run_backtest
    from monitor.evaluation.fault_log import read_fault_log
    from monitor.evaluation.labels import evaluate_labels, find_label_column
    from monitor.evaluation.replay import Replay
    from monitor.evaluation.trials import run_injection_trials
    from monitor.reports.evaluate import build_view

    configure_stdout(is_json=output is TableOrJson.JSON)
    settings, tolerance_microseconds = options.load_config(config), _parse_tolerance(tolerance)
    faults = read_fault_log(events, settings.files, print_stderr) if events else []
    if not (label or events or inject):
        label = find_label_column(files, settings)
        print_stderr(f"taking the labels from {label!r}")
    replay = Replay(files, settings, reference, print_stderr, label)
    replay_report = attach_report(replay, report, config) if report else None
    result: LabelResult | InjectionResult | BacktestResult
    with show_progress(replay.reader.name) as on_progress:
        if label:
            result = evaluate_labels(replay, label, on_progress)
        elif events:
            result = run_backtest(replay, faults, tolerance_microseconds, on_progress)
        else:
            result = run_injection_trials(replay, channel or ["*"], trials, seed, on_progress)
    view = build_view(result)
    if output is TableOrJson.JSON:
        print_json(result.to_json())
    else:
        for table in view.tables:
            print(f"{table.title}\n{table.note}\n")
            if table.rows:
                print_table(table.header, table.rows)
                print()
    if replay_report:
        view.write_report(replay_report)
        print_stderr(f"wrote {report}")


def _parse_tolerance(text: str | None) -> int | None:
    from monitor.config.types import Duration

    try:
        return None if text is None else Duration(text).microseconds
    except ValueError as error:
        raise InputError(f"--tolerance: {error}") from None
