import pytest

from monitor.config.root import build_config
from monitor.config.unmatched import find_unmatched_settings
from monitor.decode.selection import ChannelSelector

NAMES = {"pump-1": ["flow", "speed", "mode"], "pump-2": ["flow", "speed"], "fan": ["amps"]}
RUNNING = {"channel": "speed", "above": 1}


def list_findings(document):
    config = build_config(document)
    selector, channels = ChannelSelector(config.channels), {}
    for asset, names in NAMES.items():
        for resolved in filter(None, (selector.resolve_name(asset, name) for name in names)):
            channels.setdefault(resolved[0], []).append(resolved[1])
    return find_unmatched_settings(config, channels, selector.matched)


def build_receiver(*assets):
    return {"type": "webhook", "url": "http://127.0.0.1/", "assets": assets}


def test_settings_that_match_are_not_reported():
    channels = {
        "include": ["pump-*/*", "amps"],
        "exclude": ["mode", "*/mode"],
        "group": [{"match": "fan/(.*)", "asset": "blower"}],
    }
    document = {"channels": channels, "running": RUNNING, "grid": {"holds": {"fl*": "1m"}}}
    document |= {"assets": {"blower": {}, "pump-*": {}}, "receivers": [build_receiver("pump-?")]}
    assert list_findings(document) == []


@pytest.mark.parametrize(
    ("document", "finding"),
    [
        (
            {"channels": {"exclude": ["mdoe"]}},
            "channels.exclude: 'mdoe' matches no channel; did you mean 'mode'?",
        ),
        ({"channels": {"include": ["x*"]}}, "channels.include: 'x*' matches no channel"),
        ({"channels": {"group": [{"match": "x", "asset": "y"}]}}, "channels.group: 'x' matches no"),
        ({"running": RUNNING | {"channel": "sp*"}}, "running.channel: 'sp*' matches no channel"),
        ({"running": RUNNING, "channels": {"exclude": ["speed"]}}, "running.channel: 'speed'"),
        (
            {"assets": {"fan": {"running": RUNNING}}},
            "assets.fan.running.channel: 'speed' matches no",
        ),
        ({"grid": {"holds": {"x*": "1m"}}}, "grid.holds: 'x*' matches no channel"),
        ({"assets": {"pupm-*": {}}}, "assets: 'pupm-*' matches no asset"),
        ({"assets": {"*": {}, "pump-*": {}}}, "assets: 'pump-*' applies to no asset"),
        (
            {"receivers": [build_receiver("fna")]},
            "receivers.webhook.assets: 'fna' matches no asset, so it is sent",
        ),
        (
            {"receivers": [build_receiver("fan", "x")]},
            "receivers.webhook.assets: 'x' matches no asset",
        ),
    ],
)
def test_unmatched_setting_is_reported(document, finding):
    (actual,) = list_findings(document)
    assert actual.startswith(finding)
