"""Prints a sample of a topic, for `peek`."""

from collections import Counter

from monitor.cli.terminal import print_table
from monitor.decode.profile import ChannelSample, TopicProfile
from monitor.model.text import escape_control_characters, format_list
from monitor.model.times import format_time
from monitor.reports.topic import find_warnings, format_summary

MAX_ROWS, MIN_ROWS_PER_ASSET = 60, 3
MAX_CAUSES, EXCERPT_BYTES = 5, 160


def print_report(profile: TopicProfile) -> None:
    print(f"{profile.topic.name}, read as {profile.topic.format}: {format_summary(profile)}")
    if profile.channels:
        first = min(int(channel.times.min()) for channel in profile.channels)
        last = max(int(channel.times.max()) for channel in profile.channels)
        print(f"From {format_time(first)} to {format_time(last)} UTC\n")
        _print_channels(profile)
    if profile.rejected:
        counts = (f"{reason} {count:,}" for reason, count in profile.rejected.most_common())
        print(f"\nNot used: {', '.join(counts)}")
    examples = {cause: record for record, cause in reversed(profile.failures)}
    for cause, count in Counter(cause for _, cause in profile.failures).most_common(MAX_CAUSES):
        excerpt = (examples[cause].value or b"")[:EXCERPT_BYTES].decode(errors="backslashreplace")
        print(f"\n{count:,} failed: {cause}\n  {escape_control_characters(excerpt)}")
    for warning in find_warnings(profile):
        print(f"\nNote: {escape_control_characters(warning)}")
    print()


def _print_channels(profile: TopicProfile) -> None:
    """Print the first channels of the first assets, and then the names of the other assets."""
    assets, max_assets = list(profile.assets), MAX_ROWS // MIN_ROWS_PER_ASSET
    rows_per_asset = max(MIN_ROWS_PER_ASSET, MAX_ROWS // len(assets))
    rows = []
    for asset in assets[:max_assets]:
        channels = list(profile.assets[asset].items())
        rows += [[asset, name, *_format_cells(item)] for name, item in channels[:rows_per_asset]]
        if len(channels) > rows_per_asset:
            rows.append([asset, f"and {len(channels) - rows_per_asset:,} more", "", "", "", ""])
    print_table(["asset", "channel", "readings", "missing", "every", "latest"], rows)
    if others := assets[max_assets:]:
        print(escape_control_characters(f"and {len(others):,} more assets: {format_list(others)}"))


def _format_cells(channel: ChannelSample) -> list[str]:
    period, usable = channel.period_seconds, channel.usable_values
    return [
        f"{len(channel.values):,}",
        f"{len(channel.values) - len(usable):,}",
        f"{period:.4g} s" if period else "-",
        f"{usable[-1]:.6g}" if len(usable) else "-",
    ]
