"""`compare`: which channels account for the difference between two recordings."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.file_options import FileOptions, add_file_options
from monitor.cli.options import OptionalConfigFile, ReportFile, TableOrJson
from monitor.cli.terminal import configure_stdout, print_json, print_stderr, print_table


@add_file_options
def compare_recordings(
    options: FileOptions,
    reference: Annotated[Path, typer.Argument(help="A healthy recording.")],
    test: Annotated[Path, typer.Argument(help="The recording to explain.")],
    k: Annotated[
        int | None, typer.Option("--k", "-k", help="Neighbours per channel; overrides e_score.k.")
    ] = None,
    perplexity: Annotated[float | None, typer.Option(help="Overrides e_score.perplexity.")] = None,
    output: Annotated[TableOrJson, typer.Option()] = TableOrJson.TABLE,
    report: ReportFile = None,
    config: OptionalConfigFile = None,
) -> None:
    """Rank channels by how much they changed between two recordings."""
    from monitor.evaluation.comparison import compare_files
    from monitor.reports.compare import format_correlations, format_finding, write_compare_report
    from monitor.reports.html import check_report_path

    configure_stdout(is_json=output is TableOrJson.JSON)
    settings = options.load_config(config)
    if report:
        check_report_path(report, [reference, test, config])
    overrides = {"k": k, "perplexity": perplexity}
    provided = {key: value for key, value in overrides.items() if value is not None}
    result = compare_files((reference, test), settings, provided, print_stderr)
    if output is TableOrJson.JSON:
        print_json({"channels": result.rank_channels()})
    else:
        header = (
            "Asset",
            "Channel",
            "Change",
            "Finding",
            "E-score",
            "Correlations (reference -> test)",
        )
        rows = [
            (
                *(change.asset, change.channel, f"{change.score:.2f}", format_finding(change)),
                *(f"{change.e_score:.3f}", format_correlations(change)),
            )
            for change in result.rank_channels()
        ]
        first_column = 0 if len(result.assets) > 1 else 1
        print_table(header[first_column:], (row[first_column:] for row in rows))
    if report:
        write_compare_report(report, result, config)
        print_stderr(f"wrote {report}")
