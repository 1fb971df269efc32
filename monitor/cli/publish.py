"""`publish`: sends a file or the simulator to Kafka, as native messages."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.file_options import RECORDING_HELP, FileOptions, add_file_options
from monitor.cli.options import OptionalConfigFile
from monitor.cli.terminal import print_stderr, show_progress
from monitor.model.errors import InputError


@add_file_options
def publish_readings(
    options: FileOptions,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=RECORDING_HELP)
    ] = None,
    config: OptionalConfigFile = None,
    broker: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Overrides the config's.")
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Unset, it is the config's native topic.")
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(
            metavar="FACTOR",
            help="1 is real time, the simulator's default; 0 is unthrottled, a file's default.",
        ),
    ] = None,
    narrow: Annotated[
        bool, typer.Option("--narrow", help="One message per reading, not per row.")
    ] = False,
    now: Annotated[bool, typer.Option("--now", help="Shift the file to begin now.")] = False,
    simulate: Annotated[
        bool,
        typer.Option(
            "--simulate",
            help="Send four simulated machines: a backdated warm-up, then a fault every 350 rows.",
        ),
    ] = False,
    rows: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop the simulator after N rows.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The simulator's seed.")] = 0,
) -> None:
    """Send a file or a simulated plant to Kafka.

    Messages are native JSON, keyed by asset, with null for a missing value. It waits for every
    acknowledgement, with a timeout of a minute.
    """
    if simulate == bool(files):
        raise InputError("pass either a file or --simulate")
    if speed is not None and not (speed == 0 or speed >= 0.001):
        raise InputError("--speed must be 0 (unthrottled) or at least 0.001")
    if rows and files:
        raise InputError("--rows is for --simulate; a file is sent whole")
    if simulate and speed == 0 and not rows:
        raise InputError("--simulate with --speed 0 requires --rows")

    from monitor.sources.publish_runner import PublishRunner

    settings = options.load_config(config, unused=("receivers", "http", "state"))
    runner = PublishRunner(settings, broker, topic, narrow, print_stderr, show_progress)
    if files:
        runner.send_recording(files, speed or None, now)
    else:
        runner.send_simulation(1 if speed is None else speed or None, rows, seed)
