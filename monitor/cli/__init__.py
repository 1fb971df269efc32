"""The command line. Commands import their dependencies lazily, to keep `--help` fast."""

import logging
import sys
from collections.abc import Callable

import typer

from monitor.cli import (
    act,
    check,
    compare,
    demo,
    evaluate,
    notify,
    organize,
    peek,
    publish,
    replay,
    run,
    worklist,
)
from monitor.cli.runtime import configure_runtime
from monitor.cli.terminal import unwrap_interrupts
from monitor.model.errors import InputError

BAD_INPUT_EXIT_CODE = 2
INTERRUPTED_EXIT_CODE = 130

app = typer.Typer(
    help="Learns how a machine's sensors move together, and says which one went wrong.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "run": run.run_daemon,
    "replay": replay.replay_recording,
    "worklist": worklist.print_worklist,
    "compare": compare.compare_recordings,
    "evaluate": evaluate.evaluate_recording,
    "publish": publish.publish_readings,
    "peek": peek.inspect_topic,
    "organize": organize.organize_tags,
    "check": check.check_config,
    "notify": notify.send_test_notification,
}
for name, command in COMMANDS.items():
    app.command(name)(command)
app.add_typer(act.app, name="act")


def main() -> None:
    configure_runtime()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        with unwrap_interrupts():
            app(prog_name="sensor-monitor")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_CODE)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT_EXIT_CODE)
