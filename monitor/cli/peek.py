"""`peek`: shows how a topic decodes."""

from enum import StrEnum, auto
from typing import Annotated

import typer

from monitor.cli.options import OptionalConfigFile
from monitor.cli.terminal import print_stderr


class Output(StrEnum):
    REPORT = auto()
    CONFIG = auto()


def inspect_topic(
    topic: Annotated[
        str | None, typer.Argument(help="Unset, it is the config's topic, or they are listed.")
    ] = None,
    config: OptionalConfigFile = None,
    broker: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Overrides the config's.")
    ] = None,
    format_name: Annotated[
        str | None, typer.Option("--format", metavar="NAME", help="Unset, it is inferred.")
    ] = None,
    registry: Annotated[
        str | None, typer.Option(metavar="URL", help="For Avro or Protobuf schemas.")
    ] = None,
    messages: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many of the newest to read.")
    ] = 5000,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Read the oldest instead.")
    ] = False,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to listen to an empty topic.")
    ] = 10,
    output: Annotated[Output, typer.Option()] = Output.REPORT,
) -> None:
    """Show a topic's format and channels, and print a config for it.

    It reads at most 64 MiB of the newest messages, and samples older ones for other assets. It
    joins no group and creates no topic. It exits 1 if no format fits.
    """
    from monitor.cli import topic_report
    from monitor.config.load import load_config
    from monitor.sources.kafka.inspector import TopicInspector

    settings = load_config(config, unused=("receivers", "http", "state"))
    inspector = TopicInspector(settings, broker, print_stderr)
    selected_topic = inspector.select_topic(topic, format_name, registry)
    sample = inspector.read_sample(selected_topic, messages, from_start, wait)
    profile, is_decodable = inspector.infer_profile(
        selected_topic, sample, keep_format=format_name is not None
    )
    if output is Output.REPORT:
        profile = inspector.add_history(profile, sample)
        topic_report.print_report(profile)
    if not is_decodable:
        raise typer.Exit(1)
    print(inspector.format_config(profile), end="")
