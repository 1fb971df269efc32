"""`channels.map`, from the file to events and routes."""

import numpy as np
import pytest
from msgspec.structs import replace

from monitor.config.load import load_config
from monitor.core.engine import Engine
from monitor.decode.selection import ChannelSelector
from monitor.delivery.formatting import format_fields
from monitor.delivery.outbox import Outbox
from monitor.metrics.assets import render_label_series
from monitor.model.errors import InputError
from monitor.model.readings import Readings
from monitor.model.snapshot import Role

TAGS = "tag,asset,channel,unit,role,Area\nT1,rtu,temp,°C,,north\nT2,rtu,mode,,State,\n"
CONFIG = """
channels: {map: tags.csv, limits: {temp: {max: 5}}}
receivers:
  - {type: webhook, name: north, url: "http://127.0.0.1/a",
     asset_labels: {area: north}, channels: temp}
  - {type: webhook, name: south, url: "http://127.0.0.1/b", asset_labels: {area: south}}
  - {type: webhook, name: rest, url: "http://127.0.0.1/c", fallback: true}
"""


def load_tags(directory, text):
    (directory / "tags.csv").write_text(text, encoding="utf-8")
    (directory / "config.yaml").write_text(CONFIG)
    return load_config(directory / "config.yaml")


def test_configs_compare_by_map_contents(tmp_path):
    expected = load_tags(tmp_path, TAGS).channels
    assert load_tags(tmp_path, "Title\n\n" + TAGS.replace(",", ";") + ";;\n").channels == expected
    assert load_tags(tmp_path, TAGS.replace("north", "east")).channels != expected


@pytest.mark.parametrize("row", ["T1,x", "T3,", "T3,rtu,temp", "T3,x,,,bad", "T3,rtu,,,,east"])
def test_bad_row_reports_line_number(tmp_path, row):
    with pytest.raises(InputError, match=r"tags\.csv:4: "):
        load_tags(tmp_path, TAGS + row)


def test_events_are_annotated_and_routed(tmp_path):
    config = load_tags(tmp_path, TAGS)
    values = np.random.default_rng(0).normal(20, 1, (300, 3))
    readings = Readings.from_table("default", ["T1", "T2", "T3"], np.arange(300) * 10**6, values)
    engine = Engine(config)
    events = engine.process_batch(
        ChannelSelector(config.channels).select_channels([readings])
    ).events
    assert set(engine.assets) == {"rtu", "default"}
    event = next(event for event in events if event.channel == "temp")
    assert (event.unit, event.labels) == ("°C", {"area": "north"})
    assert event in engine.get_snapshot("rtu").alerts
    (series,) = render_label_series([engine.get_snapshot("rtu")], config.channels.map)
    assert '{asset="rtu",label="area",value="north"} 1' in series
    outbox = Outbox(config)
    outbox.add_events([event])
    assert [stats.pending_count for stats in outbox.get_stats().values()] == [1, 0, 0]
    outbox.add_events([replace(event, id="other", channel="mode")])
    assert [stats.pending_count for stats in outbox.get_stats().values()] == [1, 0, 1]
    assert format_fields(event)["Observed"].endswith(" °C")


def test_mapped_role_overrides_the_inferred_one(tmp_path):
    config = load_tags(tmp_path, TAGS)
    values = np.random.default_rng(0).normal(2, 0.1, (300, 2))
    engine = Engine(config)
    engine.process_batch(
        [Readings.from_table("rtu", ["mode", "temp"], np.arange(300) * 10**6, values)]
    )
    assert engine.get_snapshot("rtu").roles.tolist() == [Role.STATE, Role.MEASUREMENT]


def test_control_character_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"tags\.csv:4: "):
        load_tags(tmp_path, TAGS + "T3,rtu\x07")
