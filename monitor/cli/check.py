"""`check`: tests a config and every service that it names."""

from functools import partial

import typer

from monitor.cli.options import ConfigFile
from monitor.cli.terminal import print_stderr


def check_config(config: ConfigFile) -> None:
    """Test a config and the files and services that it names.

    It decodes each topic's newest 1,000 messages, and exits 1 if a test fails. It writes and sends
    nothing, so the rights to join the group and to write are not tested.
    """
    import asyncio

    from monitor.config.load import load_config
    from monitor.daemon.config_checker import ConfigChecker

    checker = ConfigChecker(load_config(config), partial(print, flush=True), print_stderr)
    checker.report_result("ok", "config", str(config))
    asyncio.run(checker.run_checks())
    if checker.has_failed:
        raise typer.Exit(1)
