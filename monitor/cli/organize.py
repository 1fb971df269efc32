"""`organize`: proposes a file for `channels.map`."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.file_options import (
    OFFLINE_UNUSED_SECTIONS,
    RECORDING_HELP,
    FileOptions,
    add_file_options,
)
from monitor.cli.options import OptionalConfigFile
from monitor.cli.terminal import print_stderr
from monitor.model.errors import InputError
from monitor.model.text import format_count


@add_file_options
def organize_tags(
    options: FileOptions,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help=RECORDING_HELP)
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Sample this topic, not files.")
    ] = None,
    messages: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many of the newest to read.")
    ] = 200_000,
    config: OptionalConfigFile = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Must not exist.")] = Path(
        "tags.csv"
    ),
) -> None:
    """Propose a `channels.map` file and peer groups for flat tags.

    It takes up to 50,000 tags, and moves only those of the asset `default`. Assets come from shared
    parts of names, such as B2_RTU3. Up to 6,000 other tags are grouped by correlation, which needs
    about 100 readings each.
    """
    import yaml

    from monitor.model.readings import DEFAULT_ASSET
    from monitor.sources.tags.proposal import create_proposal
    from monitor.sources.tags.reading import sample_files, sample_topic

    if bool(paths) == bool(topic):
        raise InputError("pass either FILE or --topic")
    if output.exists():
        raise InputError(f"cannot write {output}: File exists; see --output")
    if topic:
        settings = options.load_config(config, set(OFFLINE_UNUSED_SECTIONS) - {"kafka"})
        sample = sample_topic(topic, messages, settings, print_stderr)
    else:
        sample = sample_files(paths or [], options.load_config(config), print_stderr)
    proposal = create_proposal(sample)
    proposal.write_map(output)
    assets = [asset for asset, _ in proposal.targets]
    counts = format_count(len(assets), "tag"), format_count(len(set(assets)), "asset")
    print_stderr(
        f"{output}: {' in '.join(counts)}; {proposal.correlated_count:,} assigned by correlation,"
        f" and {assets.count(DEFAULT_ASSET):,} left in {DEFAULT_ASSET}"
    )
    print_stderr("Review it, and add this to the config:")
    document: dict[str, object] = {"channels": {"map": str(output)}}
    if proposal.peer_groups:
        document["peers"] = [group._asdict() for group in proposal.peer_groups]
    print(yaml.safe_dump(document, sort_keys=False, default_flow_style=None), end="")
