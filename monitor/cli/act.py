"""`act`: sends an operator's action to a running monitor."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import OptionalConfigFile, Url
from monitor.model.errors import InputError

if TYPE_CHECKING:
    from monitor.web.client import Client

app = typer.Typer(
    help="Send an action to a running monitor. "
    "The token comes from SENSOR_MONITOR_TOKEN or http.token. "
    "Times are ISO 8601, and local unless they have a zone.",
    no_args_is_help=True,
)

Asset = Annotated[str, typer.Argument(help="The asset's name.")]
Channel = Annotated[str | None, typer.Argument(help="One channel; without it, the whole asset.")]
Sensor = Annotated[str, typer.Argument(help="The channel's name.")]
AlertId = Annotated[str, typer.Argument(help="The alert's id.")]
Author = Annotated[str, typer.Option(metavar="NAME", help="Who did it.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Such as a work order number.")]
RECORD_TIME_HELP = (
    "When it was done; now by default. A record over a day old is only stored, unless an active"
    " alert had fired by then."
)
RecordTime = Annotated[str | None, typer.Option(metavar="TIME", help=RECORD_TIME_HELP)]


def _create_client(url: str | None, config: Path | None) -> "Client":
    from monitor.config.load import load_config
    from monitor.web.client import Client

    return Client(load_config(config, unused=("kafka", "receivers", "state")).http, url)


def _send_action(url: str | None, config: Path | None, **action: object) -> None:
    typer.echo(_create_client(url, config).send_action(action))


def _send_alert_action(url: str | None, config: Path | None, alert: str, **action: object) -> None:
    client = _create_client(url, config)
    typer.echo(
        client.send_action(action | {"asset": client.get_alert_asset(alert), "alert": alert})
    )


def _parse_time(option: str, text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {text!r}; write {option} '2030-01-31 18:00'") from error


def _parse_mute_end(start: datetime, duration: str | None, until: str | None) -> datetime:
    from monitor.config.types import Duration

    if (duration is None) == (until is None):
        raise InputError(
            "the mute needs an end: pass either --for 2h or --until '2030-01-31 18:00'"
        )
    if until is not None:
        return _parse_time("--until", until)
    try:
        return start + timedelta(seconds=Duration(duration).seconds)
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot read {duration!r}; write --for 2h") from error


@app.command("mute")
def mute_target(
    asset: Asset,
    channel: Channel = None,
    since: Annotated[
        str | None,
        typer.Option("--since", "--from", metavar="TIME", help="The start; now by default."),
    ] = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Such as 30m, 8h or 2d.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as '2030-01-31 18:00'.")
    ] = None,
    is_excluded: Annotated[
        bool,
        typer.Option(
            "--exclude-from-training", help="Do not learn from the period, which may be past."
        ),
    ] = False,
    url: Url = None,
    config: OptionalConfigFile = None,
) -> None:
    """Send no notifications about an asset or a channel for a period. Both take a glob."""
    start = _parse_time("--since", since) if since else datetime.now().astimezone()
    fields: dict[str, object] = {"until": _parse_mute_end(start, duration, until).isoformat()}
    if since:
        fields["since"] = start.isoformat()
    if is_excluded:
        fields["exclude_from_training"] = True
    _send_action(url, config, action="mute", asset=asset, channel=channel, **fields)


@app.command("unmute")
def unmute_target(
    asset: Asset,
    channel: Channel = None,
    since: Annotated[
        str | None,
        typer.Option(
            "--since",
            "--from",
            metavar="TIME",
            help="Cancel the mute and exclusion that start then.",
        ),
    ] = None,
    url: Url = None,
    config: OptionalConfigFile = None,
) -> None:
    """End a mute early, or cancel a scheduled one."""
    fields = {"since": _parse_time("--since", since).isoformat()} if since else {}
    _send_action(url, config, action="unmute", asset=asset, channel=channel, **fields)


@app.command("undo", help="Reverse the latest accept or false on a channel.")
@app.command("accept", help="Learn the current readings as normal, such as after a repair.")
def send_target_action(
    context: typer.Context,
    asset: Asset,
    channel: Channel = None,
    url: Url = None,
    config: OptionalConfigFile = None,
) -> None:
    _send_action(url, config, action=context.info_name, asset=asset, channel=channel)


@app.command("unpin", help="Resume learning on a pinned asset.")
@app.command("pin", help="Freeze an asset's reference, so that it stops learning.")
def send_asset_action(
    context: typer.Context, asset: Asset, url: Url = None, config: OptionalConfigFile = None
) -> None:
    _send_action(url, config, action=context.info_name, asset=asset)


@app.command("false")
def mark_false(
    alert: AlertId,
    url: Url = None,
    config: OptionalConfigFile = None,
) -> None:
    """Resolve an alert as false, and raise the limit that it exceeded."""
    _send_alert_action(url, config, alert, action="false")


def _build_record_fields(by: str, note: str, at: str | None) -> dict[str, str | None]:
    time = None if at is None else _parse_time("--at", at).isoformat()
    return {"by": by, "note": note, "at": time}


@app.command("acknowledge")
def acknowledge_alert(
    alert: AlertId,
    by: Author = "",
    note: Note = "",
    at: RecordTime = None,
    url: Url = None,
    config: OptionalConfigFile = None,
) -> None:
    """Record that an alert has been seen. It stays active."""
    fields = _build_record_fields(by, note, at)
    _send_alert_action(url, config, alert, action="acknowledge", **fields)


@app.command("replaced", help="Record a replacement: the alert ends, and the sensor is relearned.")
@app.command("recalibrated", help="Record a recalibration: the next readings are taken as correct.")
def record_maintenance(
    context: typer.Context,
    asset: Asset,
    channel: Sensor,
    by: Author = "",
    note: Note = "",
    at: RecordTime = None,
    url: Url = None,
    config: OptionalConfigFile = None,
) -> None:
    fields = _build_record_fields(by, note, at)
    _send_action(url, config, action=context.info_name, asset=asset, channel=channel, **fields)
