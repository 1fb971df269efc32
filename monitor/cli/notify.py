"""`notify`: sends a test notification."""

from typing import Annotated

import typer

from monitor.cli.options import ConfigFile
from monitor.model.errors import InputError


def send_test_notification(
    config: ConfigFile,
    receiver: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this one. Repeatable."),
    ] = None,
    resolve: Annotated[bool, typer.Option(help="Also send its resolution.")] = True,
) -> None:
    """Send a test notification to each receiver, whatever its routing. Exits 1 if one fails."""
    import asyncio

    from monitor.config.load import load_config
    from monitor.delivery.check import send_test_alert
    from monitor.delivery.receivers import build_senders

    senders = build_senders(load_config(config, unused=("kafka", "state")))
    if not senders:
        raise InputError(f"{config} has no receivers; add one under `receivers`")
    if unknown := sorted(set(receiver or ()) - senders.keys()):
        raise InputError(f"no receiver is named {unknown[0]!r}; choose from {', '.join(senders)}")
    selected = {name: senders[name] for name in receiver or senders}
    errors = asyncio.run(send_test_alert(selected, is_resolved=resolve))
    for name, error in errors.items():
        print(f"{name}: failed: {error}" if error else f"{name}: sent")
    if any(errors.values()):
        raise typer.Exit(1)
