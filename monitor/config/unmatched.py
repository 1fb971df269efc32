"""Finds the settings that match no asset or channel, which is usually a typo."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import islice

from monitor.config.delivery import name_receivers
from monitor.config.globs import GlobSet, matches_channel, matches_glob
from monitor.config.peers import MIN_MEMBERS, find_peer_group
from monitor.config.root import Config

MAX_SUGGESTION_CANDIDATES = 500
MAX_FINDINGS = 20

Channels = Mapping[str, Collection[str]]  # By asset, after `channels` has been applied.


def find_unmatched_settings(
    config: Config, channels: Channels, matched_selectors: Mapping[str, Collection[str]]
) -> list[str]:
    """Return a sentence for each setting that matches nothing among the names seen so far.

    `matched_selectors` is `ChannelSelector.matched`, because excluded names are not in `channels`.
    """
    findings = [_check_selectors(config, channels, matched_selectors)]
    if channels:
        findings.append(_check_channel_rules(config, channels))
        findings += [_check_overrides(config, channels), _check_routes(config, channels)]
        findings.append(_check_peers(config, channels))
    return list(islice((finding for group in findings for finding in group), MAX_FINDINGS))


def _check_selectors(
    config: Config, channels: Channels, matched: Mapping[str, Collection[str]]
) -> Iterator[str]:
    settings = config.channels
    groups = [group.match for group in settings.group]
    for key, patterns in (
        ("include", settings.include),
        ("exclude", settings.exclude),
        ("group", groups),
    ):
        for pattern in patterns:
            if pattern not in matched[key]:
                yield _describe_unmatched(
                    f"channels.{key}", pattern, "channel", _merge_names(channels.values())
                )


def _check_channel_rules(config: Config, channels: Channels) -> Iterator[str]:
    for key, rules in (("roles", config.channels.roles), ("limits", config.channels.limits)):
        for pattern in rules:
            pairs = ((asset, name) for asset, names in channels.items() for name in names)
            if not any(matches_channel(asset, name, pattern) for asset, name in pairs):
                names = _merge_names(channels.values())
                yield _describe_unmatched(f"channels.{key}", pattern, "channel", names)


def _check_overrides(config: Config, channels: Channels) -> Iterator[str]:
    """Check the keys of `assets`, and the channels that each asset's settings name."""
    keys = {id(settings): key for key, settings in config.assets.items()}
    used_keys = set()
    scopes: dict[tuple[str, str], list[Collection[str]]] = defaultdict(list)  # By key and pattern.
    for asset, names in channels.items():
        settings = config.get_asset_settings(asset)
        used_keys.add(key := keys.get(id(settings)))
        if settings.running:
            prefix = "" if settings.running == config.running else f"assets.{key}."
            scopes[f"{prefix}running.channel", settings.running.channel].append(names)
        for pattern in settings.grid.holds:
            prefix = "" if pattern in config.grid.holds else f"assets.{key}."
            scopes[f"{prefix}grid.holds", pattern].append(names)
    for key in config.assets:
        if key in used_keys:
            continue
        if any(matches_glob(asset, key) for asset in channels):
            yield f"assets: {key!r} applies to no asset, because other entries take precedence"
        else:
            yield _describe_unmatched("assets", key, "asset", channels)
    for (key, pattern), groups in scopes.items():
        if any(pattern in names for names in groups):
            continue
        names = _merge_names(groups)
        if key.endswith("running.channel") or not any(
            matches_glob(name, pattern) for name in names
        ):
            yield _describe_unmatched(key, pattern, "channel", names)


def _check_routes(config: Config, channels: Channels) -> Iterator[str]:
    for name, receiver in name_receivers(config.receivers).items():
        matched = GlobSet(receiver.assets).find_matches(*channels)
        consequence = "" if matched else ", so it is sent nothing"
        for pattern in receiver.assets:
            if pattern not in matched:
                yield _describe_unmatched(
                    f"receivers.{name}.assets", pattern, f"asset{consequence}", channels
                )


def _check_peers(config: Config, channels: Channels) -> Iterator[str]:
    for group in config.peers:
        members = [asset for asset in channels if find_peer_group(config.peers, asset) is group]
        if len(members) < MIN_MEMBERS:
            yield (
                f"peers.{group.name}.assets: {group.assets!r} matches {len(members)} asset(s) "
                f"that no earlier group has; a group needs {MIN_MEMBERS}"
            )
        names = _merge_names(channels[asset] for asset in members)
        for channel in group.channels if members else ():
            if channel not in names:
                yield _describe_unmatched(f"peers.{group.name}.channels", channel, "channel", names)


def _merge_names(groups: Iterable[Collection[str]]) -> Collection[str]:
    return dict.fromkeys(name for names in groups for name in names)


def _describe_unmatched(key: str, pattern: str, noun: str, names: Iterable[str]) -> str:
    similar = get_close_matches(pattern, list(islice(names, MAX_SUGGESTION_CANDIDATES)), 1)
    suggestion = f"; did you mean {similar[0]!r}?" if similar else ""
    return f"{key}: {pattern!r} matches no {noun}{suggestion}"
