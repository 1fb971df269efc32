"""`demo`: the whole daemon on a simulated plant."""

import secrets
import time
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.options import OptionalConfigFile
from monitor.cli.terminal import print_stderr
from monitor.model.errors import InputError
from monitor.model.text import escape_control_characters
from monitor.model.times import SECOND

if TYPE_CHECKING:
    from monitor.model.events import Event
    from monitor.web.server import Server

PERIOD = SECOND // 10
INITIAL_FAULT_ROWS = 30  # The age of the first fault when the demo starts.


def run_demo(
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where to serve; 127.0.0.1:9464 unless configured."),
    ] = None,
    config: OptionalConfigFile = None,
) -> None:
    """Monitor a simulated plant whose sensors fail periodically. Needs no broker."""
    start = int(time.time()) * SECOND

    from msgspec.structs import replace

    from monitor.config.http import HttpSettings
    from monitor.config.load import load_config
    from monitor.config.root import Config
    from monitor.config.types import Secret
    from monitor.sources.simulator.inverters import DEMO_PEERS, create_inverters

    try:
        address = {"listen": HttpSettings(listen=listen).listen} if listen else {}
    except ValueError as error:
        raise InputError(str(error)) from error
    token = Secret(secrets.token_urlsafe(18))

    def load_settings() -> Config:
        loaded = load_config(config, ("kafka", "state"))
        http = replace(loaded.http, **address, token=loaded.http.token or token)
        peers = loaded.peers or (DEMO_PEERS,)
        return replace(loaded, http=http, peers=peers, kafka=Config().kafka)  # No output topics.

    def print_banner(server: "Server") -> None:
        fragment = f"#token={token.get_value()}" if server.settings.token == token else ""
        print_stderr(f"Status page: {server.url}{fragment}")
        print_stderr(f"Sensors that need attention: {server.url}worklist{fragment}")
        print_stderr(f"Inverters against their peers: {server.url}peers{fragment}")
        print_stderr(
            f"Monitoring {len(plant.machines)} simulated machines; a sensor is about to fail."
        )
        print_stderr(
            "The first start compiles the kernels, which may take minutes. Ctrl-C stops the demo."
        )

    settings = load_settings()

    from monitor.daemon.lifecycle import Lifecycle
    from monitor.daemon.service import Daemon
    from monitor.daemon.simulated_feed import SimulatedFeed
    from monitor.sources.simulator import DEMO_HEALTHY_ROWS, create_demo_plant

    plant = create_demo_plant(
        start=start - (DEMO_HEALTHY_ROWS + INITIAL_FAULT_ROWS) * PERIOD, period=PERIOD
    )
    plant.machines.update(create_inverters())
    daemon = Daemon(settings, _print_alert)
    Lifecycle(daemon, SimulatedFeed(daemon, plant), load_settings).run(print_banner)


def _print_alert(event: "Event") -> None:
    colour = "red" if event.status == "firing" else "green"
    status = typer.style(f"{event.status.upper():8}", fg=colour, bold=True)
    sensor = typer.style(
        escape_control_characters(f"{event.asset} / {event.channel or 'all'}"), bold=True
    )
    typer.echo(f"{event.time.astimezone():%H:%M:%S %Z}  {status}  {sensor}  ({event.kind})")
    typer.echo(f"{'':24}{escape_control_characters(event.summary)}")
