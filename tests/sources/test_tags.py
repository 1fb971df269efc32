"""The proposal of assets, roles and peer groups for flat tags."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.organize import TUNED_STYLES, generate_readings, generate_site, measure_accuracy
from monitor.model.readings import DEFAULT_ASSET, Readings
from monitor.model.snapshot import Role
from monitor.model.times import SECOND
from monitor.sources.tags.names import split_tags
from monitor.sources.tags.proposal import create_proposal
from monitor.sources.tags.sample import TagSample
from monitor.sources.tags.words import correct_splits
from tests.core.engine_driver import generate_causes

ROW_COUNT = 1000


def propose_tags(*batches):
    sample = TagSample()
    for readings in batches:
        sample.add_readings(readings)
    return create_proposal(sample)


def build_readings(columns):
    table = np.column_stack(list(columns.values())).astype(float)
    return Readings.from_table(DEFAULT_ASSET, list(columns), np.arange(len(table)) * SECOND, table)


def get_assets(proposal):
    return {tag: asset for tag, (asset, _) in zip(proposal.tags, proposal.targets, strict=True)}


@pytest.mark.parametrize("index", range(0, len(TUNED_STYLES), 3))
def test_tags_are_assigned_to_their_asset(index):
    site = generate_site(TUNED_STYLES[index], seed=2, tag_count=400, vocabulary=index % 2)
    assert (
        measure_accuracy(site, get_assets(propose_tags(generate_readings(site, ROW_COUNT)))) >= 0.95
    )


@pytest.mark.parametrize(
    ("assets", "pattern", "channels"),
    [
        (["Site.B1.RTU1", "Site.B1.RTU2", "Site.B2.RTU1"], "{}.{}", "SA_T RA_T DA_P Fan"),
        (["Inv1", "Inv2", "Inv3"], "{}_{}", "String1 String2 String3 String4"),
        (["Plant.Boiler", "Plant.Chiller", "Plant.Dryer"], "{}.{}", "InTemp InFlow InBar Power"),
        (["101", "102", "205"], "{1}{0}", "TT PT FT"),
        (["Kühler1", "Kühler2"], "{}_{}", "Vorlauf Rücklauf Öldruck"),
    ],
)
def test_other_name_structures(assets, pattern, channels):
    expected = {pattern.format(a, c): (a, c) for a in assets for c in channels.split()}
    assert {tag: split[:2] for tag, split in split_tags(expected).items()} == expected


@given(st.sets(st.text("AB12_. é²", max_size=7), max_size=30))
def test_any_names_get_distinct_targets(tags):
    changes = np.zeros((len(tags), 1), np.float32)
    splits = correct_splits({tag: i for i, tag in enumerate(tags)}, split_tags(tags), changes)
    targets = [split[:2] for split in splits.values()]
    assert len(set(targets)) == len(targets)
    assert all(asset and channel for asset, channel in targets)


def test_a_tag_with_an_unrelated_name_joins_its_correlated_asset():
    causes = generate_causes(ROW_COUNT, 3).T
    columns = {f"P{i}_{name}": causes[i] for i in (0, 1) for name in ("Flow", "Head", "Amps")}
    assets = get_assets(
        propose_tags(build_readings(columns | {"spare": -causes[1], "other": causes[2]}))
    )
    assert (assets["spare"], assets["other"]) == ("P1", DEFAULT_ASSET)


@pytest.mark.parametrize(
    ("causes", "asset_count"),
    [((0, 0, 0), 4), ((0, 0, 1), 4), ((0, 1, 2), 12)],
    ids=["parts", "one independent part", "machines"],
)
def test_word_after_the_id_names_the_asset_only_if_it_separates_readings(causes, asset_count):
    loads = generate_causes(ROW_COUNT, 12).T.reshape(4, 3, -1)
    columns = {
        f"Pump{pump}_{word}_{quantity}": loads[pump, cause]
        for pump in range(4)
        for word, cause in zip(("Ash", "Elm", "Oak"), causes, strict=True)
        for quantity in ("Flow", "Head", "Amps")
    }
    assert len(set(get_assets(propose_tags(build_readings(columns))).values())) == asset_count


def test_roles_come_from_readings_and_from_names_that_they_do_not_contradict():
    analog, rows = generate_causes(ROW_COUNT)[:, 0], np.arange(ROW_COUNT)
    expected = {
        "Temp": (analog, Role.MEASUREMENT),
        "Coarse": ((analog > 0) + 20, Role.MEASUREMENT),
        "TempSP": (rows * 0 + 21, Role.SETPOINT),
        "Fan": (analog > 0, Role.STATE),
        "Meter": (np.cumsum(np.abs(analog)), Role.COUNTER),
        "WindDir": (180 + analog, Role.ANGLE),
        "PowerTotal": (analog, Role.MEASUREMENT),
    }
    proposal = propose_tags(
        build_readings({name: values for name, (values, _) in expected.items()})
    )
    assert proposal.roles == [role for _, role in expected.values()]


def test_only_correlated_assets_of_one_type_are_peers():
    sun, *others = generate_causes(ROW_COUNT, 30).T
    columns = {}
    for asset in ("Inv1", "Inv2", "Inv3", "Inv4", "Meter1", "Pump1", "Pump2", "Pump3"):
        power = others.pop() if asset == "Inv4" or "Pump" in asset else sun
        columns |= {f"{asset}_Power": power, f"{asset}_Temp": others.pop(), f"{asset}_On": sun > 0}
    groups = propose_tags(build_readings(columns)).peer_groups
    assert groups == [("Inv", ["Inv1", "Inv2", "Inv3"], ["Power"])]


def test_the_sample_does_not_depend_on_batches_or_their_order():
    readings = generate_readings({"a": 0, "b": 0, "c": 1}, 5000)
    whole, parts = TagSample(), TagSample()
    whole.add_readings(readings)
    for start in np.random.default_rng(0).permutation(range(0, len(readings), 600)):
        parts.add_readings(readings.select_indexes(slice(start, start + 600)))
    np.testing.assert_allclose(parts.compute_changes(128), whole.compute_changes(128), atol=1e-6)


def test_machines_with_one_number_are_not_merged_by_a_common_building_load():
    causes = iter(generate_causes(ROW_COUNT, 30).T)
    columns = {}
    for building in range(3):
        common = 2 * next(causes)
        for kind, number in product(("Fan", "Pump"), range(4)):
            load = common + next(causes)
            columns |= {
                f"B{building}_{kind}{number}_{name}": load for name in ("Amps", "Flow", "Head")
            }
    assert len(set(get_assets(propose_tags(build_readings(columns))).values())) == 24
